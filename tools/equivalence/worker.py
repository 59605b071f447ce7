"""Runs the jobs on standard input with whichever qnnlint is importable, and prints one JSON answer for each.

It is started as a script, so that it imports nothing from the checkout that holds it.
"""

import contextlib
import functools
import hashlib
import io
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx

from qnnlint.cli import main as qnnlint_main


@functools.cache
def _verify_in_this_process() -> None:
    """The product starts a child process for each verification, which would take most of the time."""
    import onnxruntime

    import qnnlint.fix
    from qnnlint.fix.verify import Answer

    def run(path: Path, feeds: dict[str, Any], target: None) -> Answer:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        try:
            session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
            taken = {x.name for x in (*session.get_inputs(), *session.get_overridable_initializers())}
            outputs = session.run(None, {name: value for name, value in feeds.items() if name in taken})
        except Exception as error:
            return Answer(None, type(error).__name__)  # its text would hold a temporary path
        return Answer({x.name: value for x, value in zip(session.get_outputs(), outputs, strict=True)})

    qnnlint.fix.fix_file = functools.partial(qnnlint.fix.fix_file, run=run)


def _written(path: Path) -> dict[str, Any]:
    """A file's digest and, to show how two differ, a model's nodes."""
    nodes = onnx.load(path, load_external_data=False).graph.node if path.suffix == ".onnx" else ()
    lines = [f"{', '.join(node.output)} = {node.op_type}({', '.join(node.input)}) [{node.name}]" for node in nodes]
    return {"sha256": hashlib.sha256(path.read_bytes()).hexdigest(), "nodes": lines}


def answer(job: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        report, output = Path(folder, "report.json"), Path(folder, "fixed")
        arguments = [*job, "--no-config", "--format=json", f"--output={report}"]
        if "--fix" in job:
            _verify_in_this_process()
            arguments.append(f"--output-model={output / 'fixed.onnx'}")
        with contextlib.redirect_stderr(io.StringIO()) as errors:
            code = qnnlint_main(arguments)
        if not report.exists():
            return {"exit": code, "stderr": errors.getvalue()}
        return {
            "exit": code,
            "report": json.loads(report.read_text(encoding="utf-8").replace(folder, "TEMP")),
            "files": {path.name: _written(path) for path in sorted(output.glob("*"))},
        }


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints stays out of the answers
    for each in json.load(sys.stdin):
        print(json.dumps(answer(each)), file=answers, flush=True)
