"""Plans the change that turns a quantised model back into a float one."""

from __future__ import annotations

from collections.abc import Iterator

from qnnlint.model.graph import Node
from qnnlint.rewrites.edit import SAMPLE, Change, Request, change_of
from qnnlint.rewrites.families import quantised
from qnnlint.rewrites.fault import Fault, PlacedModel
from qnnlint.rewrites.rewrite import first_edit
from qnnlint.rewrites.site import Site


def dequantise_model(fault: Fault, model: PlacedModel, request: Request) -> Iterator[Change]:
    """Take out all of the quantisation, the weights' too, which would only be undone on every run."""
    site = Site(model.graph)
    converters = [node for node in model.graph.nodes if node.is_qdq and site.holds(node)]
    if request.sample:
        converters = [node for node in converters if not node.writes()[0].constant][:SAMPLE]
    rewrites = (quantised.dequantise_weights, quantised.strip_qdq, quantised.lower_quantiser)
    edits = [edit for node in converters if (edit := first_edit(rewrites, node, site, request))]
    # A Q needs no edit of its own when it goes with the DQ nodes that read it.
    edits = [edit for edit in edits if edit.node.op_type != "QuantizeLinear" or not _only_dequantised(edit.node, site)]
    if edits and request.unsafe:
        yield change_of(fault, edits)


def _only_dequantised(quantiser: Node, site: Site) -> bool:
    codes = quantiser.output()
    return not site.graph.is_output(codes) and all(reader.is_qdq for reader in site.consumers(codes))
