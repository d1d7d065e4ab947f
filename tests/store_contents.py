"""The contents of a store without arrival times, so that two runs can be compared."""

from dataclasses import dataclass

from rotorwatch.alarms import voting
from rotorwatch.serialization.codec import pack_value
from rotorwatch_services.store.tables import BASELINES, MACHINES, TRACKS


@dataclass(frozen=True)
class StoreContents:
    captures: dict
    votes: dict
    alarms: dict
    baselines: dict
    tracks: dict  # a completed baseline does not show the shift stage's progress


def _pack_without_arrival_times(track):
    context = track.context
    context.clock.lag, context.repeats = 0.0, (context.repeats[0], 0.0, context.repeats[2])
    return pack_value(track)


def read_store_contents(store):
    machines = MACHINES.get_all(store)
    sensors = {
        (machine_name, sensor_name): sensor
        for machine_name, machine in machines.items()
        for sensor_name, sensor in machine.sensors.items()
    }
    alarms = [alarm for machine in machines.values() for alarm in machine.alarms if alarm.kind != "silence"]
    return StoreContents(
        captures={key: sensor.capture_count for key, sensor in sensors.items()},
        votes={
            key: (voting.count_votes(sensor.vote_window), sensor.last.condition, sensor.last.distance)
            for key, sensor in sensors.items()
        },
        alarms={
            alarm.id: (
                alarm.machine,
                [(event.step, event.captured, event.condition, event.severity) for event in alarm.events],
            )
            for alarm in alarms
        },
        baselines=store.read_table(BASELINES.name),
        tracks={key: _pack_without_arrival_times(track) for key, track in TRACKS.get_all(store).items()},
    )
