"""Names from a model: always text, and unique where they label a node."""

import re
from collections import Counter
from collections.abc import Sequence

from qnnlint.model.graph import Node, Tensor


def text(name: str | bytes) -> str:
    """Protobuf hands over a name that is not UTF-8 as bytes."""
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def label_nodes(nodes: Sequence[Node]) -> None:
    """Label each unnamed or duplicate-named node by its first output, which does not move when nodes are reordered."""
    uses = Counter([node.name for node in nodes])
    if len(uses) == len(nodes) and "" not in uses:
        return
    taken = {name for name, times in uses.items() if times == 1}
    for node in nodes:
        if node.name and uses[node.name] == 1:
            continue
        output = next((tensor.name for tensor in node.writes()), "")
        stem = label = f"{node.name or node.op_type}({output})"
        while label in taken:  # sibling subgraphs may reuse a tensor's name
            uses[stem] += 1
            label = f"{stem}#{uses[stem] + 1}"
        taken.add(label)
        node.name = label


def is_mask(tensor: Tensor) -> bool:
    """Whether an input is named as a mask."""
    return bool(re.search(r"mask(?!ed)", tensor.name, re.IGNORECASE))
