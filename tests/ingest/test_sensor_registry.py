from types import SimpleNamespace

from rotorwatch.config.fleet import parse_fleet
from rotorwatch.errors import TryLater
from rotorwatch_services.ingest import sensor_registry
from rotorwatch_services.store import tables
from rotorwatch_services.store.sqlite import SqliteStore
from tests.ingest.harness import make_upload, serve_ingest
from tests.support import wait_until


def write_track(store, machine, row=b"track"):
    store.write({tables.TRACKS.name: {tables.make_key(machine, "de"): row}}, {})


def test_full_registry_accepts_only_enrolled_and_configured_sensors(monkeypatch):
    monkeypatch.setattr(sensor_registry, "REFRESH_INTERVAL_SECONDS", 0.05)
    store = SqliteStore()
    write_track(store, "old")
    with serve_ingest(parse_fleet([{"name": "listed", "sensors": ["de"]}]), store, max_sensors=2) as ingest:
        assert ingest.post([make_upload(machine="a"), make_upload(machine="b")]).status == 400
        statuses = [ingest.post(make_upload(machine=name)).status for name in ("b", "a", "old", "b")]
        assert statuses == [202, 400, 202, 202]
        assert "ROTORWATCH_MAX_SENSORS" in ingest.post(make_upload(machine="a")).text
        write_track(store, "old", None)
        wait_until(lambda: ingest.post(make_upload(machine="a")).status == 202)
        assert ingest.post(make_upload(machine="listed")).status == 202


def test_per_machine_sensor_limit_does_not_affect_other_machines(monkeypatch):
    monkeypatch.setattr(sensor_registry, "MAX_SENSORS_PER_MACHINE", 2)
    with serve_ingest() as ingest:
        assert [ingest.post(make_upload(sensor=name)).status for name in "abca"] == [202, 202, 400, 202]
        assert ingest.post(make_upload(machine="other")).status == 202


def test_captures_within_limit_are_accepted_while_store_is_unavailable():
    def raise_unavailable(_):
        raise TryLater("Redis is unavailable")

    with serve_ingest(store=SimpleNamespace(keys=raise_unavailable), max_sensors=1) as ingest:
        assert [ingest.post(make_upload(machine=name)).status for name in "aab"] == [202, 202, 503]
