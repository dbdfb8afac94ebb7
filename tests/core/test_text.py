import pytest

from edged.core.errors import InputError, TooLarge
from edged.core.text import decode_in_child, decode_text, encode_like, read_text


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_every_usual_encoding_and_line_end_gives_the_same_text(encoding, end):
    assert decode_text(f"café{end}“5 €”{end}".encode(encoding), "a") == "café\n“5 €”\n"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "кошка\nсобака\n"),
        ("gbk", "人\n汽车\n自行车\n"),
        ("cp1250", "człowiek\nsamochód\n"),
        ("cp1252", "niño\nperro\n"),
        ("shift_jis", "ねこ\nいぬ\n"),
        ("utf-16", "cafe\u0301 猫"),
    ],
)
def test_other_scripts_are_read(encoding, text):
    assert decode_text(text.encode(encoding), "a") == text


@pytest.mark.parametrize("text", ["", "ä", "°", "cafe\u0301 \u212b", "ID3", "GIF89a", "~{<:Ky~}", "a\x01b"])
def test_utf_8_is_read_exactly_however_short_or_odd(text):
    assert decode_text(text.encode(), "a") == text


def test_a_child_gives_the_text_or_the_error():
    assert decode_in_child("кошка\r\nсобака".encode("cp1251"), "a") == "кошка\nсобака"
    with pytest.raises(InputError, match="a is not a text file"):
        decode_in_child(bytes(100), "a")


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", bytes(100), b"\xff\xfea"])
def test_binary_data_is_refused(data):
    with pytest.raises(InputError, match="labels is not a text file"):
        decode_text(data, "labels")


def test_the_limit_is_exact(tmp_path):
    (tmp_path / "a").write_text("x" * 1024)
    assert len(read_text(tmp_path / "a", 1024)) == 1024
    with pytest.raises(TooLarge):
        read_text(tmp_path / "a", 1023)


@pytest.mark.parametrize("original", [b"", b"a", b"fps: 5\n", b"# coding: cp1252\n", b"+/v8 \x1b[0m"])
def test_what_is_added_to_plain_ascii_is_written_as_utf_8(original):
    assert encode_like("é猫", original, "a") == "é猫".encode()


def test_a_change_that_the_encoding_cannot_hold_is_refused():
    original = "кошка\r\nсобака\r\n".encode("cp1251")
    assert encode_like("кошка\nптица\n", original, "a") == "кошка\r\nптица\r\n".encode("cp1251")
    with pytest.raises(InputError, match="save it as UTF-8"):
        encode_like("кошка\n猫\n", original, "a")
