"""The attributes of ONNX Runtime's `SessionOptions`, which are given as session options under their own names.

Most have a `session.` key as well, which the C API turns into the attribute and Python's API ignores.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from qnnlint.target.options.flaw import Flaw
from qnnlint.target.target import Target
from qnnlint.wording import did_you_mean, listing

LEVEL, SAVE_TO = "graph_optimization_level", "optimized_model_filepath"
_FORMAT_KEY = "session.save_model_format"
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


class Attribute(NamedTuple):
    kind: type[bool] | type[int] | type[str]
    enum: str = ""  # the name of its Python enum, if it has one
    members: Mapping[str, int] = {}
    key: str = ""  # the configuration key that sets it through the C API
    allowed: range = range(-(2**31), 2**31)


_LEVELS = {
    "ORT_DISABLE_ALL": 0,
    "ORT_ENABLE_BASIC": 1,
    "ORT_ENABLE_EXTENDED": 2,
    "ORT_ENABLE_LAYOUT": 3,
    "ORT_ENABLE_ALL": 99,
}
ATTRIBUTES = {
    LEVEL: Attribute(int, "GraphOptimizationLevel", _LEVELS, f"session.{LEVEL}"),
    SAVE_TO: Attribute(str, key=f"session.{SAVE_TO}"),
    "execution_mode": Attribute(
        int, "ExecutionMode", {"ORT_SEQUENTIAL": 0, "ORT_PARALLEL": 1}, "session.execution_mode"
    ),
    # MEMORY_EFFICIENT fails the session in every build but those for training.
    "execution_order": Attribute(int, "ExecutionOrder", {"DEFAULT": 0, "PRIORITY_BASED": 1}),
    "intra_op_num_threads": Attribute(int, key="session.intra_op_num_threads"),
    "inter_op_num_threads": Attribute(int, key="session.inter_op_num_threads"),
    "use_per_session_threads": Attribute(bool, key="session.use_per_session_threads"),
    "use_deterministic_compute": Attribute(bool, key="session.use_deterministic_compute"),
    "enable_cpu_mem_arena": Attribute(bool, key="session.enable_cpu_mem_arena"),
    "enable_mem_pattern": Attribute(bool, key="session.enable_mem_pattern"),
    "enable_mem_reuse": Attribute(bool),
    "enable_profiling": Attribute(bool),
    "profile_file_prefix": Attribute(str, key="session.enable_profiling"),
    "logid": Attribute(str, key="session.log_id"),
    "log_severity_level": Attribute(int, key="session.log_severity_level", allowed=range(-1, 5)),
    "log_verbosity_level": Attribute(int, key="session.log_verbosity_level"),
}
C_API_KEYS = {attribute.key: name for name, attribute in ATTRIBUTES.items() if attribute.key}

Value = bool | int | str


def parse(name: str, text: str) -> Value | None:
    """An attribute's value, with an enum's member as its number. None if the attribute does not take it."""
    attribute = ATTRIBUTES[name]
    if attribute.kind is str:
        return text
    if attribute.kind is bool:
        return _TRUTHS.get(text.strip().lower())
    number = int(text) if re.fullmatch(r"\s*[+-]?[0-9]{1,10}\s*", text) else None
    if not attribute.members:
        return number if number is not None and number in attribute.allowed else None
    word = _essence(text)
    return next((n for member, n in attribute.members.items() if n == number or _essence(member) == word), None)


def _essence(member: str) -> str:
    """The same word for each API's spelling: `GraphOptimizationLevel.ORT_ENABLE_BASIC`, `enable_basic`, `basic`."""
    word = re.split(r"\.|::", member.strip())[-1].lower().replace("-", "_").removeprefix("ort_")
    return {"disable": "disable_all", "disabled": "disable_all"}.get(word, word.removeprefix("enable_"))


def _value(key: str, text: str) -> Value | None:
    """As `parse`, for an attribute or its key. The C API takes the level in one spelling only."""
    is_refused = key == ATTRIBUTES[LEVEL].key and f"ORT_{text.upper()}" not in _LEVELS
    return None if is_refused else parse(C_API_KEYS.get(key, key), text)


def session_attributes(options: Mapping[str, str]) -> dict[str, Value]:
    """The valid attributes among some session options. An attribute's own name outranks its key."""
    given = ((key, _value(key, options[key])) for key in (*C_API_KEYS, *ATTRIBUTES) if key in options)
    return {C_API_KEYS.get(key, key): value for key, value in given if value is not None}


def given_as(target: Target, name: str) -> str:
    """An attribute as the user set it: `KEY=VALUE`."""
    key = name if name in target.session_options else ATTRIBUTES[name].key
    return f"{key}={target.session_options[key]}"


def saved_format(target: Target) -> str | None:
    """`ONNX` or `ORT`, if the session is to save the model that it has optimised."""
    path = str(session_attributes(target.session_options).get(SAVE_TO, ""))
    chosen = target.session_options.get(_FORMAT_KEY)
    is_ort = chosen == "ORT" if chosen else path.lower().endswith(".ort")
    return None if not path else "ORT" if is_ort else "ONNX"


def review(target: Target) -> Iterator[Flaw]:
    for key, text in target.session_options.items():
        name = C_API_KEYS.get(key, key)
        if name in ATTRIBUTES and _value(key, text) is None:
            yield _invalid(key, name, text)
        elif key in C_API_KEYS:
            message = f"{key} is linted as the C API reads it; from Python it does nothing"
            remedy = f"in Python, set the attribute: {_assignment(name, text)}"
            yield Flaw("ignored-option", "advice", key, message, remedy, cause="c-api-only")
    if saved_format(target) == "ORT":
        message = (
            f"{given_as(target, SAVE_TO)} saves in ORT format, so nothing is compiled and every node runs on the CPU"
        )
        remedy = "save the model in a session of its own, and run it in one without the option"
        yield Flaw("disabled-backend", "all-cpu", SAVE_TO, message, remedy, cause="saves-optimised-model")


def _invalid(key: str, name: str, text: str) -> Flaw:
    attribute = ATTRIBUTES[name]
    accepted = "true or false" if attribute.kind is bool else "a whole number"
    if attribute.members:
        accepted = listing(attribute.members, last="or", most=len(attribute.members))
    elif attribute.allowed != Attribute(int).allowed:
        accepted += f" from {attribute.allowed[0]} to {attribute.allowed[-1]}"
    guess = did_you_mean(f"ORT_{text}", attribute.members) if not text.isdigit() else ""
    if key != name:
        message = f"{key}={text} is refused by the C API, and does nothing from Python"
        remedy = f"set the attribute {name} to {accepted}"
        return Flaw("ignored-option", "defeated", key, message, remedy, "source", "invalid-value")
    message = f"{name} cannot be '{text}', so no session is created{guess}"
    return Flaw("fatal-option", "fails", key, message, f"set it to {accepted}", cause="invalid-value")


def _assignment(name: str, text: str) -> str:
    """The Python statement that sets an attribute."""
    attribute, value = ATTRIBUTES[name], parse(name, text)
    member = next((member for member, number in attribute.members.items() if number == value), None)
    statement = f"options.{name} = " + (f"onnxruntime.{attribute.enum}.{member}" if member else repr(value))
    return statement + ("; options.enable_profiling = True" if name == "profile_file_prefix" and value else "")
