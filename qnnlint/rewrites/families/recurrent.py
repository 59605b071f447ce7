"""Recurrent layers, unrolled over their steps."""

from collections.abc import Callable

import numpy as np

from qnnlint.model.graph import Node, Tensor
from qnnlint.rewrites.builder import Builder, dims, operand
from qnnlint.rewrites.edit import present, require
from qnnlint.rewrites.rewrite import rewrite

_MOST_STEPS = 128
_DEFAULT_ACTIVATIONS = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}
_PLAIN_ACTIVATIONS = {"Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"}

# From a step's projected input and the state (h, and c in an LSTM) to the next state.
Cell = Callable[[Tensor, list[Tensor]], list[Tensor]]


def _part(b: Builder, node: Node, position: int, direction: int) -> Tensor | None:
    """One direction's share of an operand."""
    x = node.input(position)
    require(x is None or dims(x))
    return x and b.reshape(b.slice(x, 0, direction, direction + 1), dims(x)[1:])


def _cell(b: Builder, node: Node, direction: int) -> Cell:
    width, kinds = dims(node.input(2), 3)[2], _DEFAULT_ACTIVATIONS[node.op_type]
    names = node.attributes.get("activations", kinds * 2)[direction * len(kinds) :]
    require(_PLAIN_ACTIVATIONS.issuperset(names) and not node.attributes.get("input_forget") and not node.input(7))
    require(len(names) >= len(kinds))
    recurrence = b.transpose(_part(b, node, 2, direction) or operand(node, 2), (1, 0))
    total = dims(recurrence)[1]
    biases = _part(b, node, 3, direction) or b.constant(np.zeros(2 * total), recurrence.dtype)
    own_bias, recurrent_bias = b.slice(biases, 0, 0, total), b.slice(biases, 0, total, 2 * total)

    def activate(which: int, x: Tensor) -> Tensor:
        bound = node.attributes.get("clip")
        return b.op(names[which], b.clip(x, -bound, bound) if bound and which < 2 else x)

    def gate(x: Tensor, number: int) -> Tensor:
        return b.slice(x, len(dims(x)) - 1, number * width, (number + 1) * width)

    def step(projected: Tensor, state: list[Tensor]) -> list[Tensor]:
        own, carried = b.Add(projected, own_bias), b.Add(b.MatMul(state[0], recurrence), recurrent_bias)
        both = b.Add(own, carried)
        if node.op_type == "RNN":
            return [activate(0, both)]
        if node.op_type == "LSTM":
            take, show, keep = (activate(0, gate(both, number)) for number in range(3))
            memory = b.Add(b.Mul(keep, state[1]), b.Mul(take, activate(1, gate(both, 3))))
            return [b.Mul(show, activate(2, memory)), memory]
        keep, reset = activate(0, gate(both, 0)), activate(0, gate(both, 1))
        if node.attributes.get("linear_before_reset"):
            past = b.Mul(reset, gate(carried, 2))
        else:
            past = b.Add(b.MatMul(b.Mul(reset, state[0]), gate(recurrence, 2)), gate(recurrent_bias, 2))
        fresh = activate(1, b.Add(gate(own, 2), past))
        return [b.Add(fresh, b.Mul(keep, b.Sub(state[0], fresh)))]

    return step


def _run(b: Builder, node: Node, direction: int, *, backwards: bool) -> list[Tensor]:
    """One direction's outputs as `[steps, 1, batch, width]`, then its last states as `[1, batch, width]`."""
    x, lengths = operand(node), node.input(4)
    (steps, batch, depth), width = dims(x, 3), dims(node.input(2), 3)[2]
    kernel = b.transpose(_part(b, node, 1, direction) or operand(node, 1), (1, 0))
    projected = b.MatMul(b.reshape(x, (steps * batch, depth)), kernel)
    zeros = b.later(x.dtype, (batch, width), lambda: np.zeros(batch * width))
    state = [_part(b, node, position, direction) or zeros for position in (5, 6)[: 1 + (node.op_type == "LSTM")]]
    cell, outputs = _cell(b, node, direction), {}
    for time in range(steps)[:: -1 if backwards else 1]:
        new = cell(b.slice(projected, 0, time * batch, (time + 1) * batch), state)
        shown = new[0]
        if lengths is not None:
            running = b.Greater(b.reshape(lengths, (batch, 1)), time)
            shown, new = b.Where(running, shown, 0), [b.Where(running, *pair) for pair in zip(new, state, strict=True)]
        state, outputs[time] = new, shown
    joined = b.reshape(b.concat([outputs[time] for time in range(steps)], 0), (steps, 1, batch, width))
    return [joined, *(b.reshape(last, (1, batch, width)) for last in state)]


@rewrite("unroll a recurrent layer over its steps", "RNN", "GRU", "LSTM")
def unroll_recurrence(b: Builder, node: Node) -> list[Tensor]:
    require(not node.attributes.get("layout") and dims(node.input(0), 3)[0] <= _MOST_STEPS)
    ways = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
    backwards = present(ways.get(node.attributes.get("direction", "forward")))
    runs = [_run(b, node, direction, backwards=way) for direction, way in enumerate(backwards)]
    return [b.concat(parts, 0 if position else 1) for position, parts in enumerate(zip(*runs, strict=True))]
