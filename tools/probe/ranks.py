"""Puts many independent probes to the compiler in one model, and halves the model when it fails."""

import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from importlib.util import find_spec
from typing import NamedTuple

import onnx

from qnnlint.qnn.support.table import ACCEPTED, CRASHES, FAILS, RANKS, REFUSED, TOP_RANK, UNPROBED, Row, support_table
from qnnlint.target import MEASURED_RUNTIME
from qnnlint.target.target import release_of
from tools import oracle
from tools.differential.builder import Builder, InvalidModelError
from tools.probe.rank_forms import OPSET, RANK_FORMS, Probe

# Dumping the graph has the same validator judge each node, and skips the compilation. Older releases may ask another.
_DUMP = {"dump_qnn_ir_dlc": "1", "dump_qnn_ir_dlc_dir": "."}
VALIDATE_ONLY = _DUMP if find_spec("onnxruntime_qnn") and release_of(version("onnxruntime-qnn")) >= (2, 7) else {}
KEEP_NODES = {
    "session.disable_aot_function_inlining": "1",
    "optimization.disable_specified_optimizers": "EliminateIdentity;CastElimination;ConstantFolding;TransposeOptimizer",
}
_VALIDATION = re.compile(r"Validation (PASSED|FAILED) for .*\n((?:\tOperator type: .*\n)+)")
_NODE_NAME = re.compile(r"Node name: (\S+)")


class Point(NamedTuple):
    form: str
    element: str
    rank: int


class Bench(NamedTuple):
    """A backend, a chip and the provider's options."""

    soc: int
    options: Mapping[str, str]
    backend: str = "htp"

    def ask(self, model: onnx.ModelProto, extra: Mapping[str, str], log_level: int = 3) -> oracle.Verdict:
        return oracle.ask(
            model,
            soc=self.soc,
            backend=self.backend,
            ep_options={"offload_graph_io_quantization": "0", **self.options, **extra},
            session_options=KEEP_NODES,
            log_level=log_level,
            lists_nodes=False,
        )


def _build(points: Sequence[Point]) -> tuple[onnx.ModelProto, dict[Point, str]]:
    """The model, and the name of the op of each point that ONNX allows."""
    builder = Builder(min((RANK_FORMS[point.form].opset for point in points), default=OPSET))
    names = {}
    for point in points:
        form = RANK_FORMS[point.form]
        probe = Probe(builder, form.op_type, point.element, point.rank)
        start = len(builder.nodes)
        try:
            form.build(probe)
        except InvalidModelError:
            del builder.nodes[start:]
        else:
            names[point] = probe.node_name
    return builder.model(), names


def _halves(points: Sequence[Point]) -> tuple[Sequence[Point], Sequence[Point]]:
    return points[: len(points) // 2], points[len(points) // 2 :]


def validate(points: Sequence[Point], bench: Bench) -> dict[Point, str]:
    """Which points the provider claims. A quantised op that forms no QDQ group counts as not probed."""
    model, names = _build(points)
    if not names:
        return {}
    first_verdicts: dict[str, tuple[bool, int]] = {}
    for result, members in _VALIDATION.findall(bench.ask(model, VALIDATE_ONLY, log_level=0).log):
        nodes = _NODE_NAME.findall(members)
        for node in nodes:
            first_verdicts.setdefault(node, (result == "PASSED", len(nodes)))
    outcomes = {}
    for point, name in names.items():
        if name in first_verdicts:
            passed, size = first_verdicts[name]
            ungrouped = point.element.startswith("q") and size == 1
            outcomes[point] = UNPROBED if ungrouped else ACCEPTED if passed else REFUSED
    if len(outcomes) == len(names):
        return outcomes
    if len(names) == 1:
        return dict.fromkeys(names, CRASHES)
    first, second = _halves([point for point in names if point not in outcomes])
    return outcomes | validate(first, bench) | validate(second, bench)


def compile_all(points: Sequence[Point], bench: Bench) -> dict[Point, str]:
    """What comes of compiling points that the provider claims."""
    if not points:
        return {}
    verdict = bench.ask(_build(points)[0], {})
    if verdict.session == "ok" or len(points) == 1:
        return dict.fromkeys(points, {"ok": ACCEPTED, "fails": FAILS}.get(verdict.session, CRASHES))
    first, second = _halves(points)
    return compile_all(first, bench) | compile_all(second, bench)


def compile_again(points: Sequence[Point], bench: Bench, earlier: Mapping[Point, str]) -> dict[Point, str]:
    """Like `compile_all`, sparing most of the halving by what another bench showed.

    Of the points that failed there, the first is tried alone. If it fails alike, the rest are taken to do so too.
    """
    suspects = {point: earlier[point] for point in points if earlier.get(point) in (FAILS, CRASHES)}
    witness = list(suspects)[:1]
    if not compile_all(witness, bench).items() <= suspects.items():
        suspects = compile_all(list(suspects), bench)
    others = [point for point in points if point not in suspects]
    if earlier:
        return suspects | compile_all(others, bench)
    # Most failures are at the top ranks, so halving finds them sooner there.
    low = [point for point in others if point.rank < TOP_RANK - 1]
    return compile_all(low, bench) | compile_all([point for point in others if point not in low], bench)


class RankProbe:
    """The GPU cannot compile here, so its marks are only the provider's claims."""

    def __init__(self, form: str) -> None:
        ranks = range(TOP_RANK + 1)
        self._points = {each: [Point(form, each, rank) for rank in ranks] for each in RANK_FORMS[form].elements}
        newest = support_table(MEASURED_RUNTIME)  # its failures are the likeliest, which spares most of the halving
        marks = ((ranks, newest.ranks(form, each, "v73")) for each, ranks in self._points.items())
        self._likely = {point: mark for ranks, known in marks for point, mark in zip(ranks, known, strict=True)}

    def rows(self, bench: Bench) -> dict[str, Row]:
        points = [point for ranks in self._points.values() for point in ranks]
        outcomes = validate(points, bench)
        if bench.backend == "htp":
            claimed = [point for point in points if outcomes.get(point) == ACCEPTED]
            outcomes |= compile_again(claimed, bench, self._likely)
            # A failure that the newest release lacks is likely on the next class too.
            fresh = (point for point in claimed if self._likely[point] == REFUSED and outcomes[point] != ACCEPTED)
            self._likely.update({point: outcomes[point] for point in fresh})
        marks = {each: "".join(outcomes.get(p, UNPROBED) for p in ranks) for each, ranks in self._points.items()}
        return {each: {RANKS: found} for each, found in marks.items() if found.strip(REFUSED + UNPROBED)}
