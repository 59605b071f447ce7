"""Reads the small initializers that decide whether nodes belong together."""

from qnnlint.model.graph import Tensor


def is_initializer(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.stored and not tensor.overridable


def first_element(tensor: Tensor | None) -> float | None:
    """What the provider reads when it expects a scalar. It also trusts the default of an overridable initializer."""
    if tensor is None or not tensor.stored or tensor.source is None or tensor.dtype == "string":
        return None
    values = tensor.source.load() if tensor.size == 1 else tensor.value()
    return None if values is None or not values.size else float(values.flat[0].real)


def scalar(tensor: Tensor | None) -> float | None:
    """The value of an initializer that has one element."""
    return first_element(tensor) if tensor is not None and is_initializer(tensor) and tensor.size == 1 else None
