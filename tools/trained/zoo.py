"""The trained models, at small input sizes. Each builder writes a float model and returns a source of its inputs."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

from tools.trained import data
from tools.trained.wheels import DDDDOCR, NUDENET, PADDLE, SILERO, from_wheel

Feeds = dict[str, np.ndarray]
Source = Callable[[np.random.Generator], Iterator[Feeds]]
_TOKENS = 24
_QUIET = 0.02
_MILD_MASK = -20.0


class Entry(NamedTuple):
    build: Callable[[Path], Source]
    quantised: tuple[str, ...] = ()  # the schemes that it is also quantised with
    samples: int = 16
    set_aside: bool = False  # when the estimate of 8-bit rounding was fitted


def simplify(model: onnx.ModelProto, path: Path) -> None:
    """Writes the model after ONNX Runtime's basic optimisations."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    ort.InferenceSession(model.SerializeToString(), options)


def _save_static(model: onnx.ModelProto, path: Path, source: Source) -> Source:
    sample = next(source(np.random.default_rng(0)))
    for value in model.graph.input:
        for dim, size in zip(value.type.tensor_type.shape.dim, sample[value.name].shape, strict=True):
            dim.dim_value = size
    for dim in (dim for value in model.graph.output for dim in value.type.tensor_type.shape.dim):
        dim.Clear()
    del model.graph.value_info[:]
    onnx.save(model, path)
    return source


def _packaged(
    wheel: str, name: str, images: Callable[[np.random.Generator], Iterator[np.ndarray]], path: Path
) -> Source:
    model = from_wheel(wheel, name)
    return _save_static(model, path, lambda random: ({model.graph.input[0].name: x} for x in images(random)))


_paddle = partial(_packaged, PADDLE)


def _pages_as_bytes(random: np.random.Generator) -> Iterator[np.ndarray]:
    return ((page + 1) * 127.5 for page in data.pages(random, 160, 160))


def _silero(path: Path) -> Source:
    def source(random: np.random.Generator) -> Iterator[Feeds]:
        for audio in data.speech(random, _QUIET):
            for start in range(0, len(audio) - 576, 512):
                chunk, state = audio[None, start : start + 576], np.zeros((2, 1, 128), np.float32)
                yield {"input": chunk, "state": state, "sr": np.array(data.RATE)}

    return _save_static(from_wheel(SILERO, "silero_vad_16k_op15.onnx"), path, source)


def _tokens(name: str, *keys: str) -> Source:
    from transformers import AutoTokenizer

    tokeniser = AutoTokenizer.from_pretrained(name)
    tokeniser.pad_token = tokeniser.pad_token or tokeniser.eos_token

    def source(random: np.random.Generator) -> Iterator[Feeds]:
        for sentence in data.sentences(random):
            found = tokeniser([sentence], padding="max_length", max_length=_TOKENS, truncation=True)
            yield {key: np.array(found.get(key, [[0] * _TOKENS])) for key in keys}

    return source


def _hub_minilm(path: Path) -> Source:
    from huggingface_hub import hf_hub_download

    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    keys = ("input_ids", "attention_mask", "token_type_ids")
    return _save_static(model, path, _tokens("sentence-transformers/all-MiniLM-L6-v2", *keys))


def _export(network: Any, call: Callable[..., Any], source: Source, path: Path, opset: int) -> Source:
    """Opsets before 18 go through the TorchScript exporter, and the others through dynamo."""
    import torch

    class Wrapped(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.net = network

        def forward(self, *inputs: Any) -> Any:
            return call(self.net, *inputs)

    sample = next(source(np.random.default_rng(0)))
    inputs = tuple(map(torch.from_numpy, sample.values()))
    options = {"opset_version": opset, "dynamo": opset >= 18, "external_data": False, "verbose": False}
    torch.onnx.export(Wrapped().eval(), inputs, path, input_names=list(sample), output_names=["output"], **options)
    return source


def _pretrained(kind: str, name: str, **changes: Any) -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(name, attn_implementation="eager", **changes).float()


def _text(kind: str, name: str, opset: int, path: Path) -> Source:
    def call(net: Any, ids: Any, mask: Any) -> Any:
        return net(input_ids=ids, attention_mask=mask, use_cache=False)[0]

    return _export(_pretrained(kind, name), call, _tokens(name, "input_ids", "attention_mask"), path, opset)


def _unpadded(name: str, layers: int, opset: int, path: Path) -> Source:
    """The first layers of a text model, with no mask that would spoil 8 bits by itself."""
    from transformers import AutoTokenizer

    tokeniser = AutoTokenizer.from_pretrained(name)

    def source(random: np.random.Generator) -> Iterator[Feeds]:
        sentences = data.sentences(random)
        while text := " ".join(itertools.islice(sentences, 5)):
            yield {"input_ids": np.array(tokeniser([text], max_length=_TOKENS, truncation=True)["input_ids"])}

    network = _pretrained("AutoModel", name, num_hidden_layers=layers)
    _export(network, lambda net, ids: net(input_ids=ids, use_cache=False)[0], source, path, opset)
    simplify(onnx.load(path), path)
    model = onnx.load(path)
    for tensor in (tensor for tensor in model.graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT):
        if (is_mask := (values := onnx.numpy_helper.to_array(tensor)) < -1e4).any():
            tensor.CopyFrom(
                onnx.numpy_helper.from_array(np.where(is_mask, np.float32(_MILD_MASK), values), tensor.name)
            )
    onnx.save(model, path)
    return source


def _photographs(side: int) -> Source:
    return lambda random: ({"image": x} for x in data.photographs(random, side))


def _resnet(path: Path) -> Source:
    network = _pretrained("AutoModelForImageClassification", "microsoft/resnet-50")
    return _export(network, lambda net, x: net(x)[0], _photographs(96), path, 13)


def _dinov2(path: Path) -> Source:
    network = _pretrained("AutoModel", "facebook/dinov2-small")
    return _export(network, lambda net, x: net(x)[0], _photographs(56), path, 20)


def _timm(name: str, path: Path) -> Source:
    import timm

    network = timm.create_model(name, pretrained=True, exportable=True)
    return _export(network, lambda net, x: net(x), _photographs(160), path, 17)


def _vit(path: Path) -> Source:
    network = _pretrained("AutoModel", "google/vit-base-patch16-224", num_hidden_layers=6)
    return _export(network, lambda net, x: net(x, interpolate_pos_encoding=True)[0], _photographs(80), path, 17)


def _detr(path: Path) -> Source:
    network = _pretrained("AutoModelForObjectDetection", "facebook/detr-resnet-50")
    return _export(network, lambda net, x: net(x).logits, _photographs(128), path, 17)


def _whisper_encoder(path: Path) -> Source:
    """Cut to one second of audio."""
    import torch
    from transformers import AutoFeatureExtractor

    name, positions = "openai/whisper-tiny", 50
    encoder, features = _pretrained("AutoModel", name).encoder, AutoFeatureExtractor.from_pretrained(name)
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[:positions])
    encoder.config.max_source_positions = positions

    def source(random: np.random.Generator) -> Iterator[Feeds]:
        for audio in data.speech(random):
            mel = features(audio, sampling_rate=data.RATE, return_tensors="np").input_features
            yield {"mel": np.ascontiguousarray(mel[..., : 2 * positions])}

    return _export(encoder, lambda net, x: net(x)[0], source, path, 17)


def _wav2vec2_features(path: Path) -> Source:
    """The convolutions that turn a quarter of a second of audio into features."""

    def source(random: np.random.Generator) -> Iterator[Feeds]:
        for audio in data.speech(random):
            yield {"audio": ((audio - audio.mean()) / audio.std())[None, : data.RATE // 4]}

    def call(net: Any, audio: Any) -> Any:
        return net.feature_projection(net.feature_extractor(audio).transpose(1, 2))[0]

    return _export(_pretrained("AutoModel", "facebook/wav2vec2-base-960h"), call, source, path, 17)


_BOTH, _EIGHT = ("a16w8", "a8w8"), ("a8w8",)
_CLASSIFIER = "AutoModelForSequenceClassification"
ZOO = {
    "ocr-recogniser": Entry(partial(_paddle, "ch_PP-OCRv4_rec_infer.onnx", partial(data.text_lines, width=320)), _BOTH),
    "ocr-detector": Entry(
        partial(_paddle, "ch_PP-OCRv4_det_infer.onnx", partial(data.pages, height=96, width=160)), _BOTH
    ),
    "ocr-direction": Entry(
        partial(_paddle, "ch_ppocr_mobile_v2.0_cls_infer.onnx", partial(data.text_lines, width=192)), _BOTH
    ),
    "silero-vad": Entry(_silero, samples=105),
    "minilm": Entry(_hub_minilm, ("a16w8",)),
    "resnet50": Entry(_resnet, _BOTH),
    "whisper-encoder": Entry(_whisper_encoder, _BOTH),
    "dinov2": Entry(_dinov2, _BOTH),
    "wav2vec2-features": Entry(_wav2vec2_features, _BOTH),
    "reranker": Entry(partial(_text, _CLASSIFIER, "cross-encoder/ms-marco-MiniLM-L6-v2", 20)),
    "t5-encoder": Entry(partial(_text, "T5EncoderModel", "google-t5/t5-small", 17)),
    "distilgpt2": Entry(partial(_text, "AutoModel", "distilbert/distilgpt2", 20)),
    "bert": Entry(partial(_unpadded, "google-bert/bert-base-cased", 4, 17), _BOTH),
    "distilbert": Entry(partial(_unpadded, "distilbert/distilbert-base-uncased", 6, 17), _EIGHT),
    "mobilenet-v3": Entry(partial(_timm, "mobilenetv3_small_100.lamb_in1k"), _BOTH),
    "yolox": Entry(partial(_packaged, DDDDOCR, "common_det.onnx", _pages_as_bytes), _BOTH),
    "captcha": Entry(partial(_packaged, DDDDOCR, "common.onnx", data.words), _BOTH),
    "efficientnet": Entry(partial(_timm, "efficientnet_b0.ra_in1k"), _BOTH, set_aside=True),
    "resnet18": Entry(partial(_timm, "resnet18.a1_in1k"), _EIGHT, set_aside=True),
    "vit": Entry(_vit, _BOTH, set_aside=True),
    "detr": Entry(_detr, _EIGHT, set_aside=True),
    "roberta": Entry(partial(_unpadded, "FacebookAI/roberta-base", 6, 17), _EIGHT, set_aside=True),
    "mpnet": Entry(partial(_unpadded, "sentence-transformers/all-mpnet-base-v2", 6, 17), _EIGHT, set_aside=True),
    "smollm2": Entry(partial(_unpadded, "HuggingFaceTB/SmolLM2-135M-Instruct", 6, 20), _BOTH, set_aside=True),
    "yolov8": Entry(
        partial(_packaged, NUDENET, "320n.onnx", partial(data.photographs, side=160, centred=False)),
        _BOTH,
        set_aside=True,
    ),
}
