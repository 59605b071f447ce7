"""Puts models to both the predictor and the compiler, and tallies where they differ."""

import hashlib
import pickle
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import onnx

from qnnlint.model.load import load_graph
from qnnlint.placement.placement import Placement
from qnnlint.placement.predict import place
from qnnlint.qnn.grouping.selectors import first_element
from qnnlint.target import make_target
from tools import oracle

_TIMEOUT_SECONDS = 60
_FILE_TIMEOUT_SECONDS = 1800


class Sample(NamedTuple):
    name: str  # unique, and fit for a file name
    group: str  # disagreements are listed by this
    model: onnx.ModelProto | Path
    soc: int = 60
    ep_options: Mapping[str, str] = MappingProxyType({})
    session_options: Mapping[str, str] = MappingProxyType({})


# Gives (predicted, real), or None where the measure does not apply.
Measure = Callable[[Placement, oracle.Verdict], tuple[object, object] | None]


class Comparison(NamedTuple):
    sample: Sample
    real_outcome: str
    answers: dict[str, tuple[object, object]]  # by measure
    explanation: str

    @property
    def differences(self) -> dict[str, tuple[object, object]]:
        return {name: pair for name, pair in self.answers.items() if pair[0] != pair[1]}


def outcome(placement: Placement, verdict: oracle.Verdict) -> tuple[str, str]:
    """`npu`, `cpu` (something other than Q and DQ runs there) or `fails`. `unknown` never agrees."""
    if placement.session != "ok":
        return placement.session, verdict.outcome
    falls_back = placement.helped_by_cpu or any(not node.is_qdq for node in placement.cpu_nodes)
    return "cpu" if falls_back else "npu", verdict.outcome


def cpu_op_types(placement: Placement, verdict: oracle.Verdict) -> tuple[list[str], list[str]] | None:
    """Whether Q, DQ and anything else run on the CPU, which the outcome does not tell apart."""
    if verdict.session != "ok":
        return None

    def kinds(op_types: Iterable[str]) -> list[str]:
        return sorted({op_type if op_type in oracle.QDQ else "other" for op_type in op_types})

    refused = [unit for unit, refusal in placement.refusals.items() if refusal.effect == "cpu"]
    return kinds(node.op_type for unit in refused for node in unit.nodes), kinds(op for _, op in verdict.cpu)


def ask(sample: Sample, cache: Path | None = None) -> oracle.Verdict:
    """The compiler's verdict, kept in the `cache` folder if there is one."""
    on_disk = isinstance(sample.model, Path)
    timeout = _FILE_TIMEOUT_SECONDS if on_disk else _TIMEOUT_SECONDS
    question = partial(
        oracle.ask,
        sample.model,
        soc=sample.soc,
        ep_options=sample.ep_options,
        session_options=sample.session_options,
        timeout=timeout,
    )
    if cache is None:
        return question()
    settings = repr((sample.soc, sorted({**sample.ep_options, **sample.session_options}.items()))).encode()
    content = sample.model.read_bytes() if on_disk else sample.model.SerializeToString()
    path = cache / hashlib.sha256(content + settings).hexdigest()[:32]
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(question()))
    return pickle.loads(path.read_bytes())


def signature(model: onnx.ModelProto | Path) -> str:
    """Each node but Q and DQ on one line, with the types, shapes and small constants of its operands."""
    graph = load_graph(model)

    def show(tensor: object, quantised: object) -> str:
        if tensor is None:
            return "-"
        if quantised is not None and quantised.is_qdq:
            inner = quantised.inputs[0] if quantised.op_type == "DequantizeLinear" else quantised.outputs[0]
            scale, offset = quantised.inputs[1], first_element(quantised.input(2))
            step = first_element(scale) if scale.size == 1 else None
            steps = scale.describe() if step is None else f"{step:.3g}"
            return f"q({'const ' * inner.stored}{inner.describe()} s={steps} z={offset} {dict(quantised.attributes)})"
        value = tensor.value(12) if tensor.stored else None
        shown = "" if value is None or ("float" in tensor.dtype and value.size > 1) else f"={value.tolist()}"
        return f"{'const ' * tensor.stored}{tensor.describe()}{shown}"

    lines = []
    for node in [node for node in graph.nodes if not node.is_qdq] or graph.nodes:
        wrapped = not node.is_qdq
        inputs = [show(tensor, graph.producer(tensor) if wrapped else None) for tensor in node.inputs]
        outputs = [show(t, next(iter(graph.consumers(t)), None) if wrapped else None) for t in node.outputs]
        attributes = dict(node.attributes) or ""
        lines.append(f"{node.qualified_type}-{node.opset}{attributes}({', '.join(inputs)}) -> {', '.join(outputs)}")
    return "\n".join(lines).replace(" {})", ")")


def compare(sample: Sample, measures: Mapping[str, Measure], cache: Path | None = None) -> Comparison:
    verdict = ask(sample, cache)
    try:
        placement = place(
            load_graph(sample.model),
            make_target(
                runtime=version("onnxruntime-qnn"),
                soc=sample.soc,
                ep_options=sample.ep_options,
                session_options=sample.session_options,
            ),
        )
    except Exception:  # a bug in the predictor is a disagreement, and the run goes on
        answers = dict.fromkeys(measures, ("an exception", verdict.outcome))
        return Comparison(sample, verdict.outcome, answers, traceback.format_exc(-2))
    answers = {name: pair for name, measure in measures.items() if (pair := measure(placement, verdict)) is not None}
    refusals = [*placement.refusals.values(), *(failure.refusal for failure in placement.failures)]
    predicted = dict.fromkeys(refusal.reason for refusal in refusals if refusal.cause != "io-offload")
    real = dict.fromkeys(reason for reason in verdict.reasons.values() if "configured to not take" not in reason)
    lines = [f"predicted: {reason}" for reason in predicted]
    lines += [f"real: {' '.join(text.split())[-200:]}" for text in (verdict.error, *real) if text]
    return Comparison(sample, verdict.outcome, answers, "\n".join(lines))


def compare_all(
    samples: Iterable[Sample], measures: Mapping[str, Measure], *, jobs: int = 1, cache: Path | None = None
) -> Iterator[Comparison]:
    one = partial(compare, measures=measures, cache=cache)
    if jobs == 1:
        yield from map(one, samples)
        return
    with ProcessPoolExecutor(jobs) as pool:
        yield from pool.map(one, (sample._replace(ep_options=dict(sample.ep_options)) for sample in samples))
