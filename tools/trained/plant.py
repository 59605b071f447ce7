"""python -m tools.trained.plant FOLDER --seed S NAME=COUNT ...

Plants a known defect at a random depth of a trained float model, and sees whether the runtime check names it first.
The plant adds a form that HTP miscomputes and subtracts one that it gets right, so the CPU's results stay as they were.
A plant that leaves the outputs right is drawn again.
"""

import argparse
import random
import tempfile
from pathlib import Path

import numpy as np
import onnx

import qnnlint
from qnnlint.model.load import load_graph
from qnnlint.runtime_check.export import ancestors, leading_to, to_model
from tools.oracle import ask

# Each computes `bad` and `good` from `u`, which lies within ±2. The nodes at fault are called `fault`.
PLANTS = {
    "x * HardSigmoid(x)": """[fault1] h = HardSigmoid<alpha = 0.16666667, beta = 0.5>(u) [fault2] bad = Mul(u, h)
        a = Add(u, three) b = Mul(a, u) good = Div(b, six)""",
    "negative Softmax factor": """[fault1] a = Mul(u, minus_two) [fault2] b = Softmax<axis = -1>(a) bad = Mul(b, width)
        c = Add(u, u) d = Neg(c) e = Softmax<axis = -1>(d) good = Mul(e, width)""",
    "merged Casts": """a = Abs(u) [fault1] b = Cast<to = 6>(a) [fault2] bad = Cast<to = 1>(b) good = Floor(a)""",
    "large divisor": """a = Add(u, huge) b = Mul(u, large) [fault1] bad = Div(b, a) good = Div(u, two)""",
    "square of -0": """a = Relu(u) b = Neg(a) [fault1] bad = Pow(b, two) good = Mul(a, a)""",
}
_PATIENCE = 3600


def planted(model: onnx.ModelProto, name: str, values: np.ndarray, body: str) -> onnx.ModelProto:
    numbers = {"two": 2, "three": 3, "six": 6, "minus_two": -2, "large": 1e4, "huge": 2e4, "width": values.shape[-1]}
    numbers["size"] = float(np.sqrt(np.square(values).mean()))
    constants = ", ".join(f"float {key} = {{{number:f}}}" for key, number in numbers.items())
    plant = onnx.parser.parse_graph(
        f"""g (float t) => (float y) <{constants}> {{
            n = Div(t, size) s = Tanh(n) u = Add(s, s) {body}
            error = Sub(bad, good) sized = Mul(error, size) y = Add(t, sized)
        }}"""
    )
    plant = onnx.compose.add_prefix_graph(plant, "plant/")
    result = onnx.ModelProto()
    result.CopyFrom(model)
    del result.graph.node[:]
    for node in model.graph.node:
        result.graph.node.append(node)
        if name in node.output:
            result.graph.node[-1].output[list(node.output).index(name)] = "plant/t"
            plant.node[-1].output[0] = name
            result.graph.node.extend(plant.node)
    result.graph.initializer.extend(plant.initializer)
    return result


def try_one(folder: Path, draw: random.Random) -> bool | None:
    """Whether the plant was named first; None when it does no harm."""
    graph, sample = load_graph(folder / "float.onnx"), draw.choice(sorted((folder / "held-out").iterdir()))
    sites = [x for node in ancestors(graph, graph.outputs) for x in node.writes()[:1] if x.dtype == "float32"]
    site, kind = draw.choice([x for x in sites if (x.rank or 0) > 1]), draw.choice(sorted(PLANTS))
    part, feeds = leading_to(graph, [site]), np.load(sample)
    (values,) = ask(to_model(part), backend="cpu", feeds={x.name: feeds[x.name] for x in part.inputs}).outputs
    if not 1e-2 < np.abs(values).mean() < 1e3:
        return None
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(planted(onnx.load(folder / "float.onnx"), site.name, values, PLANTS[kind]), f"{scratch}/model.onnx")
        settings = {"runs": 0, "timeout": _PATIENCE, "search_seconds": _PATIENCE}
        accuracy = qnnlint.lint(f"{scratch}/model.onnx", runtime_check=settings, inputs=sample).accuracy
    place = f"{folder.name}: {kind} at {sites.index(site) + 1} of {len(sites)}"
    if accuracy is None or not accuracy["searches"]:
        print(f"{place}: {'harmless' if accuracy else 'does not run'}", flush=True)
        return None
    (search,), first = accuracy["searches"], next(iter(accuracy["layers"]), {"node": "", "nodes": []})
    found = search["verdict"] == "named" and first["node"].startswith("plant/fault")
    print(
        f"{place}: {'FOUND' if found else 'MISSED'}, {search['verdict']} {first['nodes']} {search['reason']}",
        flush=True,
    )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.trained.plant", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("counts", nargs="+", metavar="NAME=COUNT")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    results = []
    for name, _, number in (each.partition("=") for each in args.counts):
        draw, wanted = random.Random(f"{args.seed} {name}"), len(results) + int(number)
        while len(results) < wanted:
            found = try_one(args.folder / name, draw)
            results += [] if found is None else [found]
    print(f"named first in {sum(results)} of {len(results)}")


if __name__ == "__main__":
    main()
