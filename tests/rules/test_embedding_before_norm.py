import numpy as np
import pytest
from onnx import numpy_helper

import qnnlint
from tests.helpers import findings_of, parse

MODEL = """g (int32[4] ids) => (float[4,64] y) <float two = {2}, int64[1] last = {-1}, float epsilon = {1e-6}> {
    rows = Gather(table, ids)
    x = Cast<to = 1>(rows)
    square = Pow(x, two)
    mean = ReduceMean(square, last)
    steadied = Add(mean, epsilon)
    root = Sqrt(steadied)
    y = Div(x, root)
}"""


@pytest.mark.parametrize(("peak", "severity"), [(800, "warning"), (8, "note")])
def test_a_table_too_large_to_read_is_judged_by_its_first_rows(peak, severity):
    model, table = parse(MODEL), np.ones((8192, 64), np.float32)
    table[1, 5] = peak
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    assert [finding.severity for finding in findings_of(qnnlint.lint(model), "fp16-norm-overflow")] == [severity]
