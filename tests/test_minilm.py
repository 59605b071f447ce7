"""A real model, as users download it."""

import numpy as np
import pytest

from tests.helpers import run_cli

pytestmark = pytest.mark.network

DIMS = ["--dim=batch_size=1", "--dim=sequence_length=128"]


def test_as_downloaded_it_gets_one_finding(minilm):
    finding, *others = run_cli(minilm, "--format=json").results[0]["findings"]
    assert [other["rule"] for other in others if other["severity"] != "note"] == []
    assert finding["rule"] == "dynamic-shape"
    assert "batch_size and sequence_length" in finding["message"]
    assert "the whole model runs on the NPU in 1 partition" in finding["help"]


def test_with_both_dimensions_nothing_is_above_a_note(minilm):
    run = run_cli(minilm, *DIMS, "--format=json")
    assert run.code == 0
    assert run.results[0]["placement"]["cpu_nodes"] == []


def test_quantised_it_is_an_error_on_the_gpu(minilm, tmp_path):
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    class OneBatch(CalibrationDataReader):
        def __init__(self):
            names = ("input_ids", "attention_mask", "token_type_ids")
            self.batches = iter([{name: np.ones((1, 8), np.int64) for name in names}])

        def get_next(self):
            return next(self.batches, None)

    quantised = tmp_path / "quantised.onnx"
    quantised.write_bytes(minilm.read_bytes())  # the quantiser writes beside its input
    quantize_static(quantised, quantised, OneBatch(), op_types_to_quantize=["MatMul"])
    run = run_cli(quantised, "--target=qnn-gpu", "--format=json")
    assert (run.code, run.results[0]["findings"][0]["rule"]) == (1, "qdq-on-gpu")
