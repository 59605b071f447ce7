"""Measures which forms of each operand the ops in `operand_forms` take.

For each form of the input, one further operand at a time goes through all its forms, while those before it keep the
first form that worked. Many such ops share one model.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import onnx

from qnnlint.ops.quantisation import BLOCKED, PER_CHANNEL, PER_TENSOR
from qnnlint.qnn.profile import SM8350
from qnnlint.qnn.support.operand_kinds import ASYMMETRIC, FROM_ZERO, OUTPUT, SYMMETRIC, OperandKind, middle
from qnnlint.qnn.support.table import ACCEPTED, CRASHES, FAILS, REFUSED, Row
from qnnlint.target.chips import CHIPS
from tools import oracle
from tools.differential.builder import Builder, Encoding, InvalidModelError, Value
from tools.probe.operand_forms import OPERAND_FORMS, Fixed, Kernel, Role
from tools.probe.rank_forms import PLAIN
from tools.probe.ranks import VALIDATE_ONLY, Bench

_ACTIVATIONS = ("uint8", "int8", "uint16", "int16")
_STORED = (*_ACTIVATIONS, "uint4", "int4")
_BLOCK_SIZE = 16
_PIECES = 5  # into which a model that fails to compile is cut
_VERDICT = re.compile(r"Validation (PASSED|FAILED) for (\d+) nodes.*\n((?:\tOperator type.*\n)+)")
_NODE_NAME = re.compile(r"Node name: ([A-Za-z]+_\d+)")
_OPTIONS = {"offload_graph_io_quantization": "0"}
# The runtime would quantise a float weight or bias before the provider saw it.
_KEEP_NODES = {"optimization.disable_specified_optimizers": "WeightBiasQuantization"}

Signature = tuple[OperandKind | None, ...]  # by role, the output last; None leaves the operand out
Results = dict[OperandKind, dict[str, dict[OperandKind, str]]]  # by the input's form, the role and its form


def _quantised(dtypes: Sequence[str], constant: bool, granularity: str = PER_TENSOR) -> list[OperandKind]:
    return [
        OperandKind(dtype, constant, granularity, zero_point)
        for zero_point in (SYMMETRIC, ASYMMETRIC, FROM_ZERO)
        for dtype in dtypes
        if zero_point != FROM_ZERO or (middle(dtype) and granularity == PER_CHANNEL)
    ]


def _input_forms(kernel: Kernel) -> list[OperandKind]:
    quantised = [OperandKind(dtype, False, PER_TENSOR, SYMMETRIC) for dtype in _ACTIVATIONS if kernel.quantises]
    return [*map(OperandKind, PLAIN), *quantised]


def _role_forms(role: Role, data: OperandKind) -> list[OperandKind]:
    """The likeliest form comes first."""
    if not data.granularity:
        return [OperandKind(data.dtype, True), OperandKind(data.dtype)]
    if role.name == "bias":
        exact = OperandKind("int32", True, PER_CHANNEL, SYMMETRIC)
        forms = [*_quantised(["int32"], True), exact, OperandKind("int32", False, PER_TENSOR, SYMMETRIC)]
        if role.narrow:
            narrow = [form for form in _role_forms(role._replace(name=""), data) if form.constant]
            forms = sorted(forms + narrow, key=lambda form: not form.dtype == data.dtype == "int8")
        return [*forms, OperandKind("float32", True), OperandKind("float32")]
    stored = _STORED if role.axis is not None else [data.dtype]
    forms = _quantised(stored, True) + _quantised([dtype for dtype in stored if dtype in _ACTIVATIONS], False)
    if role.axis is not None:
        forms += _quantised(stored, True, PER_CHANNEL)
    if role.blocked_axis is not None:
        forms += _quantised([dtype for dtype in stored if "16" not in dtype], True, BLOCKED)
    return forms


def _output_forms(kernel: Kernel, data: OperandKind) -> list[OperandKind]:
    return [data, OperandKind("float32")] if data.granularity and kernel.float_output else [data]


def _encoding(form: OperandKind, role: Role | None = None) -> Encoding:
    zero_point = {SYMMETRIC: middle(form.dtype), ASYMMETRIC: middle(form.dtype) + 1, FROM_ZERO: 0}[form.zero_point]
    encoding = Encoding(form.dtype, 1 / 4096 if form.dtype == "int32" else 1 / 64, zero_point)
    if role is None or form.granularity == PER_TENSOR:
        return encoding
    if form.granularity == BLOCKED:
        return encoding._replace(axis=role.blocked_axis, block_size=_BLOCK_SIZE)
    return encoding._replace(axis=role.axis)


def _operand(builder: Builder, role: Role, form: OperandKind | None) -> Value | None:
    if form is None:
        return None
    if form.constant:
        value = builder.constant(builder.random(form.dtype, role.shape), form.dtype)
    else:
        value = builder.input(form.dtype, role.shape)
    return builder.dequantise(value, _encoding(form, role)) if form.granularity else value


def _add(builder: Builder, kernel: Kernel, signature: Signature) -> str:
    """Add the op, and return its name."""
    data, output, forms = signature[0], signature[-1], iter(signature)
    real = "float32" if data.granularity else data.dtype
    inputs = [
        builder.constant(spec.values, spec.dtype or real)
        if isinstance(spec, Fixed)
        else spec and _operand(builder, spec, next(forms))
        for spec in kernel.operands
    ]
    outputs = 1 if kernel.result is None else [(kernel.result_type or real, kernel.result)]
    result = builder.node(kernel.op_type, inputs, outputs=outputs, **kernel.attributes)
    name = builder.nodes[-1].name
    builder.output(builder.quantise(result, _encoding(output)) if output.granularity else result)
    return name


class _Prober(NamedTuple):
    kernel: Kernel
    bench: Bench
    compiled: dict[Signature, str]  # shared by the classes of chip that compile alike

    def _ask(self, signatures: Sequence[Signature], *, compiles: bool) -> tuple[oracle.Verdict, list[str]]:
        builder = Builder(self.kernel.opset)
        names = [_add(builder, self.kernel, signature) for signature in signatures]
        options = {**_OPTIONS, **self.bench.options, **({} if compiles else VALIDATE_ONLY)}
        settings = {"ep_options": options, "session_options": _KEEP_NODES, "log_level": 2 if compiles else 0}
        return oracle.ask(builder.model(), soc=self.bench.soc, lists_nodes=False, **settings), names

    def validate(self, signatures: Sequence[Signature]) -> dict[Signature, str]:
        """The last verdict in the log, which outlives a fatal refusal. Forms that make no QDQ group get none."""
        verdict, names = self._ask(signatures, compiles=False)
        found = {
            name: (word, int(members))
            for word, members, lines in _VERDICT.findall(verdict.log)
            for name in _NODE_NAME.findall(lines)
        }
        if verdict.session not in ("ok", "fails") or not found:
            if len(signatures) == 1:
                return {} if verdict.session == "fails" else {signatures[0]: CRASHES}
            return self.validate(signatures[::2]) | self.validate(signatures[1::2])
        return {
            signature: ACCEPTED if found[name][0] == "PASSED" else REFUSED
            for signature, name in zip(signatures, names, strict=True)
            if name in found and (found[name][1] > 1 or not signature[0].granularity)
        }

    def compile(self, signatures: Sequence[Signature]) -> dict[Signature, str]:
        session = self._ask(signatures, compiles=True)[0].session if signatures else "ok"
        if session == "ok" or len(signatures) == 1:
            return dict.fromkeys(signatures, {"ok": ACCEPTED, "fails": FAILS}.get(session, CRASHES))
        size = -(-len(signatures) // _PIECES)
        pieces = (self.compile(signatures[start : start + size]) for start in range(0, len(signatures), size))
        return {signature: mark for piece in pieces for signature, mark in piece.items()}

    def judge(self, signatures: Sequence[Signature]) -> dict[Signature, str]:
        marks = self.validate(signatures) if signatures else {}
        claimed = [signature for signature, mark in marks.items() if mark == ACCEPTED]
        self.compiled.update(self.compile([signature for signature in claimed if signature not in self.compiled]))
        return marks | {signature: self.compiled[signature] for signature in claimed}


def _valid_inputs(kernel: Kernel, roles: Sequence[Role]) -> Iterator[Signature]:
    """The likeliest signature for each form of input that ONNX allows."""
    for data in _input_forms(kernel):
        signature = (data, *(None if role.optional else _role_forms(role, data)[0] for role in roles), data)
        builder = Builder(kernel.opset)
        try:
            _add(builder, kernel, signature)
            onnx.checker.check_model(builder.model(), full_check=True)
        except (InvalidModelError, onnx.shape_inference.InferenceError):
            continue
        if data.granularity or kernel.result is None or data.dtype in ("float32", "float16", "float64"):
            yield signature


def _measure(prober: _Prober) -> Results:
    kernel = prober.kernel
    roles = [spec for spec in kernel.operands[1:] if isinstance(spec, Role)]
    working = list(_valid_inputs(kernel, roles))
    results: Results = {}
    for position, role in enumerate([*roles, None] if kernel.float_output or not roles else roles, 1):
        trials = [
            (*base[:position], form, *base[position + 1 :])
            for base in working
            for form in (_role_forms(role, base[0]) if role else _output_forms(kernel, base[0]))
        ]
        marks = prober.judge(trials)
        first: dict[OperandKind, Signature] = {}
        for signature in trials:
            data, mark = signature[0], marks.get(signature, REFUSED)
            if mark != REFUSED:
                results.setdefault(data, {}).setdefault(role.name if role else OUTPUT, {})[signature[position]] = mark
            if mark == ACCEPTED:
                first.setdefault(data, signature)
        working = list(first.values())
    return results


def _row(roles: Mapping[str, Mapping[OperandKind, str]]) -> Row:
    row: dict[str, dict[str, str]] = {}
    for role, marks in roles.items():
        for kind, mark in marks.items():
            layouts = row.setdefault(role, {})
            word = kind.dtype if mark == ACCEPTED else f"{kind.dtype}:{mark}"
            layouts[kind.layout] = f"{layouts.get(kind.layout, '')} {word}".lstrip()
    return row


class OperandProbe:
    """Validates for every class of chip, and compiles once for each generation of the compiler's kernels."""

    def __init__(self, form: str) -> None:
        self._kernel = OPERAND_FORMS[form]
        self._compiled: dict[object, dict[Signature, str]] = {}

    def rows(self, bench: Bench) -> dict[str, Row]:
        if bench.backend != "htp":
            return {}
        chip, kernel = CHIPS[bench.soc], self._kernel
        generation = (min(chip.arch, 73), chip.has_float or kernel.quantises, bool(bench.options), SM8350.include(chip))
        results = _measure(_Prober(kernel, bench, self._compiled.setdefault(generation, {})))
        return {data.element: _row(roles) for data, roles in results.items()}
