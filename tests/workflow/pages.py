import re

from tests.helpers import ROOT


def code_block(page, holding):
    """The one fenced block of a Markdown page that holds some text."""
    blocks = re.findall(r"(?ms)^```\w*\n(.*?)^```$", (ROOT / page).read_text(encoding="utf-8"))
    (block,) = (block for block in blocks if holding in block)
    return block
