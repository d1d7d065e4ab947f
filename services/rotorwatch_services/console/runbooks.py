"""The runbook of each condition. The console serves them itself, because plant networks have no internet access."""

import tomllib
from importlib.resources import files

import msgspec
from msgspec.structs import replace

from rotorwatch.records import Outcome


class Runbook(msgspec.Struct, frozen=True):
    title: str
    description: str  # its first sentence is the summary on the index page
    checks: list[str]
    outcomes: dict[Outcome, str]  # when to close the alarm with each outcome


RUNBOOKS = msgspec.convert(
    tomllib.loads(files(__package__).joinpath("runbooks.toml").read_text("utf-8")), dict[str, Runbook]
)
_TRAINED_LABEL_RUNBOOK = RUNBOOKS.pop("trained_label")


def get_runbook(condition: str) -> Runbook:
    return RUNBOOKS.get(condition) or replace(_TRAINED_LABEL_RUNBOOK, title=condition)
