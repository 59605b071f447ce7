"""Powers, reciprocals and logarithms."""

import math

from qnnlint.model.graph import Graph, Node, Tensor
from qnnlint.model.values import numbers
from qnnlint.ops.ranges.propagate import Ranges
from qnnlint.ops.ranges.range import FP16_ROUNDS_TO_ZERO
from qnnlint.ops.readers import real_readers
from qnnlint.ops.traits import MOVES, WEIGHTED_SUMS
from qnnlint.qnn import defect
from qnnlint.qnn.defect import Answer, Match
from qnnlint.qnn.examples import Examples
from qnnlint.qnn.fusions.rms_norm import starts_rms_norm
from qnnlint.qnn.support.operands import first, real_number, result
from qnnlint.qnn.surroundings import Surroundings
from qnnlint.qnn.unit import Unit
from qnnlint.wording import figure

_MOST_STEPS = 24  # nodes looked through on the way to a value's source
_PASSES_ON = MOVES | {"Cast", "Concat", "Pad"}
_KEEPS_SILENCE = _PASSES_ON | WEIGHTED_SUMS | {"DFT", "Div", "LeakyRelu", "Mul", "Neg", "Sin", "STFT", "Tanh"}
_AVERAGES = ("GlobalAveragePool", "ReduceMean", "ReduceSum")
_LOG_OF_ZERO = math.log(2**-16)
_HARMLESS = 0.04  # relative error
_RAISE_THE_FLOOR = "before quantising, raise the epsilon or floor before it to $step, one step of its input"


def _source(graph: Graph, tensor: Tensor | None) -> Node | None:
    """The node that computes a tensor's elements, past any that only move them."""
    node = graph.producer(tensor)
    for _ in range(_MOST_STEPS):
        if node is None or node.op_type not in MOVES | {"Cast"}:
            break
        node = graph.producer(node.input(0))
    return node


def _makes_negative_zeros(source: Node, graph: Graph, ranges: Ranges) -> bool:
    """Whether it does so on ordinary inputs, as a mask does when it multiplies a negative value."""

    def holds_zeros(factor: Tensor) -> bool:
        maker = _source(graph, factor)
        if maker is not None and maker.op_type == "Relu":
            return True
        found = ranges.of(factor)
        return 0 in numbers(factor) if factor.constant else found.is_binary

    return source.op_type in ("Ceil", "Round") or (source.op_type == "Mul" and any(map(holds_zeros, source.reads())))


def _falls_silent(graph: Graph, tensor: Tensor | None) -> bool:
    """Whether the tensor is near zero wherever an input of the model is, since nothing adds a bias on the way."""
    filtered = False
    for _ in range(_MOST_STEPS):
        node = graph.producer(tensor)
        if node is None:
            return graph.is_input(tensor)
        if node.op_type in ("Add", "Sub"):  # their own zeros are positive, but those of a filter after them need not be
            if not filtered or any(each.constant for each in node.reads()):
                return False
        elif node.op_type not in _KEEPS_SILENCE or (node.op_type in WEIGHTED_SUMS and any(numbers(node.input(2)))):
            return False
        filtered |= node.op_type in WEIGHTED_SUMS
        tensor = next((each for each in node.reads() if not each.constant), None)
    return False


@defect.miscomputation(
    "Pow",
    severity="warning",
    message="HTP's Pow(x, $exponent) is $wrong where x is -0, or a negative value that fp16 rounds to it$reason",
    remedy="write it with Mul, as x * x",
    examples=Examples(
        "float[4,64] x",
        "kept = Greater(x, two); mask = Cast<to = 1>(kept); a = Mul(x, mask); y = {{Pow(a, two)|Mul(a, a)}}",
        "float two = {2}",
    ),
    rewrites=("scale-magnitude", "lower-pow"),
)
def pow_of_negative_zero(unit: Unit, around: Surroundings) -> Answer:
    """In float, with an even exponent. It is a warning after a mask or a rounding, and on a signal that can fall
    silent, as in a spectrum, unless the powers are only averaged. Elsewhere a -0 is rare, and it is a note.
    """
    node, graph = unit.own_node, around.model
    exponents = set(numbers(node.input(1))) if node is not None and around.in_fp16(unit) else set()
    if node is None or len(exponents) != 1 or (exponent := exponents.pop()) not in range(2, 16, 2):
        return None
    base, source = node.input(0), _source(graph, node.input(0))
    if around.ranges.of(base).low >= 0 or (source and source.is_qdq) or starts_rms_norm(around.graph, unit.node):
        return None
    readers = [reader.op_type for reader, _ in real_readers(graph, node.output())]
    averaged = bool(readers) and all(op_type in _AVERAGES for op_type in readers)
    reason = ""
    if source is not None and _makes_negative_zeros(source, graph, around.ranges):
        reason = f", as the {source.op_type} before it leaves many"
    elif not averaged and _falls_silent(graph, base):
        reason = ", as on quiet input"
    words = {"exponent": int(exponent), "wrong": (-4) ** int(exponent // 2), "reason": reason}
    return Match(words, "warning" if reason else "note")


@defect.miscomputation(
    "Pow",
    message="HTP does not broadcast the base of a quantised Pow",
    remedy="before quantising, write a constant base b as Exp(x * log(b)), or Expand the base",
    examples=Examples(
        "float[4,8] x",
        "b = QDQ<uint8, 0.01, 0>(base); a = QDQ<uint8, 0.02, 128>(x); p = Pow(b, a); y = QDQ<uint8, 0.03, 0>(p)",
        "float[{{1,8|4,8}}] base",
        input_range="0.5:2",
    ),
    rewrites=("run-in-float",),
)
def pow_broadcast_base(unit: Unit, _: Surroundings) -> bool:
    """Quantised, with a base that is smaller than the result."""
    return unit.is_qdq_group and math.prod(unit.input_dims()) < math.prod(unit.output_dims)


@defect.miscomputation(
    "Reciprocal",
    message="HTP divides $one by x in this quantised Reciprocal, since it rounds the 1 to the input's encoding",
    remedy="write it as Div(1, x) before quantising",
    examples=Examples("float[4,8] x", "y = Reciprocal(x)", quantised="uint16", input_range="0.3:{{0.6|1.2}}"),
    rewrites=("run-in-float",),
)
def reciprocal_rounded_numerator(unit: Unit, _: Surroundings) -> Answer:
    """Quantised, with an input encoding that cannot hold 1: its range ends below that, or its steps are too coarse."""
    encoding = first(unit).encoding
    if encoding is None:
        return None
    one = min(round(1 / encoding.scale) * encoding.scale, encoding.high)
    return abs(one - 1) > _HARMLESS and Match({"one": f"{one:.2g}"})


@defect.miscomputation(
    "Log",
    severity="warning",
    message="HTP's 16-bit Log of zero is -11.09, where the CPU gives $low, the bottom of the output's range",
    remedy=_RAISE_THE_FLOOR,
    examples=Examples(
        "float[4,64] x",
        "a = Relu(x); b = Add(a, floor); y = Log(b)",
        "float floor = { {{1e-9|1e-3}} }",
        quantised="uint16",
    ),
    rewrites=("look-up-zero",),
)
def log_of_quantised_zero(unit: Unit, _: Surroundings) -> Answer:
    """In 16 bits, when the output's range reaches below -12, and shows that the input holds values that round to 0."""
    before, after = first(unit).encoding, result(unit).encoding
    if before is None or after is None or after.bits != 16:
        return None
    reached = after.low < min(_LOG_OF_ZERO - 1, math.log(before.scale / 2))
    return reached and Match({"low": figure(after.low), "step": figure(before.scale)})


@defect.miscomputation(
    "Pow",
    "Reciprocal",
    "Div",
    severity="warning",
    message="HTP's quantised $op gives $wrong for zero, where the CPU gives $high, the top of the output's range",
    remedy=_RAISE_THE_FLOOR,
    examples=Examples(
        "float[4,64] x",
        "a = Relu(x); b = Add(a, floor); y = Pow(b, exponent)",
        "float floor = { {{1e-6|1e-1}} }, float exponent = {-0.5}",
        quantised="uint16",
    ),
    rewrites=("look-up-zero",),
    since="2.6.0",
)
def inverse_of_quantised_zero(unit: Unit, around: Surroundings) -> Answer:
    """A Pow with a negative exponent, a Reciprocal, or 1 over a Sqrt, when the output's range shows that the input
    holds values that round to 0, as a norm's variance does in silence.
    """
    inverted = unit.input(int(unit.op_type == "Div"))
    root = around.maker(unit, inverted)
    exponent = real_number(unit.input(1)) if unit.op_type == "Pow" else -1
    if root is not None and root.op_type == "Sqrt" and unit.op_type != "Pow":  # HTP makes one op of the two
        inverted, exponent = root.input(0), -0.5
    if unit.op_type == "Div" and (exponent == -1 or abs((real_number(unit.input(0)) or 0) - 1) > _HARMLESS):
        return None
    before, after = inverted.encoding if inverted else None, result(unit).encoding
    if before is None or after is None or exponent is None or not exponent < 0 < after.high:
        return None
    reached = math.log(after.high / (1 + _HARMLESS)) > exponent * math.log(before.scale / 2)
    wrong = 2 / before.scale if unit.op_type == "Reciprocal" and exponent == -1 else 0
    return reached and Match({"wrong": figure(wrong), "high": figure(after.high), "step": figure(before.scale)})


@defect.miscomputation(
    "Log",
    severity="warning",
    message="fp16 rounds a probability under 3e-8 to zero, and HTP's Log of zero is -7.6",
    remedy="write the Softmax and the Log as one LogSoftmax",
    examples=Examples("float[4,64] x", "{{p = Softmax(x); y = Log(p)|y = LogSoftmax(x)}}", input_range="-20:4"),
    rewrites=("merge-log-softmax",),
)
def log_of_softmax(unit: Unit, around: Surroundings) -> Answer:
    """In float, straight after a Softmax. It is a warning when the logits probably lie over 17 apart, else a note."""
    node = unit.own_node
    softmax = around.model.producer(node.input(0)) if node is not None and around.in_fp16(unit) else None
    if softmax is None or softmax.op_type != "Softmax":
        return None
    logits = around.ranges.of(softmax.input(0)).likely
    probable = logits is not None and logits.most - logits.least > -math.log(FP16_ROUNDS_TO_ZERO) * logits.doubt
    return Match(severity="warning" if probable else "note")
