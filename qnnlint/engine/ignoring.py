"""Applies the configuration's ignores to what a rule said."""

from collections.abc import Sequence
from dataclasses import replace

from qnnlint.config.settings import Ignore
from qnnlint.rules.rule import Diagnostic


def what_remains(rule_id: str, diagnostic: Diagnostic, ignores: Sequence[Ignore]) -> Diagnostic | None:
    """Ignoring a node at fault hides the nodes that go with it, but never another that is at fault in the same way."""
    relevant = [ignore for ignore in ignores if ignore.covers(rule_id, diagnostic.cause or rule_id)]
    if not relevant:
        return diagnostic
    if not all(ignore.names_nodes for ignore in relevant):
        return None
    kept = [node for node in diagnostic.nodes if not any(ignore.covers_node(node) for ignore in relevant)]
    if len(kept) == len(diagnostic.nodes):
        return diagnostic
    if all(node.op_type != diagnostic.nodes[0].op_type for node in kept):
        return None
    return replace(diagnostic, nodes=kept)
