"""A model for the CPU provider in which single errors can be switched on, through inputs of their own."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from qnnlint.model.dtypes import DTYPE_CODES, FLOATS
from qnnlint.model.graph import Graph
from qnnlint.runtime_check.export import graph_proto, model_around

if TYPE_CHECKING:
    from qnnlint.model.graph import Array, Node, Tensor
    from qnnlint.runtime_check.layers.quantisers import Pair

Step = Callable[[str], str]  # adds nodes that read the named value, and names their result
ON = np.array(True)
_ROUNDER = 1.5 * 2**23  # a float32 of this size has no fraction; opset 10 has no Round
_FLOAT = onnx.TensorProto.FLOAT


class Probe:
    def __init__(self, graph: Graph) -> None:
        self.defaults: dict[str, Array] = {}  # for the added inputs: every error is off
        self._graph = graph
        self._steps: dict[Tensor, list[Step]] = {}
        self._bypassed: set[Node] = set()
        self._fed: set[Tensor] = set()
        self._added = onnx.GraphProto()  # inputs, outputs and constants
        self._nodes: list[onnx.NodeProto] = []
        self._names = (f"qnnlint probe {number}" for number in itertools.count())

    def bypass(self, pair: Pair) -> None:
        """Let the values through a Q and its DQ unchanged. `pair.codes` is then a float tensor."""
        self._bypassed |= {pair.quantiser, *pair.dequantisers}

    def then(self, tensor: Tensor, step: Step, switch: str | None = None) -> None:
        """Put a tensor through a step: always, or while the input `switch` is on."""
        self._steps.setdefault(tensor, []).append(step if switch is None else lambda x: self._if(switch, step, x))

    def switch(self) -> str:
        return self._input(next(self._names), ~ON)

    def feed_instead(self, constant: Tensor, default: Array) -> None:
        """Make a computed constant an input of the same name."""
        self._fed.add(constant)
        self._input(constant.name, default)

    def addend(self, tensor: Tensor) -> str:
        """A new input whose values are added to the tensor: float32 for floats and bypassed codes, or else int64."""
        bypassed = self._graph.producer(tensor) in self._bypassed
        dtype = "float32" if bypassed else tensor.dtype
        wide = "float32" if dtype in FLOATS else "int64"
        name = self._input(next(self._names), np.zeros((), wide))

        def add(x: str) -> str:
            if dtype == wide:
                return self.op("Add", x, name)
            return self.op(
                "Cast", self.op("Add", self.op("Cast", x, to=DTYPE_CODES[wide]), name), to=DTYPE_CODES[dtype]
            )

        self.then(tensor, add)
        return name

    def clip(self, low: float, high: float) -> Step:
        def step(x: str) -> str:
            x = self.op("Max", x, self._constant(low)) if math.isfinite(low) else x
            return self.op("Min", x, self._constant(high)) if math.isfinite(high) else x

        return step

    def rounding(self, scale: float) -> Step:
        def step(x: str) -> str:
            size, rounder = self._constant(scale), self._constant(_ROUNDER)
            return self.op("Mul", self.op("Sub", self.op("Add", self.op("Div", x, size), rounder), rounder), size)

        return step

    def watch(self, tensor: Tensor, *figures: Step) -> str:
        """A new output that lists these scalars of the tensor, as it is after the steps so far."""
        name = next(self._names)

        def step(x: str) -> str:
            listed = [self.op("Flatten", figure(x), axis=0) for figure in figures]
            self._nodes.append(helper.make_node("Concat", listed, [name], axis=1))
            return x

        self._added.output.append(helper.make_tensor_value_info(name, _FLOAT, None))
        self.then(tensor, step)
        return name

    def op(self, op_type: str, *operands: str, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(op_type, operands, [result := next(self._names)], **attributes))
        return result

    def build(self) -> onnx.ModelProto:
        graph = self._graph
        kept = [node for node in graph.nodes if self._fed.isdisjoint(node.writes())]
        read = {*graph.outputs, *(x for node in kept for x in node.reads())}
        whole = graph_proto(
            Graph(kept, graph.inputs, graph.outputs, [x for x in graph.initializers if x in read], graph.info)
        )
        for node, written in zip(kept, whole.node, strict=True):
            proto = (
                helper.make_node("Identity", written.input[:1], written.output) if node in self._bypassed else written
            )
            self._nodes.append(proto)
            for position, tensor in enumerate(node.outputs):
                if tensor in self._steps:
                    x = proto.output[position] = next(self._names)
                    for step in self._steps[tensor]:
                        x = step(x)
                    self._nodes.append(helper.make_node("Identity", [x], [tensor.name]))
        self._added.node.extend(self._nodes)
        whole.ClearField("node")
        whole.MergeFrom(self._added)
        return model_around(whole, graph)

    def _if(self, switch: str, step: Step, x: str) -> str:
        """A step that is off then costs one copy."""
        outer, branches = self._nodes, {}
        for key, inner in (("then_branch", step), ("else_branch", str)):
            self._nodes = []
            result = helper.make_tensor_value_info(self.op("Identity", inner(x)), _FLOAT, None)
            branches[key] = helper.make_graph(self._nodes, key, [], [result])
        self._nodes = outer
        return self.op("If", switch, **branches)

    def _input(self, name: str, default: Array) -> str:
        self.defaults[name] = default = np.asarray(default)
        shape = default.shape if default.dtype == bool or default.ndim else None
        self._added.input.append(helper.make_tensor_value_info(name, DTYPE_CODES[default.dtype.name], shape))
        return name

    def _constant(self, number: float) -> str:
        with np.errstate(over="ignore"):
            self._added.initializer.append(numpy_helper.from_array(np.array(number, np.float32), next(self._names)))
        return str(self._added.initializer[-1].name)
