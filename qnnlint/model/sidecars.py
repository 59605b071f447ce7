"""The sizes that a model's metadata, and the configuration files that are published beside it, give its inputs."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from qnnlint.errors import UsageError
from qnnlint.model.graph import ModelInfo
from qnnlint.text_file import read_text

# What the model is fed outranks what it was built for.
_FILES = ("preprocessor_config.json", "tokenizer_config.json", "config.json")
_POSITIONS = ("model_max_length", "max_position_embeddings", "n_positions")
_SYNONYMS = {"nb_max_frames": "frames", **dict.fromkeys(_POSITIONS, "positions")}


class StatedSize(NamedTuple):
    size: int
    source: str  # `image_size in config.json`


def stated_sizes(info: ModelInfo) -> dict[str, StatedSize]:
    """Each whole number under its own key, and under `height`, `width`, `frames` or `positions` if it is one."""
    sizes: dict[str, StatedSize] = {}
    metadata = {key: _parsed(value) for key, value in info.metadata.items() if len(value) < 100}
    for where, document in (("the model's metadata", metadata), *_documents(info.path)):
        for meaning, key, size in _sizes_in(document):
            if type(size) is int and 0 < size < 1 << 31:
                sizes.setdefault(meaning, StatedSize(size, f"{key} in {where}"))
    return sizes


def _documents(model: Path | None) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Hugging Face keeps the models in a folder called `onnx`, below their configuration. Piper adds `.json`."""
    if model is None:
        return
    folder = model.absolute().parent
    folders = (folder, folder.parent) if folder.name == "onnx" else (folder,)
    for path in (folder / f"{model.name}.json", *(each / name for each in folders for name in _FILES)):
        try:
            document = _parsed(read_text(path)) if path.is_file() else None
        except (OSError, UsageError):
            continue
        if isinstance(document, dict):
            yield path.name, document


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _sizes_in(document: Mapping[str, Any]) -> Iterator[tuple[str, str, object]]:
    """What each size means, its key, and its value."""
    for key, value in _image_sizes(document):
        if isinstance(value, dict):
            value = [value.get("height"), value.get("width")]
        sides = value[-2:] if isinstance(value, list) else [value, value]
        yield from zip(("height", "width"), (key, key), sides, strict=False)
    for key, value in document.items():
        yield _SYNONYMS.get(key, key), key, value


def _image_sizes(document: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    """The keys of transformers, timm and Ultralytics."""
    if document.get("do_center_crop", True):
        yield "crop_size", document.get("crop_size")
    if document.get("do_resize"):
        size = document.get("size")
        # With `crop_pct` the shortest edge is that of a square; otherwise the other edge follows the picture.
        yield "size", size.get("shortest_edge") if isinstance(size, dict) and "crop_pct" in document else size
    for section in (document, document.get("vision_config"), document.get("pretrained_cfg")):
        if isinstance(section, dict):
            yield from ((key, section.get(key)) for key in ("image_size", "imgsz"))
            yield "input_size", size if isinstance(size := section.get("input_size"), list) else None
