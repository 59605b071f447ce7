"""An EPContext node's attributes as the provider reads them, and the binary that they lead to."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from qnnlint.model.graph import Node, Tensor
from qnnlint.model.weights import beside
from qnnlint.qnn.context_binary.binary import describe_file, describe_stream
from qnnlint.qnn.context_binary.description import Description, sdk_version

_LONGEST_PATH = 1024


class ContextNode(NamedTuple):
    node: Node

    def text(self, name: str) -> str:
        value = self.node.attributes.get(name)
        return value if isinstance(value, str) else ""

    @property
    def is_genie(self) -> bool:
        """Whether it wraps a language model for the Genie backend."""
        return self.text("ep_context_type") == "dlc" and (
            self._names_qnn or self.text("source").lower() == "qairtexport"
        )

    @property
    def is_qnn(self) -> bool:
        return self._names_qnn and self.text("ep_context_type") in ("", "bin")

    @property
    def _names_qnn(self) -> bool:
        return self.text("source").lower() in ("qnn", "qnnexecutionprovider")

    @property
    def is_main(self) -> bool:
        return bool(self.node.attributes.get("main_context", 1) == 1)

    @property
    def embedded(self) -> bool:
        return bool(self.node.attributes.get("embed_mode", 1) != 0)

    @property
    def multi_soc(self) -> bool:
        return bool(self.node.attributes.get("is_multi_soc_ep_context", 0) != 0)

    @property
    def graph_name(self) -> str:
        """The name in the file, by which the runtime finds the node's graph in a binary."""
        name = self.node.name if self.node.proto is None else self.node.proto.name
        return name if isinstance(name, str) else ""  # protobuf gives bytes for invalid UTF-8

    @property
    def location(self) -> str | None:
        """`ep_cache_context` if it reads like a path; None if it holds a binary."""
        value = self.node.attributes.get("ep_cache_context", "")
        return value if isinstance(value, str) and len(value) <= _LONGEST_PATH and "\0" not in value else None

    @property
    def claims(self) -> Description:
        """What the attributes say. The runtime checks none of it."""
        return Description(sdk=sdk_version(self.text("ep_sdk_version")))

    def describe_embedded(self) -> Description:
        value = self.node.attributes.get("ep_cache_context", b"")
        if isinstance(value, Tensor):
            return describe_stream((chunk.tobytes() for chunk in value.chunks()), value.size or 0)
        data = value.encode(errors="replace") if isinstance(value, str) else value if isinstance(value, bytes) else b""
        return describe_stream([data], len(data))


def leaves_folder(location: str) -> bool:
    """The provider refuses an absolute path, and two dots anywhere, even inside a file's name."""
    return ".." in location or re.match(r"[\\/]|[A-Za-z]:[\\/]", location) is not None


def describe_external(location: str, models: Sequence[Path]) -> Description | None:
    """Describe the binary beside the first of `models` that has it. A path that leaves the folder is never read."""
    if not leaves_folder(location):
        for model in models:
            if path := beside(model, location):
                return describe_file(path)
    return None
