import json

import numpy as np
import pytest

from rotorwatch.config.fleet import load_fleet, parse_fleet
from rotorwatch.errors import BadInput
from rotorwatch.models.registry import load_model
from tests.ingest.harness import SAMPLES, serve_ingest

FLEET_YAML = """
vendors:
  - name: acme
    address: device.mac
    rate: odr
    time: ts
    time_unit: ms
    rpm: tacho
    unit: g
    samples: {x: data.x, y: data.y, z: data.z}
    devices:
      "00:13:A2": {machine: pump-3, sensor: drive-end}
      007: {machine: fan-1}
  - {name: clockless, address: id, rate: 3200, samples: values, unit: counts, sensitivity: 0.5 mg/count}
"""
AXES = {axis: (SAMPLES * gain).tolist() for axis, gain in (("x", 1), ("y", 2), ("z", 4))}
MESSAGE = {"device": {"mac": "00:13:A2", "battery": 3.1}, "odr": "3200Hz", "ts": 1_700_000_000_500, "data": AXES}


@pytest.fixture
def ingest(tmp_path):
    (tmp_path / "fleet.yaml").write_text(FLEET_YAML)
    with serve_ingest(load_fleet(tmp_path / "fleet.yaml", load_model)) as server:
        yield server


def test_triaxial_message_becomes_one_capture_per_axis(ingest):
    assert ingest.post(MESSAGE | {"tacho": 1480}, "/v1/vendors/acme").status == 202
    assert [capture.origin.sensor for capture in ingest.captures] == ["drive-end.x", "drive-end.y", "drive-end.z"]
    z_capture = ingest.captures[2]
    assert (z_capture.origin.machine, z_capture.origin.time, z_capture.rate, z_capture.scale, z_capture.rpm) == (
        "pump-3",
        1.7e9 + 0.5,
        3200,
        1,
        1480,
    )
    assert np.array_equal(z_capture.samples, 4 * SAMPLES)


@pytest.mark.parametrize(("address", "expected_names"), [("007", ("fan-1", "007.x")), (42, ("42", "42.x"))])
def test_unmapped_names_default_to_device_address(ingest, address, expected_names):
    ingest.post(MESSAGE | {"device": {"mac": address}, "tacho": None}, "/v1/vendors/acme")
    assert (ingest.captures[0].origin.machine, ingest.captures[0].origin.sensor) == expected_names


def test_message_without_time_uses_arrival_time_and_retry_has_same_digest(ingest):
    for _ in range(2):
        ingest.post({"id": "n1", "values": list(range(999))}, "/v1/vendors/clockless")
    first, retry = ingest.captures
    assert (first.origin.time, first.rate, first.scale) == (first.origin.arrived, 3200, pytest.approx(5e-4))
    assert first.origin.digest == retry.origin.digest


@pytest.mark.parametrize(
    ("overrides", "expected_error"),
    [
        ({"odr": None}, "odr: missing from the message"),
        ({"odr": "fast"}, "odr: 'fast'"),
        ({"device": "00:13"}, "device.mac: "),
        ({"device": {"mac": [1]}}, "device.mac: must be"),
        ({"data": AXES | {"y": [1, 2]}}, "too short"),
        ({"data": {axis: [1] for axis in "xyz"}}, "too short"),
    ],
)
def test_message_not_matching_mapping_is_rejected_with_field_in_error(ingest, overrides, expected_error):
    response = ingest.post(MESSAGE | overrides, "/v1/vendors/acme")
    assert (response.status, ingest.captures) == (400, [])
    assert expected_error in json.loads(response.text)["error"]


def test_unknown_vendor_responds_404(ingest):
    assert ingest.post(MESSAGE, "/v1/vendors/other").status == 404


@pytest.mark.parametrize(
    ("overrides", "expected_error"), [({"topic": "a/#/b"}, "topic"), ({"unit": "mm/s"}, "velocity")]
)
def test_invalid_mapping_is_rejected_when_fleet_file_is_parsed(overrides, expected_error):
    with pytest.raises(BadInput, match=expected_error):
        parse_fleet({"vendors": [{"name": "a", "address": "id", "rate": "fs", "samples": "v", **overrides}]})
