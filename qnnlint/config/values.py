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
    """Rule ids from items that may each hold several. `known` holds every rule's id and every `rule/cause`."""
    ids = tuple(_names(texts))
    for rule_id in ids:
        if rule_id != ALL_RULES and ("/" in rule_id or rule_id not in known):
            if causes := _causes_called(rule_id, known):
                owners = listing((cause.partition("/")[0] for cause in causes), last="or")
                raise UsageError(f"'{rule_id}' is a cause, which can be ignored but not selected: select {owners}")
            rules = [name for name in known if "/" not in name]
            raise UsageError(f"unknown rule '{rule_id}' (see --list-rules){did_you_mean(rule_id, rules)}")
    return ids


def rules_or_causes(texts: Iterable[str], known: Collection[str]) -> tuple[str, ...]:
    """As `rule_ids`, but causes are accepted too, and given back as `rule/cause`.

    A bare cause stands for that cause of every rule that has it, unless a rule has the same id.
    """
    found = []
    for name in _names(texts):
        meant = [name] if name == ALL_RULES or name in known else _causes_called(name, known)
        if not meant:
            raise UsageError(_unknown_name(name, known))
        found += meant
    return tuple(found)


def causes_of(rules: Collection[str], text: str, known: Collection[str]) -> list[str]:
    """The causes named, as `rule/cause`, among those of the rules. No rules means any."""
    rules = () if ALL_RULES in rules else rules
    found = []
    for name in _names([text]):
        meant = [each for each in _causes_called(name, known) if not rules or each.partition("/")[0] in rules]
        if not meant:
            own = [each.partition("/")[2] for each in known if not rules or each.partition("/")[0] in rules]
            whose = f" of {listing(rules, last='or')}" if rules else ""
            raise UsageError(f"unknown cause '{name}'{whose} (see --explain RULE){did_you_mean(name, own)}")
        found += meant
    return found


def _names(texts: Iterable[str]) -> list[str]:
    return [word.lower().replace("_", "-") for text in texts for word in re.split(r"[,\s]+", text) if word]


def _causes_called(name: str, known: Collection[str]) -> list[str]:
    return [each for each in known if "/" in each and name in (each, each.partition("/")[2])]


def _unknown_name(name: str, known: Collection[str]) -> str:
    rule_id, slash, cause = name.partition("/")
    if slash and rule_id in known:
        own = [each.partition("/")[2] for each in known if each.startswith(f"{rule_id}/")]
        guess = did_you_mean(cause, own) or did_you_mean(name, _causes_called(cause, known))
        return f"the rule {rule_id} has no cause '{cause}' (see --explain {rule_id}){guess}"
    names = known if slash else dict.fromkeys(each.rpartition("/")[2] for each in known)
    guess = did_you_mean(name, names)
    is_like_a_rule = guess and guess == did_you_mean(name, (each for each in known if "/" not in each))
    return f"unknown {'rule' if is_like_a_rule else 'rule or cause'} '{name}' (see --list-rules){guess}"


def whole_number(text: str, what: str, least: int = 0) -> int:
    match = re.fullmatch(r"\s*\+?([0-9]{1,99})(\.0*)?\s*", text)
    if match is None or int(match[1]) < least:
        raise UsageError(f"{what} must be a whole number of {least} or more, not '{text}'")
    if int(match[1]) > _MOST_SIZE:
        raise UsageError(f"{what} must fit in 64 bits, and {match[1]} does not")
    return int(match[1])


def dim_size(name: str, text: str) -> int:
    _refuse_placeholders([text], f"dimension '{name}'", "a whole number")
    return whole_number(text, f"dimension '{name}'")


def shape(name: str, text: str) -> tuple[int, ...]:
    """`1,3,48,320`, also with brackets round it or `x` between the sizes. Nothing is a scalar's shape."""
    sizes = _items(re.sub(r"(?<=[0-9])\s*[x\u00d7]\s*(?=[0-9])", ",", text))
    _refuse_placeholders(sizes, f"the shape of '{name}'", "a whole number")
    return tuple(whole_number(size, f"each size of '{name}'") for size in sizes)


def constant(name: str, text: str) -> str:
    """One number or several, or `true` or `false`, spelt so that equal values are equal text."""
    words = [{"true": "1", "false": "0"}.get(word.lower(), word) for word in _items(text)]
    _refuse_placeholders(words, f"the constant '{name}'", "a number")
    try:
        numbers = [int(word) if re.fullmatch(r"[-+]?[0-9]{1,20}", word) else float(word) for word in words or [""]]
    except ValueError:
        raise UsageError(f"the constant '{name}' must be a number, or several with commas, not '{text}'") from None
    return ",".join(repr(number).removesuffix(".0") for number in numbers)


def _items(text: str) -> list[str]:
    inner = text.strip().strip("[]()").strip().removesuffix(",")
    return re.split(r"\s*,\s*|\s+", inner) if inner else []


def _refuse_placeholders(words: Iterable[str], what: str, wanted: str) -> None:
    """A suggested command has a word in capitals where only the user knows the value."""
    if left := [word for word in words if re.fullmatch(r"(?!NAN$|INF$)[A-Z][A-Z0-9_]*", word)]:
        raise UsageError(f"{what} needs a value: put {wanted} in place of {listing(dict.fromkeys(left))}")


def boolean(text: str) -> bool:
    return one_of(text, ("true", "false", "yes", "no", "on", "off", "1", "0"), "switch") in ("true", "yes", "on", "1")


def share(text: str) -> float:
    """`0.95` or `95%`."""
    written = text.strip()
    value = _fraction(written)
    if not 0 <= value <= 1:
        raise UsageError(f"a share is a number from 0 to 1 or a percentage such as 95%, not '{text}'")
    return value


def milliseconds(text: str) -> float:
    """`2.5` or `2.5 ms`."""
    value = _number(text.strip().lower().removesuffix("ms"))
    if not 0 < value < math.inf:
        raise UsageError(f"a latency budget is a number of milliseconds above 0, not '{text}'")
    return value


def growth(text: str) -> float:
    """`5%` or `0.05`. A bare 5 could mean either 5% or five times, so it is refused."""
    written = text.strip()
    value = _fraction(written)
    if not 0 <= value < (math.inf if written.endswith("%") else 1):
        raise UsageError(f"growth is a percentage such as 5%, or a number from 0 to below 1, not '{text}'")
    return value


def _fraction(text: str) -> float:
    return _number(text[:-1]) / 100 if text.endswith("%") else _number(text)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def byte_count(text: str) -> int:
    """`200MB`, `1.5 GiB` or a number of bytes. Units are powers of 1024, as in the reports."""
    match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]*)?|\.[0-9]+) *(?:([kmgt])(?:i?b)?|b|)", text.strip().lower())
    if match is None:
        raise UsageError(f"a size is a number of bytes, or a number with a unit such as 200MB or 1.5GB, not '{text}'")
    return round(float(match[1]) * (1 << 10 * " kmgt".index(match[2] or " ")))


def value_range(text: str) -> tuple[float, float]:
    """`LOW:HIGH`, or `LOW,HIGH`."""
    try:
        low, high = (float(bound) for bound in text.split(":" if ":" in text else ","))
    except ValueError:
        low = high = math.nan
    if not (low <= high and math.isfinite(low) and math.isfinite(high)):
        raise UsageError(f"a range is LOW:HIGH with finite LOW <= HIGH, such as 0:255, not '{text}'")
    return low, high
