"""Matrix products."""

import math
import string
from collections.abc import Sequence

import numpy as np

from qnnlint.model.dtypes import INTEGERS
from qnnlint.model.graph import Node, Tensor
from qnnlint.model.limits import MAX_VALUE_ELEMENTS
from qnnlint.rewrites.builder import Builder, dims, operand, result, size
from qnnlint.rewrites.edit import require
from qnnlint.rewrites.rewrite import rewrite

_MOST_TERMS = 1 << 22  # products that are held at once when a MatMul is decomposed


@rewrite("write Gemm as MatMul, with alpha and beta folded into its operands", "Gemm")
def lower_gemm(b: Builder, node: Node) -> Tensor:
    lhs, rhs = (
        b.transpose(operand(node, position), (1, 0)) if node.attributes.get(flag) else operand(node, position)
        for position, flag in enumerate(("transA", "transB"))
    )
    alpha, beta = node.attributes.get("alpha", 1.0), node.attributes.get("beta", 1.0)
    require(lhs.dtype not in INTEGERS or (alpha.is_integer() and beta.is_integer()))
    # Scaling an operand first keeps a small alpha's product from overflowing.
    product = b.MatMul(lhs, b.scale(rhs, alpha))
    if node.input(2) is None or beta == 0:
        return product
    # The runtime would fuse MatMul and Add into a Gemm again, which HTP takes only with a bias of one row.
    bias = operand(node, 2)
    if bias.constant and dims(bias) == dims(product)[1:]:
        return b.Add(product, b.scale(bias, beta))
    return b.Sub(product, b.Mul(bias, -beta))


@rewrite("write an integer MatMul as Mul and ReduceSum", "MatMul")
def lower_integer_mat_mul(b: Builder, node: Node) -> Tensor:
    lhs, rhs = node.reads()
    require(lhs.dtype in INTEGERS and size(result(node)) * dims(lhs)[-1] <= _MOST_TERMS)
    left = dims(lhs) if len(dims(lhs)) > 1 else (1, *dims(lhs))
    right = dims(rhs) if len(dims(rhs)) > 1 else (*dims(rhs), 1)
    terms = b.Mul(b.reshape(lhs, (*left, 1)), b.reshape(rhs, (*right[:-2], 1, *right[-2:])))
    return b.reduce("ReduceSum", terms, [-2])


@rewrite("merge the batch axes of a MatMul", "MatMul")
def fold_mat_mul(b: Builder, node: Node) -> Tensor:
    lhs, rhs = node.reads()
    left = dims(lhs) if len(dims(lhs)) > 1 else (1, *dims(lhs))
    right = dims(rhs) if len(dims(rhs)) > 1 else (*dims(rhs), 1)
    if math.prod(right[:-2]) == 1:
        return b.MatMul(b.reshape(lhs, (math.prod(left[:-1]), left[-1])), b.reshape(rhs, right[-2:]))
    batch = np.broadcast_shapes(left[:-2], right[:-2])
    lhs, rhs = (
        b.reshape(b.expand(b.reshape(x, shape), (*batch, *shape[-2:])), (math.prod(batch), *shape[-2:]))
        for x, shape in ((lhs, left), (rhs, right))
    )
    return b.MatMul(lhs, rhs)


def _subscripts(node: Node) -> tuple[list[str], str]:
    """An Einsum's terms and result, with letters of their own for the axes of an ellipsis."""
    equation = node.attributes["equation"].replace(" ", "")
    left, arrow, output = equation.partition("->")
    terms = left.split(",")
    require(len(terms) == len(node.inputs))
    hidden = [len(dims(x)) - len(term) + 3 if "..." in term else 0 for term, x in zip(terms, node.inputs, strict=True)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)[: max(hidden)]
    if not arrow:
        output = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    terms = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, hidden, strict=True)]
    require(all(len(term) == len(dims(x)) for term, x in zip(terms, node.inputs, strict=True)))
    return terms, output.replace("...", spare)


def _arrange(b: Builder, x: Tensor, term: str, groups: Sequence[str]) -> Tensor:
    """Order the axes as the groups list them, and merge each group into one axis."""
    sizes = dict(zip(term, dims(x), strict=True))
    x = b.transpose(x, [term.index(letter) for letter in "".join(groups)])
    return b.reshape(x, [math.prod(sizes[letter] for letter in group) for group in groups])


def _simplify_term(b: Builder, x: Tensor, term: str, wanted: str) -> tuple[Tensor, str]:
    """Drop axes of size 1, take diagonals, and sum over the letters that nothing else has."""
    kept = [(letter, length) for letter, length in zip(term, dims(x), strict=True) if length != 1]
    sizes = dict(kept)
    term = "".join(letter for letter, _ in kept)
    x = b.reshape(x, [length for _, length in kept])
    if len(sizes) < len(term):
        require(size(x) <= MAX_VALUE_ELEMENTS and len(set(kept)) == len(sizes) and term.isascii() and term.isalpha())
        flat = np.arange(size(x)).reshape(dims(x))
        diagonal = np.einsum(f"{term}->{''.join(sizes)}", flat)
        x, term = b.reshape(b.take(b.reshape(x, (size(x),)), 0, diagonal), diagonal.shape), "".join(sizes)
    x = b.reduce("ReduceSum", x, [axis for axis, letter in enumerate(term) if letter not in wanted])
    term = "".join(letter for letter in term if letter in wanted)
    return b.reshape(x, [sizes[letter] for letter in term]), term


@rewrite("write Einsum with Transpose, MatMul and ReduceSum", "Einsum")
def lower_einsum(b: Builder, node: Node) -> Tensor:
    terms, output = _subscripts(node)
    x, term = operand(node), terms[0]
    for position in range(1, len(terms)):
        later = output + "".join(terms[position + 1 :])
        y, other = _simplify_term(b, operand(node, position), terms[position], later + term)
        x, term = _simplify_term(b, x, term, later + other)
        y, other = _simplify_term(b, y, other, later + term)
        sizes = dict(zip(term + other, dims(x) + dims(y), strict=True))
        batch = "".join(letter for letter in term if letter in other and letter in later)
        inner = "".join(letter for letter in term if letter in other and letter not in later)
        rows = "".join(letter for letter in term if letter not in other)
        columns = "".join(letter for letter in other if letter not in term)
        lhs, rhs = _arrange(b, x, term, (batch, rows, inner)), _arrange(b, y, other, (batch, inner, columns))
        term = batch + rows + columns
        x = b.reshape(b.MatMul(lhs, rhs) if inner else b.Mul(lhs, rhs), [sizes[letter] for letter in term])
    x, term = _simplify_term(b, x, term, output)
    return b.transpose(x, [term.index(letter) for letter in output if letter in term])
