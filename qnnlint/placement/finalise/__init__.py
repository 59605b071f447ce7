"""What every op check accepts, and then fails when a partition is built, finalised or first run."""

from qnnlint.model.graph import Graph
from qnnlint.placement.finalise.context_size import oversized_context
from qnnlint.placement.finalise.edges import missing_edges, wide_edges
from qnnlint.placement.finalise.partition import Partition
from qnnlint.placement.finalise.rms_norm import gamma_first
from qnnlint.placement.finalise.scales import unusable_scales
from qnnlint.placement.finalise.vtcm import long_rows
from qnnlint.placement.unit import Unit
from qnnlint.placement.verdict import Failure
from qnnlint.target import Target


def failures(graph: Graph, partitions: list[list[Unit]], target: Target) -> list[Failure]:
    """`graph` is what finally runs, after the layout rewrite. Nothing of the kind is known of the GPU."""
    if not target.is_htp:
        return []
    found = list(oversized_context(partitions))
    for units in partitions:
        partition = Partition(graph, units)
        found += missing_edges(partition)
        found += wide_edges(partition)
        found += long_rows(partition, target)
        found += gamma_first(partition)
        found += unusable_scales(partition)
    return found
