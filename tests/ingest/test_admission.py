from types import SimpleNamespace

import pytest

from rotorwatch.config.fleet import Fleet, MachineConfig, SensorConfig, parse_fleet
from rotorwatch.records import SensorSetup
from rotorwatch_services.ingest import admission
from tests.ingest.harness import SAMPLES, make_upload, serve_ingest


@pytest.mark.parametrize(
    ("overrides", "expected_scale"),
    [({"unit": None}, 10), ({"unit": "volts"}, 10), ({"unit": "V", "sensitivity": 500}, 2), ({"unit": "counts"}, None)],
)
def test_fleet_file_supplies_only_omitted_unit_and_sensitivity(overrides, expected_scale):
    with serve_ingest(parse_fleet([{"name": "pump", "unit": "V", "sensitivity": "100 mV/g"}])) as ingest:
        ingest.post(make_upload(**overrides))
    assert ingest.captures[0].scale == pytest.approx(expected_scale)


def test_capture_shorter_than_model_frame_is_rejected(monkeypatch):
    monkeypatch.setattr(admission, "load_model", lambda _: SimpleNamespace(min_seconds=0.2))
    with serve_ingest(Fleet({"pump": MachineConfig(default=SensorConfig(SensorSetup(model="trained")))})) as ingest:
        assert ingest.post(make_upload()).status == 202
        assert "send at least 2,560" in ingest.post(make_upload(samples=SAMPLES[1:].tolist())).text


def test_request_over_per_sensor_capture_limit_is_rejected():
    short_upload = make_upload(rate=1000, samples=SAMPLES[:256].tolist())
    with serve_ingest() as ingest:
        assert "several requests" in ingest.post([short_upload] * (admission.MAX_CAPTURES_PER_SENSOR + 1)).text
