"""Keeps text from a model from being read as anything else."""

import re

from qnnlint.wording import printable


def for_log(line: str) -> str:
    """One line that neither a terminal nor a CI runner will act on."""
    return re.sub(r"^(\s*)::", r"\1\\::", re.sub(r"##(\w*)\[", r"##\1\\[", printable(line)))


def for_markdown(text: str) -> str:
    """Inline text in which nothing is markup, a link, a mention, an emoji or a table's edge."""
    escaped = re.sub(r"[\\`*_\[\]|~$#!]", r"\\\g<0>", printable(text))
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # These are recognised after escapes are resolved, so only a break in the text stops them.
    return re.sub(r"@(?=\w)|:(?=[^\s\d])|(?<=www)\.", r"\g<0><!-- -->", escaped)


def code_span(text: str) -> str:
    """Markdown's inline code, fenced by more backticks than the text holds."""
    shown = for_log(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    return f"{fence} {shown} {fence}" if "`" in shown else f"`{shown}`"
