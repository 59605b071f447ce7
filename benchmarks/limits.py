"""The time and memory of each refusal, under a cap on memory. Linux only.

    python -m benchmarks.limits

Prints a Markdown table, and exits with 1 if a refusal is missing or takes more than the manual promises.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from onnx import TensorProto, helper

from qnnlint.model.limits import MAX_ENTRIES, MAX_NODES, MAX_STRUCTURE_BYTES
from qnnlint.model.wire import delimited, field_header

MOST_SECONDS, MOST_MEGABYTES = 2, 200
# The cap is on the data segment, so an allocation past it fails. Peak memory is the process's own, not its parent's.
_CAPPED = f"""
import resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, ({MOST_MEGABYTES} << 20,) * 2)
from qnnlint.cli import main
code = main(["model.onnx"])
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(code, time.process_time(), peak / 1024)
"""
_START, _OPSET = b"\x08\x0a", delimited(8, b"\x10\x15")
_RELU = helper.make_node("Relu", ["x"], ["y"]).SerializeToString()
_TEXT_HEADER = '<ir_version: 10, opset_import: ["": 21]>\n'


class Refusal(NamedTuple):
    code: int
    seconds: float  # of processor time
    megabytes: float
    said: str

    def holds(self, most_seconds: float = MOST_SECONDS) -> bool:
        return (
            self.code == 2 and "limit" in self.said and self.seconds < most_seconds and self.megabytes < MOST_MEGABYTES
        )


def _graph(folder: Path, entries: bytes) -> None:
    (folder / "model.onnx").write_bytes(_START + delimited(7, entries) + _OPSET)


def _branches(folder: Path, size: int) -> None:
    body = delimited(6, delimited(1, _RELU) * size) + b"\xa0\x01\x05"
    attributes = b"".join(delimited(5, delimited(1, name) + body) for name in (b"then_branch", b"else_branch"))
    _graph(folder, delimited(1, delimited(4, b"If") + attributes) * (MAX_NODES // (2 * size + 1) + 1))


def _function(folder: Path) -> None:
    function = delimited(25, delimited(1, b"F") + delimited(7, _RELU) * (MAX_NODES + 1))
    (folder / "model.onnx").write_bytes(_START + delimited(7, delimited(1, _RELU)) + _OPSET + function)


def _small_tensors(folder: Path) -> None:
    entry = delimited(5, TensorProto(name="w", data_type=1, dims=[1000], raw_data=bytes(4000)).SerializeToString())
    thousands = MAX_STRUCTURE_BYTES // len(entry) // 1000 + 1
    with (folder / "model.onnx").open("wb") as file:
        file.write(_START + field_header(7, 1000 * thousands * len(entry)))
        file.writelines([entry * 1000] * thousands)
        file.write(_OPSET)


def _text(name: str, content: Callable[[], str]) -> Callable[[Path], object]:
    def write(folder: Path) -> None:
        _graph(folder, delimited(1, _RELU))
        (folder / name).write_text(content())

    return write


def _repeat(form: str, times: int = 60_000) -> str:
    return "".join(map(form.format, range(times)))


_SCALAR = delimited(5, TensorProto(name="w", data_type=1, raw_data=bytes(4)).SerializeToString())
CASES: dict[str, Callable[[Path], object]] = {
    "Too many nodes": lambda folder: _graph(folder, delimited(1, _RELU) * (MAX_NODES + 1)),
    "The same, in If branches of 1 node": lambda folder: _branches(folder, 1),
    "The same, in If branches of 100 nodes": lambda folder: _branches(folder, 100),
    "The same, in a function": _function,
    "The same, in ONNX's text syntax": _text(
        "model.onnx",
        lambda: _TEXT_HEADER + "m (float x) => (float y0) {" + _repeat("y{} = Relu(x)\n", MAX_NODES + 1) + "}",
    ),
    "The same, in JSON": _text(
        "model.onnx", lambda: '{"graph": {"node": [' + '{"opType": "Relu"},' * MAX_NODES + '{"opType": "Relu"}]}}'
    ),
    "The same, in protobuf's text format": _text(
        "model.onnx", lambda: "graph {" + 'node { op_type: "Relu" }\n' * (MAX_NODES + 1) + "}"
    ),
    "Too many tensors of 4 KB": _small_tensors,
    "Too many tensors of 4 bytes": lambda folder: _graph(folder, _SCALAR * (MAX_ENTRIES + 1)),
    "Too many values in a YAML flow mapping": _text("qnnlint.yaml", lambda: "dims: {" + _repeat("d{}: 1, ") + "}"),
    "The same, in a block mapping": _text("qnnlint.yaml", lambda: "dims:\n" + _repeat("  d{}: 1\n")),
    "The same, in a flow list": _text("qnnlint.yaml", lambda: "exclude: [" + "a," * 500_000 + "]"),
    "The same, in a TOML table": _text("pyproject.toml", lambda: "[tool.qnnlint.dims]\n" + _repeat("d{} = 1\n")),
    "The same, in a TOML list": _text("pyproject.toml", lambda: "[tool.qnnlint]\nsoc = [" + "1," * 500_000 + "]"),
    "YAML lists nested too deep": _text("qnnlint.yaml", lambda: "soc: " + "[" * 500_000),
    "A TOML key of too many parts": _text("pyproject.toml", lambda: "[tool.qnnlint]\n" + "a." * 100_000 + "a = 1"),
}


def measure(case: str) -> Refusal:
    with tempfile.TemporaryDirectory() as folder:
        CASES[case](Path(folder))
        environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}  # as the command sets it
        done = subprocess.run(
            [sys.executable, "-c", _CAPPED], cwd=folder, env=environment, capture_output=True, text=True
        )
    if done.returncode:
        return Refusal(done.returncode, 0, 0, done.stderr[-200:])
    code, seconds, megabytes = done.stdout.splitlines()[-1].split()
    return Refusal(int(code), float(seconds), float(megabytes), done.stderr)


def main() -> None:
    print("| Input | Refused in |\n|---|---|")
    failed = False
    for case in CASES:
        refusal = measure(case)
        verdict = "" if refusal.holds() else f" **fails**: {refusal.said.strip()}"
        print(f"| {case} | {refusal.seconds:.1f} s, {refusal.megabytes:.0f} MB{verdict} |", flush=True)
        failed |= bool(verdict)
    sys.exit(failed)


if __name__ == "__main__":
    main()
