"""Manifests for public data sets, in their published layouts."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rotorwatch.errors import BadInput
from rotorwatch.records import HEALTHY

# CWRU's drive-end records at 12 kHz: the condition, the defect diameter in mils, and the file number at each load.
_CWRU_RPM = (1797, 1772, 1750, 1730)
_CWRU_TEN_CLASSES = (
    (HEALTHY, 0, (97, 98, 99, 100)),
    ("inner_race", 7, (105, 106, 107, 108)),
    ("inner_race", 14, (169, 170, 171, 172)),
    ("inner_race", 21, (209, 210, 211, 212)),
    ("outer_race", 7, (130, 131, 132, 133)),
    ("outer_race", 14, (197, 198, 199, 200)),
    ("outer_race", 21, (234, 235, 236, 237)),
    ("rolling_element", 7, (118, 119, 120, 121)),
    ("rolling_element", 14, (185, 186, 187, 188)),
    ("rolling_element", 21, (222, 223, 224, 225)),
)
_CWRU_OTHER_RECORDS = (
    ("inner_race", 28, (3001, 3002, 3003, 3004)),
    ("outer_race", 7, (144, 145, 146, 147)),
    ("outer_race", 7, (156, 158, 159, 160)),
    ("outer_race", 21, (246, 247, 248, 249)),
    ("outer_race", 21, (258, 259, 260, 261)),
    ("rolling_element", 28, (3005, 3006, 3007, 3008)),
)
# In these files, the number in the MATLAB variable name differs from the file number.
_CWRU_VARIABLE_NUMBERS = dict(zip(range(3001, 3009), (56, 57, 58, 59, 48, 49, 50, 51), strict=True))
CWRU_FILES = sorted(
    f"{number}.mat" for _, _, file_numbers in (*_CWRU_TEN_CLASSES, *_CWRU_OTHER_RECORDS) for number in file_numbers
)

# XJTU-SY: the shaft speed in rpm of each operating state, and the failure mode of each of its five bearings.
_XJTU_STATES = {
    "35Hz12kN": (2100, ("outer_race", "outer_race", "outer_race", "cage", "inner_and_outer_race")),
    "37.5Hz11kN": (2250, ("inner_race", "outer_race", "cage", "outer_race", "outer_race")),
    "40Hz10kN": (2400, ("outer_race", "combined", "inner_race", "inner_race", "outer_race")),
}
_XJTU_END_DIVISOR = 20  # the first and the last twentieth of a run are labelled
_XJTU_MAX_CAPTURES_PER_END = 10

_UCONN_LABELS = (HEALTHY, "missing_tooth", "crack", "spall", "chip_5", "chip_4", "chip_3", "chip_2", "chip_1")
_UCONN_SHAPE = (3600, 104 * len(_UCONN_LABELS))


def write_cwru_manifests(directory: Path) -> list[Path]:
    """Write one manifest for the standard ten classes, and one for all 64 records labelled by component."""

    def build_rows(records: Sequence[tuple[str, int, Sequence[int]]], label_by_size: bool) -> list[dict[str, object]]:
        return [
            {
                "path": f"{file_numbers[load]}.mat",
                "channel": f"X{_CWRU_VARIABLE_NUMBERS.get(file_numbers[load], file_numbers[load]):03}_DE_time",
                "rate": 48000 if condition == HEALTHY else 12000,
                "unit": "g",
                "rpm": rpm,
                "bearing": "6205",
                "state": f"{load}hp",
                "label": f"{condition}_{diameter_mils:03}" if label_by_size and diameter_mils else condition,
            }
            for load, rpm in enumerate(_CWRU_RPM)
            for condition, diameter_mils, file_numbers in records
        ]

    return [
        _write_manifest(directory / "ten_classes.csv", build_rows(_CWRU_TEN_CLASSES, label_by_size=True)),
        _write_manifest(
            directory / "all_records.csv", build_rows(_CWRU_TEN_CLASSES + _CWRU_OTHER_RECORDS, label_by_size=False)
        ),
    ]


def write_xjtu_manifests(directory: Path) -> list[Path]:
    """The publisher labels only each run's failure mode. Label the start of a run healthy, and its end faulty."""
    rows = []
    for state_number, (state, (rpm, failure_modes)) in enumerate(_XJTU_STATES.items(), 1):
        for bearing_number, failure_mode in enumerate(failure_modes, 1):
            bearing = f"Bearing{state_number}_{bearing_number}"
            csv_paths = (path for path in directory.glob(f"**/{state}/{bearing}/*.csv") if path.stem.isdecimal())
            run_paths = sorted(csv_paths, key=lambda path: int(path.stem))
            run_length = len(run_paths)
            end_length = min(max(1, run_length // _XJTU_END_DIVISOR), _XJTU_MAX_CAPTURES_PER_END, run_length // 2)
            paths_by_label = {HEALTHY: run_paths[:end_length], failure_mode: run_paths[run_length - end_length :]}
            metadata = {"channel": 1, "rate": 25600, "unit": "g", "rpm": rpm, "bearing": "UER204", "state": state}
            rows += [
                {"path": path.relative_to(directory).as_posix(), **metadata, "machine": bearing, "label": label}
                for label, paths in paths_by_label.items()
                for path in paths
            ]
    if not rows:
        raise BadInput(f"{directory}: no files such as 35Hz12kN/Bearing1_1/1.csv. Extract the XJTU-SY archive there.")
    return [_write_manifest(directory / "manifest.csv", rows)]


def write_uconn_manifests(directory: Path) -> list[Path]:
    """The published matrix has one column per capture, ordered by class. Save each column as a file and list it."""
    from scipy.io import loadmat

    path = next(directory.glob("**/DataForClassification_TimeDomain*.mat"), None)
    if path is None:
        raise BadInput(f"{directory}: no DataForClassification_TimeDomain.mat. Put the UConn gear data there.")
    try:
        matrix = loadmat(path)["AccTimeDomain"]
    except Exception as error:  # SciPy raises several exception types for a corrupt file
        raise BadInput(f"{path}: cannot read its variable AccTimeDomain ({error!r}). Download it again.") from error
    if matrix.shape != _UCONN_SHAPE:
        raise BadInput(f"{path}: AccTimeDomain has shape {matrix.shape}, expected {_UCONN_SHAPE}. Download it again.")
    (directory / "captures").mkdir(exist_ok=True)
    rows = []
    for label, captures in zip(_UCONN_LABELS, np.split(matrix.T, len(_UCONN_LABELS)), strict=True):
        for capture_number, samples in enumerate(captures, 1):
            relative_path = f"captures/{label}-{capture_number:03}.npy"
            np.save(directory / relative_path, samples.astype(np.float32))
            rows.append({"path": relative_path, "rate": 20000, "label": label})
    return [_write_manifest(directory / "manifest.csv", rows)]


def _write_manifest(path: Path, rows: Sequence[Mapping[str, object]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path
