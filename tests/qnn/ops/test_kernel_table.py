"""The committed kernel data is what the probe measures."""

import pytest

from qnnlint.qnn.support import kernel_table
from qnnlint.target.target import MEASURED_RUNTIME
from tools.probe.__main__ import benches
from tools.probe.kernel_specs import KERNELS
from tools.probe.kernels import measure_kernel
from tools.probe.measure import Bench


def test_every_probed_kernel_has_data_of_the_measured_runtime():
    assert kernel_table.contents()["runtime"] == MEASURED_RUNTIME
    assert set(kernel_table.contents()["kernels"]) == set(KERNELS)


@pytest.mark.compiler
@pytest.mark.parametrize(("kernel", "chip_class", "soc"), [("MatMul", "v73", 60), ("AveragePool", "v68q", 93)])
def test_measuring_again_gives_the_same_rows(kernel, chip_class, soc):
    committed = {
        element: {chip_class: row}
        for element, rows in kernel_table.contents()["kernels"][kernel].items()
        for classes, row in rows.items()
        if chip_class in classes.split()
    }
    assert committed
    assert measure_kernel(kernel, {chip_class: Bench(soc, {})}) == committed


def test_classes_that_are_not_measured_keep_their_rows():
    htp = {name: bench for name, bench in benches().items() if bench.backend == "htp"}
    assert measure_kernel("Conv", htp, only=["none"]) == kernel_table.contents()["kernels"]["Conv"]
