"""Shared by the commands that call the console API: connection options, authentication, requests and output."""

import getpass
import http.client
import json
import os
from base64 import b64encode
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import wraps
from typing import Any
from urllib.parse import urlencode, urlsplit

import click

from rotorwatch.errors import BadInput, Fatal, TryLater
from rotorwatch_services.cli import options
from rotorwatch_services.cli.terminal import escape_unprintable, print_table
from rotorwatch_services.settings import read_settings

_SOCKET_TIMEOUT_SECONDS = 60
_CONNECTION_TYPES = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}

type Columns = dict[str, Callable[[Any], object]]  # by heading, the function that extracts a row's cell

note_option = click.option("--note", default="", help="A note to store in the history.")


@dataclass
class ConsoleClient:
    url: str
    user: str | None
    as_json: bool
    password: str | None = None

    def send_request(self, path: str, body: dict[str, Any] | None = None, **query: Any) -> bytes:
        """Send a GET, or a POST if there is a `body`. On 401, prompt for the password of `user` if it is not set."""
        try:
            parsed_url = urlsplit(self.url)
            if parsed_url.password or not parsed_url.hostname:
                raise ValueError
            connection_type = _CONNECTION_TYPES[parsed_url.scheme]
            connection = connection_type(parsed_url.hostname, parsed_url.port, timeout=_SOCKET_TIMEOUT_SECONDS)
        except ValueError, KeyError, http.client.InvalidURL:
            raise BadInput("--to: expected a URL such as http://127.0.0.1:8700, with no password in it") from None
        headers = {"Content-Type": "application/json"}
        if self.user and self.password:
            headers["Authorization"] = "Basic " + b64encode(f"{self.user}:{self.password}".encode()).decode()
        query_string = urlencode({name: value for name, value in query.items() if value is not None})
        target = f"{parsed_url.path.rstrip('/')}/v1/{path}?{query_string}"
        try:
            with closing(connection):
                connection.request("POST" if body else "GET", target, json.dumps(body) if body else None, headers)
                response = connection.getresponse()
                response_body: bytes = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise TryLater(f"cannot reach the console at {self.url}: {error}. Pass its URL with --to.") from None
        if response.status < 300 and response.headers.get_content_type() != "text/html":
            if behind_since := response.getheader("Rotorwatch-Behind-Since"):
                oldest_time = format_local_time(behind_since)
                click.echo(f"Some or all of the pipeline is behind: this may be as old as {oldest_time}.", err=True)
            return response_body
        if response.status == 401 and not self.user:
            raise Fatal(f"the console at {self.url} requires a login. Pass --user, or set ROTORWATCH_USER.")
        if response.status == 401 and not self.password:
            self.password = click.prompt(f"Password for {self.user}", hide_input=True, err=True)
            return self.send_request(path, body, **query)
        try:
            reason = json.loads(response_body)["error"]
        except ValueError, KeyError, TypeError:
            reason = f"{self.url} responded {response.status} {response.reason}. Check that it is the console's URL."
        raise BadInput(escape_unprintable(reason))

    def get_json(self, path: str, **query: Any) -> Any:
        return json.loads(self.send_request(path, **query))

    def post_command(self, path: str, success_message: str, **fields: Any) -> None:
        with suppress(KeyError, OSError):  # a container's user may have no name
            fields["by"] = self.user or getpass.getuser()
        receipt = json.loads(self.send_request(path, fields))
        if self.as_json:
            click.echo(json.dumps(receipt))
        elif receipt["applied"]:
            click.echo(escape_unprintable(success_message))
        else:
            click.echo("Queued. The command takes effect once the pipeline has caught up.")

    def print_rows(self, rows: Sequence[Any], columns: Columns, empty_message: str = "") -> None:
        if self.as_json:
            click.echo("".join(json.dumps(row) + "\n" for row in rows), nl=False)
        elif rows:
            print_table(list(columns), [[_format_cell(get_cell(row)) for get_cell in columns.values()] for row in rows])
        else:
            click.echo(empty_message)


def pass_console_client(callback: Callable[..., None]) -> Callable[..., None]:
    """Add the connection options, and pass a ConsoleClient to `callback`. The options may precede the subcommand."""

    @wraps(callback)
    def invoke_with_client(to: str | None, user: str | None, as_json: bool, **arguments: Any) -> None:
        context = click.get_current_context()
        group_options = context.parent.params if context.parent else {}
        url = to or group_options.get("to") or (settings := read_settings()).console_url or settings.get_url("console")
        user = user or group_options.get("user") or os.environ.get("ROTORWATCH_USER")
        as_json = as_json or group_options.get("as_json", False)
        callback(ConsoleClient(url, user, as_json, os.environ.get("ROTORWATCH_PASSWORD")), **arguments)

    to_option = click.option("--to", metavar="URL", help="The console's URL.  [default: http://127.0.0.1:8700]")
    user_option = click.option(
        "--user", help="The user name. The password is read from ROTORWATCH_PASSWORD, or prompted for."
    )
    return to_option(user_option(options.as_json(invoke_with_client)))


def _format_cell(value: object) -> str:
    return "" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)


def format_local_time(timestamp: str | None) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}" if timestamp else ""


def get_condition(alarm: dict[str, Any]) -> str | None:
    return "silence" if alarm["kind"] == "silence" else alarm["condition"]


ALARM_COLUMNS: Columns = {
    "ID": lambda alarm: alarm["id"],
    "Severity": lambda alarm: alarm["severity"],
    "Machine": lambda alarm: alarm["machine"],
    "Condition": get_condition,
    "Since": lambda alarm: format_local_time(alarm["since"]),
    "Acknowledged by": lambda alarm: alarm["acknowledged_by"],
    "Last seen": lambda alarm: format_local_time(alarm["last_seen"]) if alarm["kind"] != "silence" else None,
    "Evidence": lambda alarm: alarm["latest"],
}
