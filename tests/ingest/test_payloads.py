import json
import tracemalloc
from contextlib import suppress

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rotorwatch.errors import BadInput
from rotorwatch_services.ingest import payloads
from tests.ingest.harness import SAMPLES, make_upload

VALID_BODIES = [
    json.dumps([make_upload(samples=list(range(300)))]).encode(),
    msgspec.msgpack.encode([make_upload(samples=SAMPLES[:256].tobytes(), dtype="int16", axes="xy")]),
]


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False, width=32), min_size=1), st.integers(1, 99), st.booleans()
)
def test_single_pass_and_chunked_json_decoding_give_identical_samples(values, chunk_bytes, is_indented):
    samples = np.resize(np.float32(values), 600)
    body = json.dumps(make_upload(samples=samples.tolist()), indent=1 if is_indented else None).encode()
    [single_pass] = payloads.decode_payload(body)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(payloads, "_JSON_CHUNK_BYTES", chunk_bytes)
        patch.setattr(payloads, "_MAX_SINGLE_PASS_BYTES", 0)
        [chunked] = payloads.decode_payload(body)
    assert single_pass.samples.tobytes() == chunked.samples.tobytes() == samples.tobytes()


@given(st.sampled_from(VALID_BODIES), st.integers(0, 140), st.integers(0, 2000), st.binary(max_size=4))
def test_corrupt_body_is_decoded_or_raises_bad_input(body, offset, length, inserted_bytes):
    with suppress(BadInput):
        assert all(
            waveform.samples.ndim == 1
            for waveform in payloads.decode_payload(body[:offset] + inserted_bytes + body[offset + length % 5 : length])
        )


@pytest.mark.parametrize(
    "body",
    [
        b'{"machine":"m","sensor":"s","time":0,"rate":1000,"samples":[' + b"0," * 2_000_000 + b"0]}",
        b"[" + b'{"machine":"m","sensor":"s","time":0,"rate":1000},' * 80_000 + b"{}]",
    ],
    ids=["many samples", "many captures"],
)
def test_peak_memory_is_proportional_to_body_size(body):
    tracemalloc.start()
    try:
        with suppress(BadInput):
            payloads.decode_payload(body)
        assert tracemalloc.get_traced_memory()[1] < 6 * len(body)
    finally:
        tracemalloc.stop()


def test_too_many_samples_are_rejected_before_decoding():
    body = b'{"machine":"m","sensor":"s","time":0,"rate":1000,"samples":[' + b"0," * 8_000_000 + b"0]}"
    with pytest.raises(BadInput, match="samples: 8,000,001 values exceed the limit"):
        payloads.decode_payload(body)
