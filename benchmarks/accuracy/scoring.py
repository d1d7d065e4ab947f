"""Evaluation through the library's public functions, and comparison of the results with labels."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import batched

from rotorwatch.alarms.voting import Confirmation, VoteWindow, add_vote
from rotorwatch.detection.operating_states import Baseline
from rotorwatch.diagnosis.context import SensorContext
from rotorwatch.diagnosis.evaluation import evaluate_capture
from rotorwatch.diagnosis.recordings import diagnose_recording, learn_baseline
from rotorwatch.models.inference import encode_features, extract_features
from rotorwatch.records import HEALTHY, INCONCLUSIVE, UNKNOWN, Capture, SensorSetup, Verdict

from .recordings import Recording

type Row = tuple[object, ...]  # the cells of a result table

_BATCH_SIZE = 100


@dataclass
class MonitoredSensor:
    """The stages of the services for one sensor, without their transport."""

    setup: SensorSetup
    baseline: Baseline = field(default_factory=Baseline)
    context: SensorContext = field(default_factory=SensorContext)
    votes: VoteWindow = field(default_factory=VoteWindow)

    def evaluate_captures(self, captures: Iterable[Capture]) -> Iterator[tuple[Verdict, Confirmation | None]]:
        """Yield each capture's verdict, and the condition that the votes confirm after it."""
        for batch in batched(captures, _BATCH_SIZE, strict=False):
            for latents in encode_features(extract_features(batch, [self.setup] * len(batch))):
                verdict = evaluate_capture(latents, self.baseline, self.context)
                yield verdict, add_vote(self.votes, verdict)


def list_confirmations(captures: Iterable[Capture], setup: SensorSetup) -> list[Confirmation | None]:
    """Return what the votes of a new sensor confirm after each capture."""
    return [confirmation for _, confirmation in MonitoredSensor(setup).evaluate_captures(captures)]


def diagnose_against(recording: Recording, healthy: Recording | None = None) -> Verdict:
    """Diagnose `recording` against a baseline learned from `healthy`, or without a baseline."""
    baseline = learn_baseline([healthy.build_capture()], healthy.build_setup()) if healthy else None
    return diagnose_recording([recording.build_capture()], recording.build_setup(), baseline)


def is_flagged(condition: str) -> bool:
    return condition not in (HEALTHY, INCONCLUSIVE)


def score_condition(condition: str, label: str) -> str:
    """Return `right`, `unknown`, `wrong` or `missed` for a fault's `label`, which may end in a defect size."""
    if not is_flagged(condition):
        return "missed"
    if condition == UNKNOWN:
        return "unknown"
    return "right" if label.startswith(condition) else "wrong"


def format_outcomes(outcomes: Counter[str]) -> str:
    return ", ".join(f"{outcomes[outcome]} {outcome}" for outcome in ("right", "unknown", "wrong", "missed"))
