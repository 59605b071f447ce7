"""The two tiny models that show a defect: one that has it, and a near miss that does not."""

from __future__ import annotations

import re
from typing import NamedTuple

_CHOICE = r"\{\{(.*?)\|(.*?)\}\}"


class Examples(NamedTuple):
    """Both models at once, in ONNX's text syntax. In any field, `{{bad|good}}` marks where they differ.

    The outputs are the tensors that nothing reads, and those whose names start with `out`. An input or a constant
    without values gets random ones.
    `y = QDQ<uint8, 0.03, 128>(x)` stands for a QuantizeLinear and a DequantizeLinear with that scale and zero point.
    """

    inputs: str
    nodes: str  # separated by semicolons or line ends
    constants: str = ""
    opset: str = "21"
    quantised: str = ""  # the activation type for ONNX Runtime's quantiser, perhaps followed by `per-channel`
    soc: str = "60"
    options: str = ""  # of the provider, as `KEY=VALUE KEY=VALUE`
    declared: str = ""  # the types of results whose shapes cannot be inferred
    input_range: str = ""  # `LOW:HIGH`; without it, inputs are of unit size

    @property
    def bad(self) -> Examples:
        return Examples(*(re.sub(_CHOICE, r"\1", text, flags=re.DOTALL) for text in self))

    @property
    def good(self) -> Examples:
        return Examples(*(re.sub(_CHOICE, r"\2", text, flags=re.DOTALL) for text in self))

    @property
    def lines(self) -> list[str]:
        """One for each node."""
        return [line.strip() for line in re.split("[;\n]", self.nodes) if line.strip()]

    def __str__(self) -> str:
        setting = [f"opset {self.opset}", f"soc_model={self.soc}", *self.options.split()]
        setting += [f"quantised to {self.quantised}"] if self.quantised else []
        setting += [f"inputs within {self.input_range}"] if self.input_range else []
        constants = f" <{' '.join(self.constants.split())}>" if self.constants else ""
        body = "".join(f"  {line}\n" for line in self.lines)
        return f"# {', '.join(setting)}\n({self.inputs}) => ({self.declared or '...'}){constants} {{\n{body}}}"
