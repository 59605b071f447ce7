"""Where strides and dilations together fail. A kernel of 1 spares nothing, and its dilation is simply dropped."""

import pytest

import qnnlint
from qnnlint.qnn.examples import Examples
from tools import defects, oracle

# The input, the weight, the Conv's attributes beside its dilations of 2, and what becomes of the session.
CASES = [
    ("4,12,12", "8,4,1,1", "strides = [2, 2]", "fails"),
    ("4,12,12", "7,4,3,3", "strides = [2, 2]", "ok"),
    ("6,4,4", "6,3,1,1", "strides = [2, 2], group = 2", "ok"),
    ("4,12,12", "5,4,3,3", "strides = [2, 1]", "fails"),
    ("4,12,11", "5,4,3,3", "strides = [2, 1]", "ok"),
    ("4,12,20", "7,4,3,3", "strides = [2, 2]", "fails"),
    ("4,12,12", "4,4,3,3", "strides = [2, 1]", "ok"),
    ("4,5,5", "8,4,3,3", "strides = [2, 2]", "ok"),
    ("8,12,12", "8,1,3,3", "strides = [2, 2], group = 8", "ok"),
    ("8,12,12", "8,1,1,1", "strides = [2, 2], group = 8", "fails"),
    ("8,12,12", "8,1,5,5", "strides = [2, 2], group = 8", "fails"),
]
each_case = pytest.mark.parametrize(("image", "weight", "attributes", "session"), CASES)


def build(image, weight, attributes):
    nodes = f"y = Conv<dilations = [2, 2], {attributes}>(x, w)"
    return defects.build(Examples(f"float[1,{image}] x", nodes, f"float[{weight}] w", quantised="uint16"))[0]


@each_case
def test_prediction(image, weight, attributes, session):
    result = qnnlint.lint(build(image, weight, attributes))
    assert result.placement.session == session
    offers_removal = any(finding.help.startswith("remove the dilations") for finding in result.findings)
    assert offers_removal == (session == "fails" and weight.endswith("1,1"))


@pytest.mark.compiler
@each_case
def test_on_the_compiler(image, weight, attributes, session):
    assert oracle.ask(build(image, weight, attributes)).session == session
