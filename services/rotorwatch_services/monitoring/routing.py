"""Alertmanager's configuration: the shipped routes, and each route's receivers by site and team."""

import json
import logging
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import yaml

from rotorwatch.errors import BadInput

type Integrations = dict[str, list[dict[str, Any]]]  # such as {"slack_configs": [{...}]}
type RouteName = Literal["page", "ticket", "sensors", "pipeline", "watchdog"]

CONFIG_DIRECTORY = Path(__file__).parent / "files"
_DEFAULT_ROUTES: tuple[RouteName, ...] = ("page", "ticket", "sensors", "pipeline")

log = logging.getLogger(__name__)


class _Scope(msgspec.Struct, frozen=True):
    """The alerts that a receiver gets. The field names are keys of the receivers file."""

    takes: frozenset[RouteName] = frozenset(_DEFAULT_ROUTES)
    site: str = ""
    team: str = ""


class _Receiver(NamedTuple):
    scope: _Scope
    integrations: Integrations


def _parse_receiver(entry: dict[str, Any]) -> _Receiver:
    scope = msgspec.convert(entry, _Scope)
    integrations = {key: value for key, value in entry.items() if key not in _Scope.__struct_fields__}
    if unknown_keys := [key for key in integrations if not key.endswith("_configs")]:
        raise BadInput(f"unknown key `{unknown_keys[0]}`. Expected takes, site, team or a key that ends in _configs.")
    if not any(integrations.values()):
        raise BadInput("no integration is configured. Add one, such as webhook_configs or email_configs.")
    return _Receiver(scope, msgspec.convert(integrations, Integrations))


def _read_receivers(notify: str) -> list[_Receiver]:
    if notify.startswith(("http://", "https://")):
        return [_parse_receiver({"webhook_configs": [{"url": notify}]})]
    if not Path(notify).is_file():  # the error omits the value, because a mistyped URL contains a secret
        raise BadInput("--notify or ROTORWATCH_NOTIFY is neither a file nor a URL that starts with http:// or https://")
    location = notify
    try:
        # Given a stream, PyYAML reports an error without quoting the line, which may contain a secret.
        with Path(notify).open("rb") as file:
            entries = msgspec.convert(yaml.safe_load(file), list[dict[str, Any]])
        receivers = []
        for entry_number, entry in enumerate(entries, 1):
            location = f"{notify}: entry {entry_number}"
            receivers.append(_parse_receiver(entry))
    except (BadInput, msgspec.ValidationError, yaml.YAMLError) as error:
        raise BadInput(f"{location}: {' '.join(str(error).split())}") from None
    for route in _DEFAULT_ROUTES:
        if not any(route in scope.takes and not (scope.site or scope.team) for scope, _ in receivers):
            raise BadInput(f"{notify}: route `{route}` has no default receiver. Add an entry with no site or team.")
    return receivers


def _build_config(receivers: list[_Receiver]) -> dict[str, Any]:
    config: dict[str, Any] = yaml.safe_load((CONFIG_DIRECTORY / "alertmanager.yml").read_bytes())
    integrations_by_name: dict[str, Integrations] = {receiver["name"]: {} for receiver in config["receivers"]}
    most_specific_first = sorted(receivers, key=lambda receiver: (not receiver.scope.team, not receiver.scope.site))
    for route in config["route"]["routes"]:
        child_routes = {}
        # For Slack and e-mail, Alertmanager's default is false.
        defaults = {"send_resolved": route["receiver"] != "watchdog"}
        for scope, integrations in most_specific_first:
            if route["receiver"] not in scope.takes:
                continue
            labels = {"site": scope.site, "team": scope.team}
            matchers = [f"{label}={json.dumps(value, ensure_ascii=False)}" for label, value in labels.items() if value]
            name = " ".join([route["receiver"], *matchers])
            if matchers:
                child_routes[name] = {"receiver": name, "matchers": matchers}
            for key, entries in integrations.items():
                merged_entries = integrations_by_name.setdefault(name, {}).setdefault(key, [])
                merged_entries += [defaults | entry for entry in entries if defaults | entry not in merged_entries]
        if child_routes:
            route["routes"] = list(child_routes.values())
    config["receivers"] = [{"name": name, **integrations} for name, integrations in integrations_by_name.items()]
    return config


def write_routing(notify: str | None, output_directory: Path) -> Path:
    """Write the configuration and its templates, and return its path. `notify` is a webhook URL or a receivers file."""
    if notify is None:
        log.warning("Alertmanager has no receivers. Set ROTORWATCH_NOTIFY to a webhook URL or a receivers file.")
    config = _build_config(_read_receivers(notify) if notify else [])
    output_directory.mkdir(parents=True, exist_ok=True)
    (CONFIG_DIRECTORY / "rotorwatch.tmpl").copy_into(output_directory)
    path = output_directory / "alertmanager.yml"
    path.touch(mode=0o600)  # contains the receivers' credentials
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return path
