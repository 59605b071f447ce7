"""What must hold for any model, tried on seeded random ones."""

import random

import onnx
import pytest

import qnnlint
from tests.helpers import ROOT
from tools import fuzz
from tools.differential import graphs

SAMPLES = list(graphs.samples(seed=11, count=40))
FUZZ_FINDS = sorted((ROOT / "tests/data/fuzz").iterdir())


def verdict(model, sample):
    result = qnnlint.lint(model, soc=sample.soc, ep_options=sample.ep_options)
    assert not result.errors
    placement = result.placement
    return (
        (placement.session, placement.partitions, placement.qnn_nodes, round(placement.compute_share, 6)),
        sorted(node.op_type for node in placement.cpu_nodes),
        sorted((finding.rule, finding.severity, len(finding.nodes)) for finding in result.findings),
    )


def copy_of(sample):
    return onnx.ModelProto.FromString(sample.model.SerializeToString())


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_renaming_nodes_changes_no_verdict(sample):
    model, draw = copy_of(sample), random.Random(0)
    for node in model.graph.node:
        node.name = draw.choice(["", "same", f"n{draw.random()}"])
    assert verdict(model, sample) == verdict(sample.model, sample)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_reordering_nodes_changes_no_verdict(sample):
    model, nodes = copy_of(sample), list(sample.model.graph.node)
    random.Random(0).shuffle(nodes)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    assert verdict(model, sample) == verdict(sample.model, sample)


@pytest.mark.parametrize("path", FUZZ_FINDS, ids=lambda path: path.stem)
def test_what_once_crashed_the_fuzzer_no_longer_does(path, tmp_path):
    assert fuzz.internal_errors(path.read_bytes(), tmp_path) == []
