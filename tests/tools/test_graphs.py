import numpy as np
import pytest

from tests.helpers import ISLAND, parse, save
from tools import oracle
from tools.differential import conformance, files, graphs, runner

pytestmark = pytest.mark.compiler


def disagreements(samples, measures):
    comparisons = list(runner.compare_all(samples, measures))
    assert {"npu", "cpu"} <= {comparison.real_outcome for comparison in comparisons}
    return {c.sample.name: (c.differences, c.explanation) for c in comparisons if c.differences}


def test_graphs_follow_from_the_seed():
    first, again, other = ([sample.model for sample in graphs.samples(seed, 8)] for seed in (1, 1, 2))
    assert first == again != other


def test_graphs_run_on_the_cpu():
    for sample in graphs.samples(4, 25):
        types = {x.name: x.type.tensor_type for x in sample.model.graph.input}
        dtype = np.float16 if sample.group == "float16" else np.float32
        feeds = {name: np.ones([dim.dim_value or 1 for dim in kind.shape.dim], dtype) for name, kind in types.items()}
        verdict = oracle.ask(sample.model, backend="cpu", feeds=feeds)
        assert verdict.outputs, (sample.name, verdict.error, verdict.run_error)


def test_a_seeded_slice_of_graphs_agrees_with_the_compiler():
    samples = [sample for sample in graphs.samples(5, 64) if sample.soc == 60]
    assert disagreements(samples, graphs.MEASURES) == {}


def test_a_seeded_slice_of_the_conformance_cases_agrees_with_the_compiler():
    assert disagreements(conformance.samples(1, 40), {"outcome": runner.outcome}) == {}


def test_a_file_is_compared_node_by_node(tmp_path, monkeypatch):
    (sample,) = files.samples([save(ISLAND, tmp_path / "island.onnx")], 60)
    assert not runner.compare(sample, files.MEASURES).differences
    other = oracle.ask(parse(ISLAND.replace("[island]", "[other]").replace("Hardmax", "Erf")))
    monkeypatch.setattr(runner, "ask", lambda *_: other)
    assert runner.compare(sample, files.MEASURES).differences == {"CPU nodes": (["island"], ["Erf"])}
