import pytest

from qnnlint.text_file import decode

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


# Short texts such as these are what statistical detectors misread.
@pytest.mark.parametrize("text", ["", "{}", "# °\n", "x = 1  # €5 año\n", '{"a": "™ “ok”"}', "# für „groß“\n"])
def test_every_encoding_gives_the_same_text(text):
    for encoding in [*UNICODE, "cp1252"]:
        assert decode(text.replace("\n", "\r\n").encode(encoding)) == text, encoding
