"""Respells models without changing their meaning, and lists those whose verdict changes though the runtime's does not.

    python -m tools.spellings --seed 7 --count 1000

The respellings use ONNX's own inference and converter, and none of qnnlint's readers, which are what is under test.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
import onnx
from onnx import helper, numpy_helper

import qnnlint
from qnnlint.qnn.catalogue import DEFECTS
from tools import defects
from tools.differential import graphs, one_op, runner
from tools.differential.runner import Sample
from tools.sweep.comparison import random_feeds, relative_error, rounding_noise
from tools.sweep.simulator import Simulator

_WINDOWS = ("AveragePool", "Conv", "ConvTranspose", "LpPool", "MaxPool")
_AXIS_OF_RESULT = ("OneHot", "Unsqueeze")
_AXES_OPERANDS = {"CumSum": 1, "Pad": 3, "Slice": 3, "Squeeze": 1, "Unsqueeze": 1}
_ABOUT_SPELLING = "constant-node-weights"  # the quantiser, unlike the compiler, does tell the two apart
_FIRST_WITH_NEGATIVE_AXES = 11


def _shapes(model: onnx.ModelProto) -> dict[str, list[int]]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    typed = (value for value in (*graph.input, *graph.value_info, *graph.output))
    shapes = {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in typed
        if value.type.tensor_type.HasField("shape")
    }
    return shapes | {tensor.name: list(tensor.dims) for tensor in graph.initializer}


def _attributes(node: onnx.NodeProto) -> dict[str, object]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def _set(node: onnx.NodeProto, **values: object) -> None:
    """None removes an attribute."""
    kept = [attribute for attribute in node.attribute if attribute.name not in values]
    del node.attribute[:]
    node.attribute.extend([*kept, *(helper.make_attribute(k, v) for k, v in values.items() if v is not None)])


def padding(model: onnx.ModelProto) -> None:
    """`auto_pad` for explicit pads, and the other way round."""
    shapes = _shapes(model)
    for node in (node for node in model.graph.node if node.op_type in _WINDOWS):
        given, sizes = _attributes(node), shapes.get(node.input[0], [])[2:]
        kernel = given.get("kernel_shape") or shapes.get(node.input[1], [])[2:]
        rank = len(sizes)
        if not rank or not all(sizes) or len(kernel) != rank or given.get("ceil_mode") or "output_shape" in given:
            continue
        strides, dilations = (np.array(given.get(name, [1] * rank)) for name in ("strides", "dilations"))
        extents = (np.array(kernel) - 1) * dilations + 1
        if node.op_type == "ConvTranspose":
            total = extents - strides + given.get("output_padding", 0)
        else:
            total = (-(-np.array(sizes) // strides) - 1) * strides + extents - sizes
        less, more = (total // 2).tolist(), (total - total // 2).tolist()
        modes = {b"VALID": [0] * 2 * rank}
        modes |= {b"SAME_UPPER": less + more, b"SAME_LOWER": more + less} if min(total) >= 0 else {}
        if given.get("auto_pad") in modes:
            _set(node, auto_pad=None, pads=modes[given["auto_pad"]])
        elif given.get("auto_pad", b"NOTSET") == b"NOTSET":
            same = [mode for mode, pads in modes.items() if pads == given.get("pads", modes[b"VALID"])]
            _set(node, **({"auto_pad": same[-1], "pads": None} if same else {}))


def axis_signs(model: onnx.ModelProto) -> None:
    """Each axis counted from the other end."""
    shapes, stored = _shapes(model), {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node if model.opset_import[0].version >= _FIRST_WITH_NEGATIVE_AXES else ():
        tensors = node.output if node.op_type in _AXIS_OF_RESULT else node.input
        rank = len(shapes.get(tensors[0], ())) if tensors and not node.domain else 0
        if not rank:
            continue

        def flipped(axes: object, rank: int = rank) -> np.ndarray:
            return np.where(np.array(axes) < 0, np.add(axes, rank), np.subtract(axes, rank))

        given = {name: value for name, value in _attributes(node).items() if name in ("axis", "axes")}
        _set(node, **{name: flipped(value).tolist() for name, value in given.items() if value not in (rank, [])})
        position = 1 if node.op_type.startswith("Reduce") else _AXES_OPERANDS.get(node.op_type, len(node.input))
        if position < len(node.input) and node.input[position] in stored:
            axes = numpy_helper.to_array(stored[node.input[position]])
            node.input[position] = f"{node.output[0]}/axes"
            model.graph.initializer.append(numpy_helper.from_array(flipped(axes), node.input[position]))


def constant_nodes(model: onnx.ModelProto) -> None:
    """Constant nodes for initializers."""
    graph, fed = model.graph, {value.name for value in model.graph.input}
    constants = [helper.make_node("Constant", [], [x.name], value=x) for x in graph.initializer if x.name not in fed]
    nodes, kept = [*constants, *graph.node], [tensor for tensor in graph.initializer if tensor.name in fed]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept, value_info=graph.value_info))


def stated_defaults(model: onnx.ModelProto) -> None:
    """Every attribute that has a default, written out."""
    for node in (node for node in model.graph.node if not node.domain):
        if onnx.defs.has(node.op_type, model.opset_import[0].version):
            schema, given = onnx.defs.get_schema(node.op_type, model.opset_import[0].version), _attributes(node)
            defaults = (each.default_value for name, each in schema.attributes.items() if name not in given)
            node.attribute.extend(default for default in defaults if default.type)


def operands_for_attributes(model: onnx.ModelProto) -> None:
    """Opset 18, by which axes, splits, pads and bounds have become operands."""
    if model.opset_import[0].version < 18:
        try:
            model.CopyFrom(onnx.version_converter.convert_version(model, 18))
        except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError):
            return


SPELLINGS: tuple[Callable[[onnx.ModelProto], None], ...] = (
    padding,
    axis_signs,
    constant_nodes,
    stated_defaults,
    operands_for_attributes,
)


def samples(seed: int, count: int) -> Iterator[Sample]:
    """Single ops, of which many have windows, and whole graphs."""
    windows = one_op.samples(seed + 1, count // 4, _WINDOWS)
    return chain(one_op.samples(seed, count), windows, graphs.samples(seed, count // 10))


def defect_samples() -> Iterator[Sample]:
    """The examples of the declared defects, which lie on either side of a boundary."""
    for defect in DEFECTS.values():
        for kind in ("bad", "good"):
            example = getattr(defect.examples, kind)
            options = defects.provider_options(example)
            yield Sample(f"{defect.id}-{kind}", defect.id, defects.build(example)[0], int(example.soc), options)


def _predicted(sample: Sample) -> object:
    result = qnnlint.lint(sample.model, soc=sample.soc, ep_options=sample.ep_options, ignore=_ABOUT_SPELLING)
    if result.placement is None or result.placement.session == "fails":
        return "fails"
    on_cpu = sorted(node.op_type for node in result.placement.cpu_nodes)
    return result.placement.partitions, on_cpu, sorted({(each.rule, each.severity) for each in result.findings})


def _placed(sample: Sample) -> object:
    verdict = runner.ask(sample)
    return verdict.session == "ok" and (len(verdict.partitions), sorted(op_type for _, op_type in verdict.cpu))


def _computes_alike(first: Sample, second: Sample, simulator: Simulator) -> bool:
    feeds = random_feeds(first.model)
    one, other = (simulator.htp(each.model, feeds, each.soc, **each.ep_options) for each in (first, second))
    if one.outputs is None or other.outputs is None:
        return one.phase == other.phase
    noises = (rounding_noise(first.model, output.name) for output in first.model.graph.output)
    pairs = zip(one.outputs, other.outputs, noises, strict=True)
    return all(np.array_equal(a, b, equal_nan=True) or relative_error(a, b, n) < defects.RIGHT for a, b, n in pairs)


def needless_changes(sample: Sample, simulator: Simulator) -> Iterator[str]:
    """The respellings that change the lint's verdict on a model, and not the runtime's."""
    verdict = _predicted(sample)
    for respell in SPELLINGS:
        other = sample._replace(model=onnx.ModelProto.FromString(sample.model.SerializeToString()))
        respell(other.model)
        if other.model == sample.model or (changed := _predicted(other)) == verdict:
            continue
        if _placed(sample) == _placed(other) and _computes_alike(sample, other, simulator):
            yield f"{sample.name} on soc {sample.soc}, {respell.__name__}: {verdict} becomes {changed}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.spellings", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=300, help="single ops; a third as many other models are added")
    arguments, simulator, tried, found = parser.parse_args(), Simulator(), 0, 0
    for sample in chain(defect_samples(), samples(arguments.seed, arguments.count)):
        tried += 1
        for change in needless_changes(sample, simulator):
            found += 1
            print(change, *runner.signature(sample.model).splitlines()[:3], sep="\n    ")
    print(f"seed {arguments.seed}: {found} needless changes of verdict in {tried:,} models")
    return int(found > 0)


if __name__ == "__main__":
    sys.exit(main())
