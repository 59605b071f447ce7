"""Reads the arguments of `qnnlint.lint()`. Each takes what is natural in Python, or is refused by name."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from numbers import Number, Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx

from qnnlint.config import values
from qnnlint.errors import UsageError
from qnnlint.rules.registry import registry
from qnnlint.runtime_check.settings import RuntimeSettings
from qnnlint.target import find_chip
from qnnlint.target.target import runtime_version, target_name
from qnnlint.wording import did_you_mean

T = TypeVar("T")


def read(name: str, value: object, parse: Callable[[Any], T]) -> T | None:
    """Parse one argument, putting its name before any complaint. None always means not given."""
    try:
        return None if value is None else parse(value)
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None


def _wrong(expected: str, value: object) -> UsageError:
    return UsageError(f"expected {expected}, not {type(value).__name__}")


def _is_collection(value: object) -> bool:
    single = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", None) == 0
    return isinstance(value, Iterable) and not single


def _text(value: object) -> str:
    if not isinstance(value, str | Number | np.generic | np.ndarray | os.PathLike) or _is_collection(value):
        raise _wrong("a string or a number", value)
    return str(value)


def _only(value: Any) -> str:
    """A value, or a list of one. A lint has one result, so it cannot take several."""
    items = list(value) if _is_collection(value) else [value]
    if len(items) != 1:
        raise UsageError(f"expected one, not {len(items)}; call lint() once for each")
    return _text(items[0])


def _pairs(value: object, parse: Callable[[str, Any], T]) -> dict[str, T]:
    if not isinstance(value, Mapping):
        raise _wrong("a dict", value)
    for key in value:
        if not isinstance(key, str):
            raise _wrong("strings as keys", key)
    return {key: parse(key, item) for key, item in value.items()}


def path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise _wrong("a path", value)
    if "\0" in (written := os.fsdecode(value)):
        raise UsageError("a path cannot hold a null character")
    return Path(written)


def paths(value: Any) -> tuple[Path, ...]:
    return tuple(map(path, value if _is_collection(value) else [value]))


def number(value: Any) -> float:
    if not isinstance(value, Real):
        raise _wrong("a number", value)
    return float(value)


def model(value: object) -> str | onnx.ModelProto:
    if isinstance(value, onnx.ModelProto):
        return value
    if not isinstance(value, str | os.PathLike):
        raise _wrong("a path or an onnx.ModelProto", value)
    return os.fsdecode(value)


def target(value: object) -> tuple[str]:
    return (target_name(_only(value)),)


def soc(value: object) -> tuple[str]:
    find_chip(name := _only(value))
    return (name,)


def release(value: Any) -> str:
    """`"2.7.0"`, `2.7` or `(2, 7, 0)`."""
    return runtime_version(".".join(map(_text, value)) if _is_collection(value) else _text(value))


def options(value: object) -> dict[str, str]:
    """Values become text as they do in ONNX Runtime's Python API, so `True` stays a mistake to report."""
    return _pairs(value, lambda _, item: str(item))


def dims(value: object) -> dict[str, int]:
    return _pairs(value, lambda name, size: values.dim_size(name, str(size)))


def shapes(value: object) -> dict[str, tuple[int, ...]]:
    return _pairs(value, lambda name, sizes: values.shape(name, _flattened(sizes)))


def consts(value: object) -> dict[str, str]:
    return _pairs(value, lambda name, numbers: values.constant(name, _flattened(numbers)))


def _flattened(value: Any) -> str:
    return ",".join(map(_flattened, value)) if _is_collection(value) else _text(value)


def names(value: Any) -> tuple[str, ...]:
    return tuple(map(_text, value if _is_collection(value) else [value]))


def rules(value: object) -> tuple[str, ...]:
    return values.rule_ids(_ids(value), registry().names)


def rules_or_causes(value: object) -> tuple[str, ...]:
    return values.rules_or_causes(_ids(value), registry().names)


def _ids(value: Any) -> list[str]:
    ids = list(value) if _is_collection(value) or isinstance(value, Mapping) else [value]
    for each in ids:
        if not isinstance(each, str):
            raise _wrong("rule ids", each)
    return ids


def ranges(value: object) -> dict[str, tuple[float, float]]:
    """One range for every input, or a dict of them by name."""
    return _pairs(value if isinstance(value, Mapping) else {"*": value}, _range)


def _range(_name: str, bounds: Any) -> tuple[float, float]:
    return values.value_range(":".join(map(str, bounds)) if _is_collection(bounds) else _text(bounds))


def byte_count(value: object) -> int:
    return values.byte_count(_text(value))


def milliseconds(value: object) -> float:
    return values.milliseconds(_text(value))


def growth(value: object) -> float:
    return values.growth(_text(value))


def switch(value: object) -> bool:
    return values.boolean(_text(value))


def runtime_settings(value: object) -> RuntimeSettings | None:
    """`True`, a `RuntimeSettings`, or a dict of its fields."""
    if isinstance(value, RuntimeSettings):
        return value
    if not isinstance(value, Mapping):
        if not isinstance(value, int | np.bool_):
            raise _wrong("True, False, a dict or a RuntimeSettings", value)
        return RuntimeSettings() if value else None
    known = [field.name for field in fields(RuntimeSettings)]
    for key in value:
        if key not in known:
            raise UsageError(f"unknown setting '{key}'{did_you_mean(str(key), known)}")
    return RuntimeSettings(**value) if value else None
