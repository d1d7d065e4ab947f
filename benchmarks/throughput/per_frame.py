"""The naive implementation: a Faust agent per stage, one frame per message. The argument is the stage name."""

import os
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import faust
import numpy as np

from rotorwatch_services.kafka.cluster import INPUT_TOPICS, OUTPUT_TOPICS

STAGE, PREFIX = sys.argv.pop(1), os.environ["ROTORWATCH_PREFIX"]
Step = Callable[[bytes, bytes], bytes | None]


def build_features_step() -> Step:
    from scipy.signal import stft

    def process_message(_: bytes, frame: bytes) -> bytes:
        spectra = stft(np.frombuffer(frame, np.int16).astype(np.float32), nperseg=128)[2]
        return np.log1p(np.abs(spectra)).ravel()[:2048].tobytes()

    return process_message


def build_encoder_step() -> Step:
    import torch

    from benchmarks.wdcnn import WDCNN

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    network = WDCNN(10).eval()
    return lambda _, spectra: network.encoder(torch.tensor(np.frombuffer(spectra, np.float32))[None]).numpy().tobytes()


def build_shift_step() -> Step:
    import redis

    mean_store, weights = (
        redis.Redis.from_url(os.environ["ROTORWATCH_REDIS"]),
        np.random.default_rng(0).normal(size=(10, 100)),
    )

    def process_message(machine: bytes, latent: bytes) -> bytes:
        if (mean := mean_store.get(PREFIX.encode() + machine)) is None:
            mean_store.set(PREFIX.encode() + machine, mean := latent)
        return b"%d" % np.argmax(weights @ (np.frombuffer(latent, np.float32) - np.frombuffer(mean, np.float32)))

    return process_message


def build_voting_step() -> Step:
    votes, vote_counter = Counter[tuple[bytes, bytes]](), np.memmap(os.environ["COUNTER"], np.int64)

    def process_message(machine: bytes, label: bytes) -> None:
        votes[machine, label] += 1
        vote_counter[0] += 1

    return process_message


app = faust.App(
    f"{PREFIX}-{STAGE}",
    broker=f"kafka://{os.environ['ROTORWATCH_KAFKA']}",
    key_serializer="raw",
    value_serializer="raw",
    topic_disable_leader=True,
    topic_allow_declare=False,
    datadir=f"{os.environ['COUNTER']}-{STAGE}",
)
process_message, output_topic = globals()[f"build_{STAGE}_step"](), app.topic(f"{PREFIX}.{OUTPUT_TOPICS[STAGE]}")


@app.agent(app.topic(f"{PREFIX}.{INPUT_TOPICS[STAGE]}"))
async def consume_stream(stream: Any) -> None:
    async for machine, value in stream.items():
        if (result := process_message(machine, value)) is not None:
            await output_topic.send(key=machine, value=result)


sys.argv += ["worker", "--without-web"]
app.main()
