"""Tells a backend that never started from one that takes none of a model's nodes.

Both leave a session that works, on the CPU. The log says which it was, but its words and its encoding vary.
"""

from __future__ import annotations

from dataclasses import replace

import onnx

from qnnlint.runtime_check.far_side.worker import CREATE
from qnnlint.runtime_check.observations import Stop
from qnnlint.runtime_check.running import Job, Run, Runner, StagedModel
from qnnlint.runtime_check.session_options import Options, compile_only_option
from qnnlint.target import Target

# The GPU computes in floats, and some HTPs in integers alone.
_HEADER = '<ir_version: 8, opset_import: ["": 17]> control '
_FLOAT = "(float[1,8] x) => (float[1,8] y) { y = Sigmoid(x) }"
_QUANTISED = """(uint8[1,8] x) => (uint8[1,8] y) <float scale = {0.00390625}, uint8 zero = {0}> {
    a = DequantizeLinear(x, scale, zero)
    b = Sigmoid(a)
    y = QuantizeLinear(b, scale, zero)
}"""
_NO_FALLBACK = Options({"offload_graph_io_quantization": "0"}, {"session.disable_cpu_ep_fallback": "1"})
_CHOOSE_THE_BACKEND = ("backend_type", "backend_path", "soc_model", "htp_arch", "device_id")


def failure_to_start(runner: Runner, target: Target, run: Run) -> Stop | None:
    """If nothing shows that the backend worked in this run, it is given a model that every backend takes."""
    # The provider writes its trace, with its reasons, only once the backend has started.
    worked = "reasons" in run.facts or any(taken for taken, _ in run.facts.get("assignment", ()))
    if worked or not (run.created or _could_not_fall_back(run)) or compile_only_option(target):
        return None
    model = onnx.parser.parse_model(_HEADER + (_FLOAT if target.is_gpu else _QUANTISED))
    chosen = {key: value for key in _CHOOSE_THE_BACKEND if (value := target.option(key))}
    plain = replace(target, ep_options=chosen, session_options={}, run_options={})
    control = runner.run(Job(StagedModel(runner.stage_proto(model)), plain, extra=_NO_FALLBACK))
    if control.stop is None or not _could_not_fall_back(control):
        return None
    message = "the QNN backend did not start: it does not take even a lone Sigmoid"
    return Stop("unavailable", CREATE, message, log=control.stop.log)


def _could_not_fall_back(run: Run) -> bool:
    return run.stop is not None and run.stop[:2] == ("failed", CREATE) and "fallback" in run.stop.message
