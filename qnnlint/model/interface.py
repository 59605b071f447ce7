"""What `--dim`, `--shape`, `--const` and `--cut-at` change of a model, and the record of that in a fixed file.

With the record, the configuration that made a fixed model still suits it, and the original can be its `--reference`.
"""

import json
from collections.abc import Mapping
from typing import NamedTuple

RECORD_KEY = "qnnlint.interface"
_VERSION = 1


class InterfaceEdits(NamedTuple):
    dims: Mapping[str, int] = {}
    shapes: Mapping[str, tuple[int, ...]] = {}
    consts: Mapping[str, str] = {}  # each value as `--const` takes it
    cut_at: tuple[str, ...] = ()
    removed_inputs: tuple[str, ...] = ()  # the constants, and the inputs that only the part cut off read

    def then(self, later: "InterfaceEdits") -> "InterfaceEdits":
        return InterfaceEdits(
            {**self.dims, **later.dims},
            {**self.shapes, **later.shapes},
            {**self.consts, **later.consts},
            tuple(dict.fromkeys(self.cut_at + later.cut_at)),
            tuple(dict.fromkeys(self.removed_inputs + later.removed_inputs)),
        )

    def record(self) -> str:
        return json.dumps({"version": _VERSION, **self._asdict()})


def recorded_edits(metadata: Mapping[str, str]) -> InterfaceEdits:
    """What earlier runs of `--fix` wrote into a model. A record that cannot be read counts as none."""
    try:
        record = json.loads(metadata[RECORD_KEY])
        edits = InterfaceEdits(
            {name: int(size) for name, size in record["dims"].items()},
            {name: tuple(map(int, shape)) for name, shape in record["shapes"].items()},
            {name: str(value) for name, value in record["consts"].items()},
            tuple(map(str, record["cut_at"])),
            tuple(map(str, record["removed_inputs"])),
        )
        return edits if record["version"] == _VERSION else InterfaceEdits()
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        return InterfaceEdits()
