"""Small files that ask for vast work are refused, or linted, within the documented time and memory."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from onnx import helper

from benchmarks import limits
from benchmarks.models import weighted
from qnnlint.errors import ModelError
from qnnlint.model import wire
from qnnlint.model.limits import MAX_NESTING
from tests.helpers import GOOD, HEADER, parse, save

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")

MEASURE = """
import json, sys, time
from qnnlint.cli import main
code = main(sys.argv[1:])
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([code, time.process_time(), peak / 1024]))
"""


def within_bounds(*arguments, stdin=None):
    command = [sys.executable, "-c", MEASURE, *arguments]
    run = subprocess.run(command, stdin=stdin, capture_output=True, text=True, check=True)
    code, seconds, megabytes = json.loads(run.stdout.splitlines()[-1])
    assert seconds < 4  # processor time; twice the documented bound, for a busy machine
    assert megabytes < 200
    assert "internal" not in run.stderr
    return code, run.stderr


def doubling_functions():
    calls = "".join(
        f'<domain: "f", opset_import: ["f": 1]> F{n} (a) => (c) {{ b = f.F{n + 1}(a) c = f.F{n + 1}(b) }}'
        for n in range(40)
    )
    last = '<domain: "f", opset_import: ["": 21]> F40 (a) => (b) { b = Relu(a) }'
    main = '<ir_version: 10, opset_import: ["": 21, "f": 1]> m (float[1] x) => (float[1] y) { y = f.F0(x) }'
    return parse(main + calls + last).SerializeToString()


def nested(depth):
    graph = parse(GOOD).graph.SerializeToString()
    for _ in range(depth):
        attribute = wire.delimited(1, b"then_branch") + wire.delimited(6, graph) + b"\xa0\x01\x05"
        graph = wire.delimited(1, wire.delimited(4, b"If") + wire.delimited(5, attribute))
    return b"\x08\x0a" + wire.delimited(7, graph) + wire.delimited(8, b"\x10\x15")


@pytest.mark.parametrize(
    "content",
    [
        doubling_functions,
        lambda: nested(MAX_NESTING + 1),
        lambda: nested(60),
        lambda: nested(3000),
        lambda: (HEADER + "m () => () {" + "y = If<g = b () => () {" * 50_000).encode(),
    ],
)
def test_past_a_limit(workdir, content):
    Path("model.onnx").write_bytes(content())
    code, said = within_bounds("model.onnx")
    assert code == 2
    assert "limit" in said


@pytest.mark.parametrize("case", limits.CASES)
def test_a_refusal_is_quick_under_a_memory_cap(case):
    refusal = limits.measure(case)
    assert refusal.holds(most_seconds=4), refusal  # twice the documented bound, for a busy machine


def test_nodes_are_counted_exactly_wherever_they_lie(monkeypatch):
    node = helper.make_node("Relu", ["x"], ["y"])
    small, large = (helper.make_graph([node] * size, "branch", [], []) for size in (3, 1000))
    model = parse(GOOD)
    for body in (small, large):
        model.graph.node.append(helper.make_node("If", ["c"], [], then_branch=body, else_branch=small))
    model.functions.add(name="F", node=[node] * 500)
    data, nodes = model.SerializeToString(), 1 + 2 + 3 * 3 + 1000 + 500
    monkeypatch.setattr(wire, "MAX_NODES", nodes)
    assert wire.read_without_weights(io.BytesIO(data), len(data)) == model
    monkeypatch.setattr(wire, "MAX_NODES", nodes - 1)
    with pytest.raises(ModelError, match="limit"):
        wire.read_without_weights(io.BytesIO(data), len(data))


@pytest.mark.slow
def test_a_fix_takes_twice_the_weights_of_constant_nodes():
    cost = limits.measure_fix(16, as_nodes=True)
    assert cost.holds(), cost


@pytest.mark.parametrize(
    "vast",
    [
        "ConstantOfShape<value = float[1] {1}>(size)",
        "Expand(one, size)",
        "Tile(one, size)",
        "Range(zero, trillion, step)",
    ],
)
def test_vast_constants_are_never_computed(workdir, vast):
    save(f"""
        model (float[1] x) => (float[n] y) <int64[1] size = {{1000000000000}}, float[1] one = {{1}},
            float zero = {{0}}, float trillion = {{1e12}}, float step = {{1}}> {{
            vast = {vast}
            total = ReduceSum(vast)
            length = Cast<to = 7>(total)
            y = Expand(x, length)
        }}""")
    assert within_bounds("model.onnx")[0] in (0, 1)


def test_many_large_constants_do_not_add_up(workdir):
    steps = "".join(f"v{n + 1} = Add(v{n}, v{n})\n" for n in range(400))
    save(f"""
        model (float[1] x) => (float[n] y) <int64[1] size = {{1000000}}, int64[1] first = {{0}}> {{
            v0 = ConstantOfShape<value = int64[1] {{0}}>(size)
            {steps}
            length = Gather(v400, first)
            y = Expand(x, length)
        }}""")
    assert within_bounds("model.onnx")[0] in (0, 1)


def test_weights_on_a_pipe_stay_out_of_memory(workdir):
    path = weighted(Path("large.onnx"), 4, 4096, external=False)  # 256 MB
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as pipe:
        assert within_bounds("-", "--scan-weights", stdin=pipe.stdout) == (0, "")


def test_yaml_aliases(workdir):
    levels = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    Path("qnnlint.yaml").write_text("a0: &a0 [x]\n" + levels)
    code, said = within_bounds(save(GOOD))
    assert code == 2
    assert "aliases" in said
