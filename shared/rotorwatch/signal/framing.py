"""Division of a capture into frames."""

from bisect import bisect, bisect_left
from functools import cache, lru_cache

FRAME_SECONDS = 2.0


@cache
def _list_fast_lengths() -> list[int]:
    # Not scipy.fft.next_fast_len: importing scipy.fft takes longer than diagnosing a file, and it admits other
    # lengths, which would change the features that stored baselines hold.
    return sorted(3**threes * 5**fives << twos for threes in range(5) for fives in range(6) for twos in range(32))


def find_next_fast_length(min_length: int) -> int:
    """Return the smallest fast FFT length that is at least `min_length`."""
    return _list_fast_lengths()[bisect_left(_list_fast_lengths(), min_length)]


@lru_cache(maxsize=1024)
def choose_framing(sample_count: int, rate: float, frame_seconds: float = FRAME_SECONDS) -> tuple[int, int]:
    """Return the length and hop, in samples, of frames of about `frame_seconds` that span a capture at `rate` Hz."""
    frame_count = max(1, round(sample_count / (frame_seconds * rate)))
    length = _list_fast_lengths()[bisect(_list_fast_lengths(), max(1, sample_count // frame_count)) - 1]
    return length, max(length, (sample_count - length) // (frame_count - 1)) if frame_count > 1 else length
