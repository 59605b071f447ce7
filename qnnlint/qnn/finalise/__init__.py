"""What every op check accepts, and then fails when a partition is built, finalised or first run."""

from collections.abc import Mapping

from qnnlint.model.graph import Graph, Node
from qnnlint.model.values import dims_of
from qnnlint.ort.verdict import Failure, Refusal
from qnnlint.qnn.finalise.bindings import clashing_inputs, dropped_inputs
from qnnlint.qnn.finalise.edges import missing_edges, missing_gpu_inputs, wide_edges
from qnnlint.qnn.finalise.scales import unusable_scales
from qnnlint.qnn.finalise.vtcm import long_rows
from qnnlint.qnn.fusions.group_norm import may_lack_bias
from qnnlint.qnn.partition import Partition
from qnnlint.qnn.profile import SM8350, Profile
from qnnlint.qnn.unit import Unit

_CHECKS = (
    missing_edges,
    wide_edges,
    dropped_inputs,
    clashing_inputs,
    long_rows,
    unusable_scales,
)


def failures(graph: Graph, partitions: list[list[Unit]], profile: Profile) -> list[Failure]:
    """`graph` is what finally runs, after the layout rewrite."""
    if not profile.is_htp:  # nothing else of the kind is known of the GPU
        return [failure for units in partitions for failure in missing_gpu_inputs(Partition(graph, units, profile))]
    found: list[Failure] = []
    for units in partitions:
        partition = Partition(graph, units, profile)
        for check in _CHECKS:
            found += check(partition)
        if SM8350.include(profile.chip):
            from qnnlint.qnn.finalise.float32_kernels import clashing_kernels

            found += clashing_kernels(partition)
        for unit in units:
            defects = profile.occurrences("finalise", unit, partition)
            found += (Failure(each.as_refusal(profile), each.nodes) for each in defects)
    return found


def depends_on_layout(graph: Graph, units: list[Unit], refusals: Mapping[Unit, Refusal], profile: Profile) -> bool:
    """Whether Transposes that the runtime moves about could bring on, or cure, one of these failures."""
    return (
        any(tensor.dtype == "int64" and not tensor.stored for tensor in graph.outputs)
        or any(unit.fusion for unit in refusals)
        or SM8350.include(profile.chip)
        or (bool(graph.nodes_of("Reciprocal")) and bool(graph.nodes_of("Conv", "ConvTranspose")))
        or any(unit.fusion == "Rank6ToRank5Fusion" for unit in units)
        or may_lack_bias(graph)
        or any(x.dtype == "float16" and x.rank == 4 for node in graph.nodes_of("Gather") for x in node.reads())
        or (bool(graph.nodes_of("Conv")) and _has_channel_scalings(units, profile))
        or any(_spreads_flat_data(node) for node in graph.nodes_of("Gather"))
        or any(_splits_one_pixel(node) for node in graph.nodes_of("Reshape"))
        or (bool(graph.nodes_of("PRelu")) and _has_inner_slopes(units))
    )


def _spreads_flat_data(gather: Node) -> bool:
    return len(dims_of(gather.input(0))) == 1 < len(dims_of(gather.input(1)))


def _splits_one_pixel(reshape: Node) -> bool:
    return dims_of(reshape.output())[3:] == (1, 1)


def _has_channel_scalings(units: list[Unit], profile: Profile) -> bool:
    from qnnlint.qnn.ops.convolution import is_per_channel_scaling, per_channel_pointwise_depthwise

    return profile.has(per_channel_pointwise_depthwise) and any(map(is_per_channel_scaling, units))


def _has_inner_slopes(units: list[Unit]) -> bool:
    from qnnlint.qnn.ops.activations import has_inner_slope

    return any(map(has_inner_slope, units))
