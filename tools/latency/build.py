"""python -m tools.latency.build FOLDER [NAME ...]

Writes FOLDER/NAME/PRECISION.onnx with random weights, which change no estimate. What is there already is kept.
Needs torch, torchvision, timm and transformers.
"""

import sys
import types
from pathlib import Path

import torch

from tools.latency.architectures import CALIBRATION, HELD_OUT, Architecture
from tools.trained.build import quantise

# torchvision's compiled ops do not load beside the CPU build of torch, and its model definitions need none.
sys.modules["torchvision._meta_registrations"] = types.ModuleType("_meta_registrations")

_SCHEMES = {"w8a8": "a8w8", "w8a16": "a16w8"}
_OPSET = 20


class Normalised(torch.nn.Module):
    """Qualcomm's vision models take pixels from 0 to 1."""

    def __init__(self, net: torch.nn.Module, rank: int) -> None:
        super().__init__()
        self.net = net
        self.mean, self.deviation = (
            torch.tensor(values).reshape(1, 3, *[1] * (rank - 2)) for values in ([0.49, 0.46, 0.41], [0.23, 0.22, 0.21])
        )

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        is_inception = hasattr(self.net, "transform_input")
        result = self.net(pixels * 2 - 1 if is_inception else (pixels - self.mean) / self.deviation)
        return result["out"] if isinstance(result, dict) else result


class FlatAveragePool(torch.nn.Module):
    """Qualcomm's video models pool in rank 3."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.flatten(2).mean(2)


class MaskedToken(torch.nn.Module):
    """Qualcomm's text models return the likeliest token at one position."""

    def __init__(self, net: torch.nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
        logits = self.net(tokens, attention_mask=(mask[:, None, None] - 1) * 100).logits
        return logits[0].index_select(0, position).argmax(-1)


def _network(architecture: Architecture) -> tuple[torch.nn.Module, dict[str, torch.Tensor]]:
    shape = architecture.shape
    if architecture.library == "transformers":
        import transformers

        kind = getattr(transformers, architecture.model)
        tokens = torch.randint(1000, shape, dtype=torch.int32)
        feeds = {"tokens": tokens, "mask": (tokens > 100).float(), "position": torch.ones(1, dtype=torch.int32)}
        return MaskedToken(kind(kind.config_class(attn_implementation="eager"))), feeds
    if architecture.library == "timm":
        import timm

        net = timm.create_model(architecture.model)
    else:
        import torchvision

        net = torchvision.models.get_model(architecture.model, **architecture.arguments)
    if len(shape) == 5:
        net.avgpool = FlatAveragePool()
    return Normalised(net, len(shape)), {"pixels": torch.rand(shape)}


@torch.no_grad()
def _make_plausible(net: torch.nn.Module, feeds: dict[str, torch.Tensor]) -> None:
    """The exporter merges equal weights, and a quantiser needs activations that neither vanish nor explode."""
    for parameter in net.parameters():
        if parameter.min() == parameter.max():
            parameter += 0.02 * torch.randn_like(parameter)
    norms = [module for module in net.modules() if hasattr(module, "running_mean")]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        net(*(torch.cat([x, torch.rand_like(x)]) for x in feeds.values()))
    net.eval()


def build(architecture: Architecture, folder: Path) -> None:
    paths = {precision: folder / f"{precision}.onnx" for precision in architecture.precisions}
    if all(path.exists() for path in paths.values()):
        return
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    torch.backends.mha.set_fastpath_enabled(False)  # it cannot be exported
    net, feeds = _network(architecture)
    _make_plausible(net.eval(), feeds)
    partial = folder / "partial.onnx"
    with torch.no_grad():
        torch.onnx.export(net, (*feeds.values(),), partial, input_names=[*feeds], opset_version=_OPSET, dynamo=False)
    partial.replace(paths["float"])
    for precision in architecture.quantised:
        quantise(paths["float"], partial, _SCHEMES[precision], [{name: x.numpy() for name, x in feeds.items()}])
        partial.replace(paths[precision])


if __name__ == "__main__":
    for each in (*CALIBRATION, *HELD_OUT):
        if each.name in sys.argv[2:] or not sys.argv[2:]:
            build(each, Path(sys.argv[1], each.name))
            print("built", each.name, flush=True)
