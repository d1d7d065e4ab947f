import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from rotorwatch.errors import BadInput
from rotorwatch.records import Capture, Command, Origin, Tick
from rotorwatch.serialization.messages import decode_message, encode_message, split_into_messages

HEADER_LENGTH = 3
NUMBERS = st.floats(allow_nan=False)
ORIGINS = st.builds(Origin, st.text(), st.text(), NUMBERS, NUMBERS, st.integers(0, 2**64 - 1))
SAMPLES = arrays(st.sampled_from([np.int16, np.float32]), st.integers(0, 50))
CAPTURES = st.builds(Capture, ORIGINS, NUMBERS, SAMPLES, st.none() | NUMBERS, st.integers(1, 99), st.integers(1, 99))


def build_capture(sample_count):
    return Capture(Origin("m", "s", 0, 0, 0), 1.0, np.zeros(sample_count, np.int16), None, 1, 1)


@given(st.lists(CAPTURES, max_size=4))
def test_round_trip_preserves_positions_fields_and_sample_bytes(captures):
    positions = list(range(7, 7 + len(captures)))
    decoded = decode_message(encode_message(captures, positions))
    assert [position for position, _ in decoded] == positions
    for expected, (_, actual) in zip(captures, decoded, strict=True):
        assert (actual.origin, actual.rate, actual.scale) == (expected.origin, expected.rate, expected.scale)
        assert (actual.samples.dtype, actual.samples.tobytes()) == (expected.samples.dtype, expected.samples.tobytes())


@given(CAPTURES, st.data())
def test_truncated_message_is_rejected(capture, source):
    message = encode_message([capture], [0])
    with pytest.raises(BadInput):
        decode_message(message[: source.draw(st.integers(0, len(message) - 1))])


@given(CAPTURES, st.data())
def test_corrupt_message_is_decoded_or_rejected_with_bad_input(capture, source):
    message = bytearray(encode_message([capture], [0]))
    for _ in range(3):
        message[source.draw(st.integers(HEADER_LENGTH, len(message) - 1))] = source.draw(st.integers(0, 255))
    try:
        assert len(decode_message(bytes(message))) <= 1
    except BadInput as error:
        assert str(error)


def test_newer_format_is_rejected_with_both_versions():
    with pytest.raises(BadInput, match="format 2, but this release reads format 1"):
        decode_message(b"RW\x02" + encode_message([Tick(0)], [0])[HEADER_LENGTH:])


def test_positions_in_frames_increase_with_offset_and_record_index():
    message = encode_message([Tick(0), Command("1", "m", "relearn", "me", 0)])
    positions = [position for offset in (5, 6) for position, _ in decode_message(message, offset)]
    assert positions == sorted(set(positions)) and len(positions) == 4


def test_int16_samples_are_encoded_in_two_bytes_each():
    assert len(encode_message([build_capture(25_600)])) < 2 * 25_600 + 100


def test_large_capture_gets_its_own_message_and_order_is_preserved():
    records = [build_capture(sample_count) for sample_count in (10, 10, 3_000_000, 10)]
    assert list(split_into_messages(records)) == [slice(0, 2), slice(2, 3), slice(3, 4)]
