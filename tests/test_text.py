import pytest
from hypothesis import given
from hypothesis import strategies as st

from rotorwatch.errors import BadInput
from rotorwatch.text import read_text

CP1252_WORDS = ["path", "m/s²", "µs", "°C", "Köln", "€", "½", "“a”", "\xa0"]


@given(st.data(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), st.sampled_from([0, 1, 3000]))
def test_text_round_trips_in_every_supported_encoding(tmp_path_factory, data, encoding, row_count):
    words = CP1252_WORDS if encoding == "cp1252" else [*CP1252_WORDS, "加速度", "Łódź", "✅"]
    text = ",".join(data.draw(st.lists(st.sampled_from(words), min_size=1))) + "\r\n" + "0.1,2\r\n" * row_count
    path = tmp_path_factory.getbasetemp() / "text"
    path.write_bytes(text.encode(encoding))
    assert read_text(path) == text


def test_file_over_the_size_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("rotorwatch.text.MAX_TEXT_BYTES", 3)
    (tmp_path / "large.csv").write_text("1,2\n")
    with pytest.raises(BadInput, match=r"large\.csv: .*the limit is"):
        read_text(tmp_path / "large.csv")
