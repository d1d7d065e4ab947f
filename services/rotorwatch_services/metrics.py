"""Every metric, with its help text. Dashboards, rules and docs are checked against this list."""

from typing import NamedTuple

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

READY = Gauge("rotorwatch_ready", "1 while the service is ready.", ["service"])
ACCEPTED = Counter("rotorwatch_captures_accepted_total", "Captures that ingest stored.", ["transport"])
REJECTED = Counter("rotorwatch_requests_refused_total", "Requests that ingest rejected.", ["transport", "reason"])
MQTT_CONNECTED = Gauge("rotorwatch_mqtt_connected", "1 while ingest is subscribed to the MQTT broker.", ["broker"])
RECORDS = Counter("rotorwatch_records_total", "Captures that a stage processed.", ["service"])
DUPLICATES = Counter("rotorwatch_duplicates_total", "Pipeline replays and gateway retries dropped.", ["service"])
DEAD_LETTERS = Counter(
    "rotorwatch_dead_letters_total", "Messages or records sent to the dead-letter topic.", ["service"]
)
EXPIRED = Counter(
    "rotorwatch_expired_messages_total", "Messages that Kafka deleted before they were read.", ["service"]
)
BUSY = Counter("rotorwatch_busy_seconds_total", "Time that a stage spent on batches.", ["service"])
LAG = Gauge("rotorwatch_lag_messages", "Messages that a stage has yet to commit. The console exports it.", ["service"])
FLEET_VALID = Gauge(
    "rotorwatch_fleet_file_valid", "0 while the fleet file is invalid and the last valid version is in use."
)
FLEET_VALID.set(1)
FLEET_MACHINES = Gauge("rotorwatch_fleet_machines", "Machines in the fleet file as this service last read it.")
LATENCY = Histogram(
    "rotorwatch_latency_seconds",
    "Time from a capture's arrival until its vote is counted.",
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 10, 60, 600),
)


class StoredGauge(NamedTuple):
    """A gauge that the console reads from the store at each scrape, so that it is independent of worker restarts."""

    name: str
    help_text: str
    labels: tuple[str, ...]


_ALARM_LABELS = ("alarm", "machine", "site", "team", "gateway", "kind", "severity")
ALARM = StoredGauge(
    "rotorwatch_alarm_since_seconds", "Start time of an open alarm. The labels identify the alarm.", _ALARM_LABELS
)
ALARM_INFO = StoredGauge(
    "rotorwatch_alarm_info",
    "The current diagnosis of an open alarm.",
    ("alarm", "condition", "sensor", "evidence", "page"),
)
ALARM_ACKNOWLEDGED = StoredGauge(
    "rotorwatch_alarm_acknowledged", "1 for an open alarm that is acknowledged.", ("alarm",)
)
MAINTENANCE = StoredGauge("rotorwatch_maintenance", "1 for a machine in a maintenance window.", ("machine",))
MACHINES = StoredGauge("rotorwatch_machines", "Machines by status.", ("site", "status"))
DELAY = StoredGauge("rotorwatch_delay_seconds", "Processing delay of the slowest partition; 0 if under a minute.", ())
_SENSOR_LABELS = ("machine", "sensor")
DISTANCE = StoredGauge(
    "rotorwatch_sensor_distance", "Anomaly distance from the baseline; 1 is the anomaly threshold.", _SENSOR_LABELS
)
RMS = StoredGauge("rotorwatch_sensor_rms", "Acceleration RMS, in g where the unit is known.", _SENSOR_LABELS)
VELOCITY = StoredGauge(
    "rotorwatch_sensor_velocity_mm_per_second", "Velocity RMS, where the unit is known.", _SENSOR_LABELS
)
LEARNING = StoredGauge(
    "rotorwatch_sensor_learning_ratio", "Baseline learning progress from 0 to 1, only while learning.", _SENSOR_LABELS
)
ESTIMATED_SPEED = StoredGauge(
    "rotorwatch_sensor_estimated_rpm",
    "Shaft speed estimated from the signal, where there is an estimate.",
    _SENSOR_LABELS,
)
SPEED_UNCERTAINTY = StoredGauge(
    "rotorwatch_sensor_rpm_uncertainty", "Standard deviation of the estimated shaft speed, in rpm.", _SENSOR_LABELS
)
STORED_GAUGES = (
    *(ALARM, ALARM_INFO, ALARM_ACKNOWLEDGED, MAINTENANCE, MACHINES, DELAY),
    *(DISTANCE, RMS, VELOCITY, LEARNING, ESTIMATED_SPEED, SPEED_UNCERTAINTY),
)
