"""CPU time to read each format, against a reference library call; CPU time and memory of `rotorwatch diagnose`.

python benchmarks/files.py [read] [diagnose]
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import h5py
import nptdms
import numpy as np
import pandas as pd
import pyuff
import scipy.io
import soundfile

from rotorwatch.io import read_channels

SAMPLE_RATE_HZ = 25600


def generate_noise(seconds):
    return np.random.default_rng(0).normal(0, 0.1, (int(seconds * SAMPLE_RATE_HZ), 3))


def build_dataframe(samples, use_timestamps=False):
    times = np.arange(len(samples)) / SAMPLE_RATE_HZ
    frame = pd.DataFrame(samples.round(6), columns=["x [g]", "y [g]", "z [g]"])
    frame.insert(
        0, "time", pd.Timestamp("2024-02-01") + pd.to_timedelta(times, "s") if use_timestamps else times.round(7)
    )
    return frame


def write_hdf5(path, samples):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=samples.T, compression="gzip")


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["x"][()]


def write_tdms(path, samples):
    with nptdms.TdmsWriter(str(path)) as writer:
        for segment in np.array_split(samples, len(samples) // SAMPLE_RATE_HZ):
            properties = {"wf_increment": 1 / SAMPLE_RATE_HZ}
            writer.write_segment(
                [nptdms.ChannelObject("rig", str(index), segment[:, index].copy(), properties) for index in range(3)]
            )


def write_uff(path, samples):
    fields = {"type": 58, "func_type": 1, "rsp_node": 1, "rsp_dir": 1, "ref_node": 1, "ref_dir": 1, "binary": 0}
    fields |= {"x": np.arange(len(samples)) / SAMPLE_RATE_HZ, "abscissa_spacing": 1, "abscissa_spec_data_type": 17}
    fields |= {"ordinate_spec_data_type": 12, "orddenom_spec_data_type": 0}
    pyuff.UFF(str(path)).write_datasets([fields | {"data": waveform.copy()} for waveform in samples.T], "overwrite")


def read_csv_with_dates(path):
    return pd.read_csv(path, parse_dates=["time"])


# (file name, duration in seconds, writer, reference reader)
FORMATS = [
    ("comma.csv", 10, lambda path, samples: build_dataframe(samples).to_csv(path, index=False), pd.read_csv),
    (
        "decimal-comma.csv",
        10,
        lambda path, samples: build_dataframe(samples).to_csv(
            path, index=False, sep=";", decimal=",", lineterminator="\r\n"
        ),
        partial(pd.read_csv, sep=";", decimal=","),
    ),
    (
        "spaces.txt",
        10,
        lambda path, samples: np.savetxt(path, build_dataframe(samples), "%13.7f"),
        partial(pd.read_csv, sep=r"\s+"),
    ),
    (
        "timestamps.csv",
        10,
        lambda path, samples: build_dataframe(samples, use_timestamps=True).to_csv(path, index=False),
        read_csv_with_dates,
    ),
    ("24-bit.wav", 10, lambda path, samples: soundfile.write(path, samples, SAMPLE_RATE_HZ, "PCM_24"), soundfile.read),
    ("v7.mat", 10, lambda path, samples: scipy.io.savemat(path, {"x": samples}, do_compression=True), scipy.io.loadmat),
    ("v7.3.mat", 10, write_hdf5, read_hdf5),
    ("a.tdms", 10, write_tdms, nptdms.TdmsFile.read),
    ("58.uff", 10, write_uff, lambda path: pyuff.UFF(str(path)).read_datasets()),
    ("a.npy", 10, np.save, np.load),
    ("a.npz", 10, np.savez_compressed, lambda path: dict(np.load(path))),
    ("a.parquet", 10, lambda path, samples: build_dataframe(samples).to_parquet(path), pd.read_parquet),
    (
        "a.xlsx",
        1,
        lambda path, samples: build_dataframe(samples).to_excel(path, index=False),
        partial(pd.read_excel, engine="calamine"),
    ),
]


def read_with_rotorwatch(path):
    channels = [channel.samples for channel in read_channels(path)]
    assert len(channels) == 3


def measure_cpu_ms(read_file, path):
    times = []
    while len(times) < 3 and sum(times) < 5:
        start = time.process_time()
        read_file(path)
        times.append(time.process_time() - start)
    return 1000 * min(times)


def benchmark_readers(directory):
    print(
        "| File | Seconds | Rotorwatch (ms) | Reference (ms) | Rotorwatch, 10 × duration | Reference |\n"
        + "|---" * 6
        + "|"
    )
    for name, seconds, write_file, read_with_reference in FORMATS:
        times = []
        for duration_seconds in (seconds, 10 * seconds):
            write_file(directory / name, generate_noise(duration_seconds))
            times += [
                measure_cpu_ms(read_with_rotorwatch, directory / name),
                measure_cpu_ms(read_with_reference, directory / name),
            ]
        print(f"| `{name}` | {seconds} |", " | ".join(f"{time_ms:,.0f}" for time_ms in times), "|", flush=True)
        (directory / name).unlink()


def benchmark_diagnose(directory):
    print("| `diagnose` on | CPU seconds | Peak memory (MB) |\n|---|---|---|")
    one_second = generate_noise(1)[:, 0]
    build_dataframe(generate_noise(10)).iloc[:, :2].to_csv(directory / "10 s.csv", index=False)
    for name, seconds in (("10 s.wav", 10), ("1 GB.wav", 2**30 // (2 * SAMPLE_RATE_HZ))):
        with soundfile.SoundFile(directory / name, "w", SAMPLE_RATE_HZ, 1, "PCM_16") as file:
            for index in range(seconds):
                file.write(np.random.default_rng(index).permutation(one_second))
    for name in ("10 s.wav", "10 s.csv", "1 GB.wav"):
        command = ["diagnose", directory / name, "--rpm", "1800", "--bearing", "6205", "--json"]
        # A child inherits its parent's peak RSS, so a small intermediate process launches it.
        launcher_script = "import subprocess,sys; subprocess.run(sys.argv[1:],check=True,stdout=-3)"
        launcher_script += (
            "; import resource as r; u=r.getrusage(r.RUSAGE_CHILDREN); print(u.ru_utime+u.ru_stime,u.ru_maxrss)"
        )
        arguments = [sys.executable, "-c", launcher_script, sys.executable, "-m", "rotorwatch_services", *command]
        cpu_seconds, peak_rss_kb = map(float, subprocess.check_output(arguments).split())
        print(f"| `{name}` | {cpu_seconds:.2f} | {peak_rss_kb / 1024:.0f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        for benchmark_name in sys.argv[1:] or ("read", "diagnose"):
            {"read": benchmark_readers, "diagnose": benchmark_diagnose}[benchmark_name](Path(temporary_directory))
