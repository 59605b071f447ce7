"""Names a unit as the table of reported GPU results does. The tool that distils the table uses the same names.

A form is an op type, qualified by whatever else than type and rank was seen to change the outcome.
"""

from collections.abc import Callable
from typing import NamedTuple

from qnnlint.model.values import axis_of, int_attribute, listed
from qnnlint.ops.window import Window
from qnnlint.qnn.support.operands import first, present, result, values
from qnnlint.qnn.unit import Operand, Unit

_RESHAPES = ("Flatten", "Squeeze", "Unsqueeze")
_NARROWED = {"int64": "int32", "float64": "float32"}
_COMPUTED_ALIKE = {"int64": "int32", "float16": "float32"}
_USUAL_RANK = 4
_SINGLE_AXIS_SOFTMAX = 13


class Form(NamedTuple):
    name: str
    element: str
    rank: int
    remedy: str = ""  # what leads to the op's plain form


class _Variant(NamedTuple):
    op_types: str
    words: str
    remedy: str
    applies: Callable[[Unit], object]


def _off_last_axis(unit: Unit) -> bool:
    return axis_of(unit.node, -1) != first(unit).rank - 1


def _off_last_axis_as_computed(unit: Unit) -> bool:
    """Before opset 13 a softmax merges all the axes from its own onwards, and so works along the last."""
    return (unit.op_type == "TopK" or unit.node.opset >= _SINGLE_AXIS_SOFTMAX) and _off_last_axis(unit)


def _on_first_axis(unit: Unit, default: int = 0) -> bool:
    return axis_of(unit.node, default) == 0 and first(unit).dims[:1] > (1,)


def _reduces_batch_and_more(unit: Unit) -> bool:
    data = first(unit)
    if data.rank != _USUAL_RANK:
        return False
    axes = {axis % data.rank for axis in listed(unit.node, "axes", 1) or range(data.rank)}
    return 0 in axes and len(axes) > 1


def _pads_batch(unit: Unit) -> bool:
    pads = listed(unit.node, "pads", 1) or []
    return first(unit).rank == _USUAL_RANK and len(pads) == 2 * _USUAL_RANK and any(pads[::_USUAL_RANK])


def _indices(unit: Unit) -> tuple[int, ...]:
    indices = unit.input(1)
    return indices.dims if indices else ()


def _scatters_at_one_index(unit: Unit) -> bool:
    """The driver takes the index's only axis for a batch, which passes if the updates happen to start with its size."""
    updates = unit.input(2)
    return len(_indices(unit)) == 1 and updates is not None and (updates.dims or (1,))[:1] != _indices(unit)


def _mixes_kinds(unit: Unit) -> bool:
    return len({_COMPUTED_ALIKE.get(operand.dtype, operand.dtype) for operand in present(unit)}) > 1


def _has_computed_parameters(unit: Unit) -> bool:
    return not all(operand.constant for operand in present(unit)[1:])


_REDUCTIONS = "ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum"
_LAST_AXIS = "move that axis to the end with a Transpose, or merge the axes around it with a Reshape"
_FIRST_AXIS = "put an axis of size 1 in front, merging others with a Reshape to stay within rank 4"
_AS_GATHER = "flatten the indexed axes, and use Gather with computed offsets"
_AS_INT32 = "declare that input or output of the model as int32"
_OP_REMEDIES = {"GatherElements": _AS_GATHER}
_VARIANTS = (
    _Variant("ArgMax ArgMin Concat Split", "along the first axis", _FIRST_AXIS, _on_first_axis),
    _Variant("LpNormalization", "along the first axis", _FIRST_AXIS, lambda unit: _on_first_axis(unit, -1)),
    _Variant("LayerNormalization", "over several axes", "merge those axes with a Reshape", _off_last_axis),
    _Variant("LogSoftmax Softmax TopK", "off the last axis", _LAST_AXIS, _off_last_axis_as_computed),
    _Variant("TopK", "of the smallest", "negate the input", lambda unit: not int_attribute(unit.node, "largest", 1)),
    _Variant(_REDUCTIONS, "over the first axis and others", "reduce one axis at a time", _reduces_batch_and_more),
    _Variant(
        "InstanceNormalization LayerNormalization",
        "with a computed scale or bias",
        "store the scale and the bias as initializers",
        _has_computed_parameters,
    ),
    _Variant(
        "ConvTranspose",
        "with dilations",
        "fill the kernel with zeros instead",
        lambda unit: Window.of(unit.node).dilated,
    ),
    _Variant(
        "Gather",
        "with indices of rank 4 or more",
        "flatten the indices, and reshape the result",
        lambda unit: len(_indices(unit)) >= _USUAL_RANK,
    ),
    _Variant("GatherND", "with a batch of indices", _AS_GATHER, lambda unit: len(_indices(unit)) > 1),
    _Variant("GatherND", "of single elements", _AS_GATHER, lambda unit: _indices(unit)[-1:] == (first(unit).rank,)),
    _Variant(
        "ScatterND",
        "that indexes 5 or more axes",
        "merge the indexed axes with a Reshape, and compute the offsets",
        lambda unit: _indices(unit)[-1:] > (_USUAL_RANK,),
    ),
    _Variant("ScatterND", "at one index", "give the indices a first axis of 1", _scatters_at_one_index),
    _Variant(
        "Gemm",
        "with a bias that is no vector",
        "add the bias with an Add of its own",
        lambda unit: any(bias.rank != 1 for bias in present(unit)[2:]),
    ),
    _Variant("Pad", "in edge mode", "use Gather with constant indices", lambda unit: unit.attribute("mode") == "edge"),
    _Variant("Pad", "in reflect mode", "use Gather with constant indices", lambda u: u.attribute("mode") == "reflect"),
    _Variant("Pad", "of the first axis", "join a constant to it with Concat", _pads_batch),
    _Variant(
        "PRelu",
        "with a slope of higher rank than its input",
        "Expand the input first",
        lambda unit: any(slope.rank > first(unit).rank for slope in present(unit)[1:]),
    ),
    _Variant(
        "PRelu",
        "that broadcasts above rank 4",
        "merge the axes that broadcast alike with a Reshape",
        lambda unit: result(unit).rank > _USUAL_RANK and len({each.rank for each in present(unit)}) > 1,
    ),
    _Variant("Pow", "with an exponent of another type", "give the exponent the type of the base", _mixes_kinds),
    _Variant(
        "AveragePool MaxPool",
        "with one padded axis",
        "add an axis of size 1, and pool in 2-D",
        lambda unit: first(unit).rank < _USUAL_RANK and Window.of(unit.node).padded,
    ),
    _Variant(
        "Expand",
        "that broadcasts above rank 4",
        "merge the axes that broadcast alike with a Reshape",
        lambda unit: result(unit).rank > _USUAL_RANK and list(first(unit).dims) != values(unit.input(1)),
    ),
    _Variant("Gather", "from a constant", _AS_INT32, lambda unit: _element(unit) == "int64" and first(unit).constant),
    _Variant("Gather", "at a scalar index", _AS_INT32, lambda unit: _element(unit) == "int64" and not _indices(unit)),
)
_BY_OP = {
    op_type: [variant for variant in _VARIANTS if op_type in variant.op_types.split()]
    for op_type in " ".join(variant.op_types for variant in _VARIANTS).split()
}


def form_of(unit: Unit) -> Form:
    rank = max(_data(unit).rank, result(unit).rank)
    if unit.op_type in ("Cast", "CastLike"):
        source, output = first(unit), result(unit)
        return Form(f"Cast to {_as_computed(output, (output,))}", _as_computed(source, (source,)), rank)
    variants = _variants(unit)
    name = " ".join(["Reshape" if unit.op_type in _RESHAPES else unit.op_type, *(each.words for each in variants)])
    return Form(name, _element(unit), rank, variants[0].remedy if variants else _OP_REMEDIES.get(name, ""))


def simpler_forms(unit: Unit, form: Form) -> list[Form]:
    """For a unit that is of several variants at once: the form that each of them would have alone."""
    variants = _variants(unit)
    return [form._replace(name=f"{unit.op_type} {each.words}", remedy=each.remedy) for each in variants if variants[1:]]


def _variants(unit: Unit) -> list[_Variant]:
    return [variant for variant in _BY_OP.get(unit.op_type, ()) if variant.applies(unit)]


def _data(unit: Unit) -> Operand:
    return (unit.input(1) if unit.op_type == "Where" else None) or first(unit)


def _element(unit: Unit) -> str:
    data = _data(unit)
    return _as_computed(data, (data, *unit.outputs) if "Gather" in unit.op_type else unit.inputs + unit.outputs)


def _as_computed(operand: Operand, others: tuple[Operand | None, ...]) -> str:
    """The provider narrows 64-bit tensors to 32 bits, except for the model's own inputs and outputs."""
    at_edge = any(other and other.at_edge and other.dtype == operand.dtype for other in others)
    return operand.dtype if at_edge else _NARROWED.get(operand.dtype, operand.dtype)
