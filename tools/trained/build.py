"""Writes FOLDER/NAME/float.onnx, its quantised forms, and two sets of inputs: `calibration` and `held-out`.

Needs torch, transformers and timm, the Hugging Face hub, and what `tools.trained.data` needs.
"""

import argparse
import itertools
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
from onnxruntime.quantization import QuantType, quantize
from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

from tools.trained.zoo import ZOO, Feeds, simplify

_ACTIVATIONS = {"a16w8": QuantType.QUInt16, "a8w8": QuantType.QUInt8}
_PER_CHANNEL_OPSET = 13


def quantise(source: Path, output: Path, scheme: str, samples: list[Feeds]) -> None:
    """As ONNX Runtime's guide to the QNN provider does it, after its basic optimisations, with per-channel weights."""
    model = onnx.load(source)
    if next(opset.version for opset in model.opset_import if not opset.domain) < _PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, _PER_CHANNEL_OPSET)
    with tempfile.TemporaryDirectory() as folder:
        simplify(model, prepared := Path(folder, "prepared.onnx"))
        remaining = iter(samples)
        reader = SimpleNamespace(get_next=lambda: next(remaining, None))
        types = {"activation_type": _ACTIVATIONS[scheme], "weight_type": QuantType.QInt8}
        quantize(prepared, output, get_qnn_qdq_config(prepared, reader, per_channel=True, **types))


def build(name: str, folder: Path) -> None:
    entry = ZOO[name]
    folder.mkdir(parents=True, exist_ok=True)
    source = entry.build(folder / "float.onnx")
    samples = list(itertools.islice(source(np.random.default_rng(1)), 2 * entry.samples))
    for number, feeds in enumerate(samples):
        part = folder / ("calibration" if number < entry.samples else "held-out")
        part.mkdir(exist_ok=True)
        np.savez(part / f"{number:03}.npz", **feeds)
    for scheme in entry.quantised:
        quantise(folder / "float.onnx", folder / f"{scheme}.onnx", scheme, samples[: entry.samples])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.trained.build", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", metavar="NAME", help=f"of {', '.join(ZOO)} (default: all)")
    arguments = parser.parse_args()
    for chosen in arguments.models or ZOO:
        build(chosen, arguments.folder / chosen)
        print("built", chosen, flush=True)
