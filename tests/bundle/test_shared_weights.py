"""Stages that are compiled together, and hold their weights once."""

from pathlib import Path

import pytest

import qnnlint
from tests.bundle import build
from tests.helpers import run_cli, save

pytestmark = pytest.mark.compiler


def test_shared_weights_are_saved_once_and_not_blamed_for_the_simulator(copy_of):
    copy_of("npu")
    Path("affinity.json").write_text('{"op_type": {"GroupQueryAttention": "htp"}}')
    for stage in build.STAGES:
        save(build.joined(*(build.layer(stage, n, build.LENGTH) for n in range(build.LAYERS))), f"{stage}.onnx")
    options = ["--ep-option=op_affinity=affinity.json", "--session-option=ep.share_ep_contexts=1", "--soc=60"]
    run = run_cli("context.onnx", "iterator.onnx", "--runtime-check", "--runs=0", "--save-context=out", *options)
    assert run.code != 2, run.err
    (binary,) = Path("out").glob("*.bin")
    binary.rename(Path("llm", binary.name))
    for stage in build.STAGES:
        Path("out", f"{stage}_sc8380xp_ctx.onnx").replace(f"llm/{stage}.onnx")

    *stages, config = qnnlint.lint_bundle("llm", runtime_check=True)
    assert [(each["stages"], each["graphs"]) for each in config.bundle["contexts"]] == [(list(build.STAGES), 2)]
    assert config.bundle["duplicate_weight_bytes"] == 0
    assert [finding.message for result in (*stages, config) for finding in result.findings] == []
    assert config.runtime["outcome"] == "unavailable"
    assert "shared weights crash" in config.errors[0].message
