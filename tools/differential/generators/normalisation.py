"""Normalisations."""

from tools.differential.builder import Value
from tools.differential.case import Case, generates
from tools.differential.weighted_ops import bias


def _shape(case: Case, least: int) -> list[int]:
    if case.chance(0.12):
        return case.pick([1, 128, 384], [2, 77, 768], [1, 64, 28, 28], [4, 4096], [1, 32, 1000], [1, 3, 100, 100])
    return case.shape(least, empty=0.01)


def _gain(case: Case, dtype: str, shape: list[int]) -> Value:
    if case.chance(0.15):
        return case.activation(dtype, shape)
    return case.weight(dtype, shape, 0 if shape and case.chance(0.5) else None)


def _epsilon(case: Case) -> float | None:
    return case.maybe(1e-5, 1e-5, 1e-3, 1e-6, 1e-12, 0.0)


def _normalised_axes(case: Case, shape: list[int]) -> tuple[int | None, list[int], list[int]]:
    """The axis, and shapes for the gain and the bias."""
    axis = case.axis(len(shape)) if case.chance(0.2) else case.maybe(-1, len(shape) - 1)
    tail = shape[-1 if axis is None else axis :]
    return axis, *(case.broadcastable(shape) if case.chance(0.15) else tail for _ in range(2))


@generates("LayerNormalization", weight=4)
def layer_norm(case: Case) -> None:
    shape, dtype = _shape(case, 1), case.dtype()
    axis, gain, shift = _normalised_axes(case, shape)
    inputs = [case.activation(dtype, shape), _gain(case, dtype, gain), case.maybe(bias(case, dtype, shift))]
    outputs = case.weighted({1: 20, 2: 1, 3: 1})
    case.finish(inputs, outputs=outputs, axis=axis, epsilon=_epsilon(case), stash_type=case.maybe(1))


@generates("RMSNormalization", weight=2)
@generates("SimplifiedLayerNormalization")
def rms_norm(case: Case) -> None:
    if case.op_type == "RMSNormalization":
        case.import_opset(23)
    shape, dtype = _shape(case, 1), case.dtype(among=["float32", "float16", "float64"])
    axis, gain, _ = _normalised_axes(case, shape)
    inputs = [case.activation(dtype, shape), _gain(case, dtype, gain)]
    case.finish(inputs, outputs=[(dtype, shape)], axis=axis, epsilon=_epsilon(case))


@generates("InstanceNormalization", weight=2)
def instance_norm(case: Case) -> None:
    shape, dtype = _shape(case, 2), case.dtype()
    inputs = [case.activation(dtype, shape), _gain(case, dtype, shape[1:2]), bias(case, dtype, shape[1:2])]
    case.finish(inputs, epsilon=_epsilon(case))


@generates("GroupNormalization", weight=2)
def group_norm(case: Case) -> None:
    shape, dtype = _shape(case, 2), case.dtype()
    groups = case.pick(*(count for count in (1, 2, 3, 4, 8, 32) if shape[1] % count == 0))
    size = [shape[1] if case.opset >= 21 else groups]
    inputs = [case.activation(dtype, shape), _gain(case, dtype, size), bias(case, dtype, size)]
    case.finish(inputs, outputs=[(dtype, shape)], num_groups=groups, epsilon=_epsilon(case))


@generates("BatchNormalization", weight=3)
def batch_norm(case: Case) -> None:
    shape, dtype = _shape(case, 2), case.dtype()
    size, quantised_statistics = shape[1:2], case.chance(0.25)
    statistics = [
        case.weight(dtype, size) if quantised_statistics else case.parameter(case.random(dtype, size), dtype, 0.04)
        for _ in range(2)
    ]
    inputs = [case.activation(dtype, shape), _gain(case, dtype, size), bias(case, dtype, size), *statistics]
    training = {"training_mode": 1, "outputs": 3} if case.opset >= 14 and case.chance(0.04) else {}
    case.finish(inputs, epsilon=_epsilon(case), momentum=case.maybe(0.9), **training)


@generates("LpNormalization")
def lp_norm(case: Case) -> None:
    shape = _shape(case, 1)
    case.finish([case.activation(case.dtype(), shape)], axis=case.maybe(case.axis(len(shape))), p=case.maybe(1, 2, 2))


@generates("LRN")
def local_response_norm(case: Case) -> None:
    attributes = {"alpha": case.maybe(1e-4, 0.5, 0.0), "beta": case.maybe(0.75, 0.5, 1.0), "bias": case.maybe(1.0, 2.0)}
    shape = case.shape(4, 4) if case.chance(0.5) else _shape(case, 2)
    case.finish([case.activation(case.dtype(), shape)], size=case.pick(1, 2, 3, 3, 5, 5, 11), **attributes)
