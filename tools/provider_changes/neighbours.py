"""What may stand around a pattern, and the ways in which its operands may be given."""

from typing import Any

import numpy as np

from tools.provider_changes.builder import Builder, Value

IMAGE = (1, 8, 6, 4)
GIVEN = ("scalar", "vector", "dequantised", "input")


def source(b: Builder, before: str = "", shape: tuple[int, ...] = IMAGE) -> Value:
    """A model input, or the result of the op `before` on one."""
    x = b.input(*shape)
    if before == "Conv":
        return b.q(b.conv(x))
    if before in ("Add", "Mul"):
        return b.layer(before, x, b.input(*shape))
    return b.layer(before, x) if before else x


def then(b: Builder, value: Value, after: str) -> Value:
    if after == "Conv":
        return b.q(b.conv(value))
    return b.layer(after, value) if after else value


def number(b: Builder, value: float, given: str = "scalar") -> Value:
    """One number as an operand, in one of the ways of `GIVEN`."""
    if given == "input":
        return b.q(b.feed(np.asarray(value, b.float)))
    if given == "dequantised":
        return b.weight(value, b.form if b.quantised else "uint8")
    return b.weight([value] if given == "vector" else value, b.form)


def binary(b: Builder, op_type: str, first: Any, second: Any, *, swapped: bool) -> Value:
    return b.layer(op_type, *((second, first) if swapped else (first, second)))


def shared(b: Builder, value: Value, reader: str) -> Value:
    """Gives the value a second reader: `output`, an op, or none."""
    if reader:
        b.output(value if reader == "output" else b.layer(reader, value))
    return value


def reencoded(b: Builder, value: Value, change: str) -> Value:
    """Quantises the value over its own range, or a `wider`, `narrower` or `symmetric` one."""
    factor = {"wider": 3.0, "narrower": 0.4}.get(change, 1.0)
    low, high = factor * float(value.data.min()), factor * float(value.data.max())
    return b.q(value, (low - (change == "wider"), high), symmetric=change == "symmetric")
