"""All settings. Field names are public: each is read from ROTORWATCH_ followed by its name in upper case."""

import os
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from rotorwatch.errors import BadInput
from rotorwatch.validation import convert_input

PositiveInt = Annotated[int, Meta(ge=1)]
SERVICES = ("ingest", "features", "encoder", "shift", "voting", "console")
_DEFAULT_BASE_PORT = 8700
# Each listener's port is the base port plus its index here.
_LISTENERS = ("console", "ingest", "kafka", "redis", "features", "encoder", "shift", "voting", "controller")


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65500)] | None = None  # a single service's port, or else the base port
    fleet: str | None = None
    learn: PositiveInt | None = None
    silence: PositiveInt = 300  # the minimum sensor timeout, in seconds
    max_sensors: PositiveInt = 1_000_000

    ingest_token: str | None = None  # the bearer token that gateways send
    users: str | None = None  # the console's accounts, as name:password,name:password
    console_url: str | None = None  # the console's external URL, for links in notifications
    metrics_token: str | None = None  # a token that grants access only to the console's /metrics
    notify: str | None = None  # the receiver for `up --monitoring`: a webhook URL, or a receivers file

    kafka: str | None = None  # host:port,host:port
    kafka_tls: bool = False
    kafka_ca: str | None = None
    kafka_username: str | None = None
    kafka_password: str | None = None
    kafka_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9-]+$")] = "rotorwatch"  # of topics, groups and Redis keys
    partitions: PositiveInt = 4
    replicas: PositiveInt | None = None  # by default one per broker, up to three
    retention_hours: PositiveInt = 72
    retention_mb: PositiveInt = 1024  # per partition of each topic

    redis: str | None = None  # redis://host:port/0, or rediss:// for TLS
    redis_password: str | None = None
    redis_ca: str | None = None

    mqtt: str | None = None  # mqtt://host:port, or mqtts:// for TLS
    mqtt_topic: str = "rotorwatch/captures/#"
    mqtt_username: str | None = None
    mqtt_password: str | None = None
    mqtt_ca: str | None = None
    mqtt_client_id: str | None = None  # stable and unique per replica; by default derived from the host name

    def get_port(self, listener: str) -> int:
        return (self.port or _DEFAULT_BASE_PORT) + _LISTENERS.index(listener)

    def get_url(self, listener: str) -> str:
        """Return the URL at which a client on this host connects to `listener`."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.get_port(listener)}"

    def __repr__(self) -> str:
        return "Settings(...)"  # the fields include secrets, which must not be logged


def read_settings(**overrides: Any) -> Settings:
    """Read the settings from the environment. Values in `overrides`, a command's options, take precedence."""
    values: dict[str, Any] = {
        name: value for name in Settings.__struct_fields__ if (value := os.environ.get(f"ROTORWATCH_{name.upper()}"))
    }
    values |= {name: value for name, value in overrides.items() if value is not None}
    try:
        return convert_input(values, Settings)
    except BadInput as error:
        name, _, cause = str(error).partition(":")
        raise BadInput(f"{'--' + name if overrides.get(name) else 'ROTORWATCH_' + name.upper()}:{cause}") from None


def build_environment(settings: Settings) -> dict[str, str]:
    """Return the environment variables that pass `settings` to a child process."""
    values = msgspec.structs.asdict(settings)
    return {f"ROTORWATCH_{name.upper()}": str(value) for name, value in values.items() if value is not None}
