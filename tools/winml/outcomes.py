"""What qnnlint and the real runtime make of a case, in the three words that Microsoft's results allow."""

import os

import qnnlint
from tools import oracle
from tools.winml.models import Case
from tools.winml.results import FAILS, FALLS_BACK, RUNS

UNKNOWN = "unknown"


def predicted(case: Case, target: str) -> str:
    placement = qnnlint.lint(case.model, target=target, select=["run-failure"]).placement
    if placement is None or placement.session == "fails" or placement.first_run_fails:
        return FAILS
    if placement.unknown_nodes:
        return UNKNOWN
    computes_on_cpu = any(node.op_type not in oracle.QDQ for node in placement.cpu_nodes)
    return RUNS if placement.qnn_nodes and not computes_on_cpu else FALLS_BACK


def measured(case: Case, backend: str) -> str:
    """On `gpu` only the provider's own checks run, so a refusal there means something and an acceptance does not."""
    verdict = oracle.ask(case.model, backend=backend, timeout=20)
    if verdict.session != "ok":
        return FAILS
    if verdict.partitions and not verdict.cpu_compute:
        return RUNS
    return FALLS_BACK if runs_on_cpu(case) else FAILS


def runs_on_cpu(case: Case) -> bool:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = ort.InferenceSession(case.model.SerializeToString(), options, enable_fallback=0)
        session.run(None, case.feeds)
    except Exception:
        return False
    return True
