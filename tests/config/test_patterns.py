import json
from pathlib import Path

import pytest

from tests.helpers import GOOD, run_cli, save

MODELS = ["#1.onnx", "m1.onnx", "m3.onnx", "m[12].onnx", "sub/m2.onnx", "sub/deep/m1.onnx"]


@pytest.mark.parametrize(
    ("patterns", "matched"),
    [
        (["m[12].onnx"], ["m1.onnx", "m[12].onnx", "sub/m2.onnx", "sub/deep/m1.onnx"]),
        (["/m[!1].onnx"], ["m3.onnx"]),
        (["sub/", "!deep"], ["sub/m2.onnx"]),
        (["./m1.onnx", "#1.onnx"], ["#1.onnx", "m1.onnx"]),
        (["sub\\*.onnx"], ["sub/m2.onnx"]),
        (["sub/**.onnx"], ["sub/m2.onnx", "sub/deep/m1.onnx"]),
        (["**/deep", "", "m[1"], ["sub/deep/m1.onnx"]),
    ],
    ids=str,
)
def test_patterns_follow_gitignore(workdir, patterns, matched):
    Path("qnnlint.yaml").write_text(json.dumps({"overrides": [{"paths": patterns, "soc": 69}]}))
    results = run_cli(*(save(GOOD, model) for model in MODELS), "--format=json").results
    assert [Path(result["path"]).as_posix() for result in results if result["target"]["soc"] == 69] == matched


def test_an_invalid_pattern_names_its_line(workdir):
    Path("qnnlint.yaml").write_text("soc: 60\nexclude: ['m[9-1].onnx']")
    assert "qnnlint.yaml:2: 'm[9-1].onnx' is not a valid path pattern" in run_cli(save(GOOD)).err
