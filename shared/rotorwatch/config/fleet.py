"""The fleet file: machines and their sensors. Sensors inherit from their machine, and machines from the defaults."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

import yaml
from msgspec import Meta, Struct

from rotorwatch.bearings import build_fixed_axis_gear, build_planetary_gear, parse_bearing
from rotorwatch.config.speed import Speed, apply_speed, parse_speed
from rotorwatch.config.vendors import Vendor
from rotorwatch.errors import BadInput
from rotorwatch.kinematics import Bearing, Gear
from rotorwatch.records import GENERAL, SensorSetup
from rotorwatch.text import read_text
from rotorwatch.units import get_g_per_unit, normalize_unit
from rotorwatch.validation import MAX_RATE, MIN_RATE, convert_input, validate_name

Count = Annotated[int, Meta(ge=1)]
Ratio = Annotated[float, Meta(gt=0, le=10_000)]
type ModelValidator = Callable[[str], object]  # raises BadInput if the path holds no usable model

# ISO 20816-3 zone boundaries in mm/s, by group (1: above 300 kW; 2: 15 to 300 kW) and support.
_ZONES = {
    (2, "rigid"): (1.4, 2.8, 4.5),
    (2, "flexible"): (2.3, 4.5, 7.1),
    (1, "rigid"): (2.3, 4.5, 7.1),
    (1, "flexible"): (3.5, 7.1, 11.0),
}


class _BearingFields(Struct, forbid_unknown_fields=True):
    name: str
    shaft: Ratio = 1.0


class _GearFields(Struct, forbid_unknown_fields=True):
    teeth: tuple[Count, Count] | None = None
    sun: Count | None = None
    planet: Count | None = None
    ring: Count | None = None
    planets: Count | None = None
    shaft: Ratio = 1.0


class _SensorFields(Struct, forbid_unknown_fields=True):
    rpm: str | float | list[str | float] | None = None
    bearing: str | _BearingFields | list[str | _BearingFields] = []
    gears: list[_GearFields] = []
    model: str = GENERAL
    group: Annotated[int, Meta(ge=1, le=2)] | None = None
    support: str | None = None
    rate: Annotated[float, Meta(ge=MIN_RATE, le=MAX_RATE)] | None = None
    unit: str | None = None
    sensitivity: str | None = None
    learn: Count | None = None


class _FleetFields(Struct, forbid_unknown_fields=True):
    defaults: dict[str, Any] = {}
    machines: list[str | dict[str, Any]] = []
    vendors: list[Vendor] = []


@dataclass(frozen=True)
class SensorConfig:
    setup: SensorSetup = field(default_factory=SensorSetup)
    unit: str | None = None  # for captures that state none
    sensitivity: str | None = None

    def resolve_units(self, unit: str | None, sensitivity: str | float | None) -> tuple[str | None, str | float | None]:
        """Complete a capture's unit and sensitivity. A sensitivity holds only for the unit that it was given with."""
        unit = unit or self.unit
        if sensitivity is None and self.sensitivity and normalize_unit(unit or "") == normalize_unit(self.unit or ""):
            sensitivity = self.sensitivity
        return unit, sensitivity


@dataclass(frozen=True)
class MachineConfig:
    site: str = ""
    team: str = ""
    gateway: str = ""
    sensors: dict[str, SensorConfig] = field(default_factory=dict)
    default: SensorConfig = SensorConfig()  # for sensors that are not listed
    is_standby: bool = False  # long stops are normal


@dataclass(frozen=True)
class Fleet:
    machines: dict[str, MachineConfig] = field(default_factory=dict)
    default: MachineConfig = MachineConfig()  # for machines that are not listed
    vendors: list[Vendor] = field(default_factory=list)

    def get_machine(self, name: str) -> MachineConfig:
        return self.machines.get(name, self.default)

    def get_sensor(self, machine: str, sensor: str) -> SensorConfig:
        config = self.get_machine(machine)
        # A triaxial sensor's channels are NAME.x, NAME.y and NAME.z.
        return config.sensors.get(sensor) or config.sensors.get(sensor.rpartition(".")[0], config.default)

    def override_speed(self, machine: str, sensor: str, speed: Speed) -> Fleet:
        """Return a copy in which one sensor has `speed`."""
        machine_config, sensor_config = self.get_machine(machine), self.get_sensor(machine, sensor)
        sensor_config = replace(sensor_config, setup=apply_speed(sensor_config.setup, speed))
        machine_config = replace(machine_config, sensors=machine_config.sensors | {sensor: sensor_config})
        return replace(self, machines=self.machines | {machine: machine_config})


@contextmanager
def _prefix_errors(location: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{location}: {error}") from None


def _parse_flag(value: object) -> bool:
    if (flag := yaml.SafeLoader.bool_values.get(str(value).lower())) is None:
        raise BadInput(f"{value!r} is not true or false")
    return bool(flag)


def _parse_bearing_entry(entry: str | _BearingFields) -> Bearing:
    return parse_bearing(entry) if isinstance(entry, str) else parse_bearing(entry.name, entry.shaft)


def _parse_gear(stage: _GearFields) -> Gear:
    if stage.teeth and not (stage.sun or stage.planet or stage.ring or stage.planets):
        return build_fixed_axis_gear(*stage.teeth, shaft=stage.shaft)
    if stage.sun and stage.planet and stage.ring and stage.planets and not stage.teeth:
        return build_planetary_gear(stage.sun, stage.planet, stage.ring, stage.planets, shaft=stage.shaft)
    raise BadInput("give either `teeth: [driving, driven]`, or all of sun, planet, ring and planets")


def _parse_sensor(values: dict[str, Any], resolve_model: Callable[[str], str]) -> SensorConfig:
    fields = convert_input(values, _SensorFields)
    with _prefix_errors("rpm"):
        speed = None if fields.rpm is None else parse_speed(fields.rpm)
    with _prefix_errors("bearing"):
        entries = fields.bearing if isinstance(fields.bearing, list) else [fields.bearing]
        bearings = tuple(map(_parse_bearing_entry, entries))
    with _prefix_errors("gears"):
        gears = tuple(map(_parse_gear, fields.gears))
    with _prefix_errors("unit"):
        get_g_per_unit(fields.unit, fields.sensitivity)
    with _prefix_errors("model"):
        model = GENERAL if fields.model == GENERAL else resolve_model(fields.model)
    zones = _ZONES.get((fields.group or 0, (fields.support or "").lower()))
    if not zones and (fields.group or fields.support):
        raise BadInput("group and support: the ISO zones need both a group, 1 or 2, and a support, rigid or flexible")
    setup = apply_speed(SensorSetup(model, bearings, gears, rate=fields.rate, zones=zones, learn=fields.learn), speed)
    return SensorConfig(setup, fields.unit, fields.sensitivity)


def _index_by_name(entries: list[str | dict[str, Any]], entry_kind: str) -> dict[str, dict[str, Any]]:
    entries_by_name: dict[str, dict[str, Any]] = {}
    for number, entry in enumerate(entries, 1):
        values = {"name": entry} if isinstance(entry, str) else dict(entry)
        with _prefix_errors(f"{entry_kind} number {number}"):
            validate_name("name", name := convert_input(values.pop("name", ""), str))
            if name in entries_by_name:
                raise BadInput(f"name: {name} is listed twice")
        entries_by_name[name] = values
    return entries_by_name


def _parse_machine(values: dict[str, Any], resolve_model: Callable[[str], str]) -> MachineConfig:
    routing = {}
    for name in ("site", "team", "gateway"):
        with _prefix_errors(name):
            routing[name] = convert_input(values.pop(name, ""), str)
        if routing[name]:
            validate_name(name, routing[name])
    with _prefix_errors("standby"):
        is_standby = _parse_flag(values.pop("standby", False))
    with _prefix_errors("sensors"):
        entries = convert_input(values.pop("sensors", []), list[str | dict[str, Any]])
    default = _parse_sensor(values, resolve_model)
    sensors = {}
    for name, overrides in _index_by_name(entries, "sensor").items():
        with _prefix_errors(f"sensor {name}"):
            sensors[name] = _parse_sensor(values | overrides, resolve_model) if overrides else default
    return MachineConfig(**routing, sensors=sensors, default=default, is_standby=is_standby)


def parse_fleet(document: Any, directory: Path = Path(), validate_model: ModelValidator | None = None) -> Fleet:
    """Build a fleet from lists, dictionaries and text. Model paths are relative to `directory`."""

    def resolve_model(relative_path: str) -> str:
        path = str(directory.absolute() / relative_path)
        if validate_model:
            validate_model(path)
        return path

    fields = convert_input({"machines": document} if isinstance(document, list) else document or {}, _FleetFields)
    with _prefix_errors("defaults"):
        default = _parse_machine(dict(fields.defaults), resolve_model)
    machines = {}
    for name, values in _index_by_name(fields.machines, "machine").items():
        with _prefix_errors(f"machine {name}"):
            machines[name] = _parse_machine(fields.defaults | values, resolve_model)
    return Fleet(machines, default, fields.vendors)


class _TextLoader(yaml.CBaseLoader):
    """Reads every value as text, so that a machine `007` or a site `NO` keeps its name."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            keys = [key.value for key, _ in node.value]
            duplicate_key = max(keys, key=keys.count)
            raise BadInput(f"line {node.start_mark.line + 1}: `{duplicate_key}` is given twice. Is a `-` missing?")
        return {key: value for key, value in mapping.items() if value != ""}


def load_fleet(path: Path | str, validate_model: ModelValidator) -> Fleet:
    text = read_text(Path(path)).replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    with _prefix_errors(str(path)):
        if not text.strip():
            raise BadInput("the file is empty. For a fleet with no machines listed, write `machines: []`.")
        try:
            return parse_fleet(yaml.load(text, _TextLoader), Path(path).parent, validate_model)
        except yaml.YAMLError as error:
            hint = ". Indent with spaces, not tabs." if re.search(r"^ *\t", text, re.M) else ""
            raise BadInput(" ".join(str(error).replace('in "<unicode string>",', "at").split()) + hint) from None
