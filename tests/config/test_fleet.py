import os

import pytest

from rotorwatch.bearings import build_fixed_axis_gear, parse_bearing
from rotorwatch.config.fleet import load_fleet
from rotorwatch.errors import BadInput
from rotorwatch.models.registry import load_model
from rotorwatch_services import metrics
from rotorwatch_services.fleet_file import watch_fleet_file
from tests.support import wait_until

FLEET = """\
defaults:
  site: NO
  unit: g
machines:
  - name: 007
    rpm: 1480
    bearing: 6205
    group: 2
    support: flexible
    sensors:
      - de
      - name: Lüfter
        bearing: [6205, {name: 6205, shaft: 0.5}]
        gears: [{teeth: [23, 46]}]
"""


def load_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "fleet.yaml").write_bytes(text.encode(encoding))
    return load_fleet(tmp_path / "fleet.yaml", load_model)


def test_sensors_inherit_from_their_machine_and_machines_from_defaults(tmp_path):
    fleet = load_text(tmp_path, FLEET)
    assert fleet.get_machine("007").site == fleet.get_machine("unlisted").site == "NO"
    overridden, inherited = fleet.get_sensor("007", "Lüfter").setup, fleet.get_sensor("007", "unlisted").setup
    assert (inherited.rpm, inherited.bearings, inherited.zones) == (1480, (parse_bearing("6205"),), (2.3, 4.5, 7.1))
    assert (overridden.rpm, overridden.gears) == (1480, (build_fixed_axis_gear(23, 46),))
    assert overridden.bearings[1].bpfo == pytest.approx(overridden.bearings[0].bpfo / 2)
    assert fleet.get_sensor("unlisted", "x").unit == "g"


@pytest.mark.parametrize("speed_range", ["[900, 1480]", "900-1480"])
def test_speed_range_is_inherited_and_a_single_speed_replaces_it(tmp_path, speed_range):
    fleet = load_text(tmp_path, f"- {{name: fan, rpm: {speed_range}, sensors: [de, {{name: motor, rpm: 1200}}]}}")
    inherited, overridden = fleet.get_sensor("fan", "de").setup, fleet.get_sensor("fan", "motor").setup
    assert (inherited.rpm, inherited.rpm_range) == (None, (900, 1480))
    assert (overridden.rpm, overridden.rpm_range) == (1200, None)


def test_standby_is_false_unless_the_machine_or_the_defaults_set_it(tmp_path):
    fleet = load_text(tmp_path, "[duty, {name: spare, standby: true}]")
    assert [fleet.get_machine(name).is_standby for name in ("duty", "spare", "unlisted")] == [False, True, False]
    fleet = load_text(tmp_path, "{defaults: {standby: yes}, machines: [spare, {name: duty, standby: false}]}")
    assert [fleet.get_machine(name).is_standby for name in ("duty", "spare", "unlisted")] == [False, True, True]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_encodings_and_line_endings_give_the_same_fleet(tmp_path, encoding):
    assert load_text(tmp_path, FLEET.replace("\n", "\r\n"), encoding) == load_text(tmp_path, FLEET)


@pytest.mark.parametrize(
    ("old", "new", "expected_error"),
    [
        ("rpm: 1480", "rpm: fast", "machine 007: rpm"),
        ("rpm: 1480", "rpm: -3", "machine 007: rpm"),
        ("rpm: 1480", "rpm: [1480, 900]", "machine 007: rpm: .*lowest speed first"),
        ("rpm: 1480", "rpm: [900, 1200, 1480]", "machine 007: rpm: expected a speed"),
        ("rpm: 1480", "standby: often", "machine 007: standby: 'often' is not true or false"),
        ("rpm: 1480", "rmp: 1480", "machine 007: unknown field `rmp`"),
        ("rpm: 1480", "model: nowhere", "machine 007: model"),
        ("rpm: 1480", "name: other", "`name` is given twice"),
        ("bearing: 6205", "bearing: 9", "machine 007: bearing"),
        ("    support: flexible\n", "", "machine 007: group and support"),
        ("[23, 46]", "[23]", "machine 007: sensor Lüfter: gears"),
        ("- de", "- Lüfter", "Lüfter is listed twice"),
        ("unit: g", "unit: gee", "defaults: unit"),
        ("    rpm", "\trpm", "not tabs"),
    ],
)
def test_invalid_value_is_reported_with_machine_and_field(tmp_path, old, new, expected_error):
    with pytest.raises(BadInput, match=expected_error):
        load_text(tmp_path, FLEET.replace(old, new))


def test_edited_file_is_reloaded_and_an_invalid_one_keeps_the_last_valid_fleet(tmp_path):
    def write_fleet_file(text):
        (tmp_path / "temporary").write_text(text)
        os.utime(tmp_path / "temporary", ns=(0, len(text) * 10**9))
        (tmp_path / "temporary").replace(tmp_path / "fleet.yaml")

    write_fleet_file("- pump")
    get_fleet = watch_fleet_file(str(tmp_path / "fleet.yaml"))
    write_fleet_file("- pump\n- fan")
    wait_until(lambda: "fan" in get_fleet().machines)
    write_fleet_file("- {name: pump, rpm: fast}")
    wait_until(lambda: metrics.FLEET_VALID.collect()[0].samples[0].value == 0)
    assert list(get_fleet().machines) == ["pump", "fan"]
    write_fleet_file("- pump")
    wait_until(lambda: metrics.FLEET_VALID.collect()[0].samples[0].value == 1)
