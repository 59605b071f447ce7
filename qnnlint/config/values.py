"""Parsers for the values that flags, configuration files and `lint()` share. Each raises `UsageError`."""

import math
import re
from collections.abc import Collection, Iterable

from qnnlint.config.settings import ALL_RULES, FAIL_ON
from qnnlint.errors import UsageError
from qnnlint.wording import did_you_mean, listing

_MOST_SIZE = 2**63 - 1


def one_of(text: str, choices: Collection[str], what: str) -> str:
    word = text.strip().lower()
    if word not in choices:
        raise UsageError(
            f"unknown {what} '{text}' (choose {listing(choices, last='or', most=9)}){did_you_mean(word, choices)}"
        )
    return word


def fail_on(text: str) -> str:
    return one_of(text, FAIL_ON, "fail-on level")


def rule_ids(texts: Iterable[str], known: Collection[str]) -> tuple[str, ...]:
    """Rule ids from items that may each hold several, separated by commas."""
    ids = [word.lower().replace("_", "-") for text in texts for word in re.split(r"[,\s]+", text) if word]
    for rule_id in ids:
        if rule_id != ALL_RULES and rule_id not in known:
            raise UsageError(f"unknown rule '{rule_id}' (see --list-rules){did_you_mean(rule_id, known)}")
    return tuple(ids)


def whole_number(text: str, what: str, least: int = 0) -> int:
    match = re.fullmatch(r"\s*\+?([0-9]{1,99})(\.0*)?\s*", text)
    if match is None or int(match[1]) < least:
        raise UsageError(f"{what} must be a whole number of {least} or more, not '{text}'")
    if int(match[1]) > _MOST_SIZE:
        raise UsageError(f"{what} must fit in 64 bits, and {match[1]} does not")
    return int(match[1])


def dim_size(name: str, text: str) -> int:
    return whole_number(text, f"dimension '{name}'")


def boolean(text: str) -> bool:
    return one_of(text, ("true", "false", "yes", "no", "on", "off", "1", "0"), "switch") in ("true", "yes", "on", "1")


def share(text: str) -> float:
    """`0.95` or `95%`."""
    written = text.strip()
    try:
        value = float(written[:-1]) / 100 if written.endswith("%") else float(written)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise UsageError(f"a share is a number from 0 to 1 or a percentage such as 95%, not '{text}'")
    return value


def value_range(text: str) -> tuple[float, float]:
    """`LOW:HIGH`, or `LOW,HIGH`."""
    try:
        low, high = (float(bound) for bound in text.split(":" if ":" in text else ","))
    except ValueError:
        low = high = math.nan
    if not (low <= high and math.isfinite(low) and math.isfinite(high)):
        raise UsageError(f"a range is LOW:HIGH with finite LOW <= HIGH, such as 0:255, not '{text}'")
    return low, high
