"""Models for the benchmark: synthetic ones of any size, and three real ones exported on demand."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from qnnlint.model.wire import delimited

WIDTH = 64
WEIGHT_SHAPES = {"Add": (WIDTH,), "Mul": (WIDTH,), "Conv": (4, 4, 1, 1)}


def _model(nodes: list[onnx.NodeProto], weights: list[onnx.TensorProto], *sizes: int) -> onnx.ModelProto:
    ends = [helper.make_tensor_value_info(name, 1, [1, *sizes]) for name in ("t0", nodes[-1].output[0])]
    graph = helper.make_graph(nodes, "benchmark", ends[:1], ends[1:], weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def chain(path: Path, length: int, op_types: tuple[str, ...]) -> Path:
    """`length` nodes that take turns through `op_types`. Each that takes a weight has a small one of its own."""
    sizes = (4, 8, 8) if "Conv" in op_types else (WIDTH,)
    nodes, weights = [], []
    random = np.random.default_rng(0)
    for place in range(length):
        op_type = op_types[place % len(op_types)]
        inputs = [f"t{place}"]
        if shape := WEIGHT_SHAPES.get(op_type):
            inputs.append(f"w{place}")
            weights.append(numpy_helper.from_array(random.uniform(0.5, 1, shape).astype(np.float32), inputs[1]))
        nodes.append(
            helper.make_node(op_type, inputs, [f"t{place + 1}"], name=f"/layer.{place // 20}/{op_type}_{place}")
        )
    onnx.save(_model(nodes, weights, *sizes), path)
    return path


def weighted(path: Path, layers: int, width: int, *, external: bool) -> Path:
    """A stack of MatMuls whose weights are zeros, written as holes so that they take no disk."""
    nodes = [helper.make_node("MatMul", [f"t{n}", f"w{n}"], [f"t{n + 1}"], name=f"matmul{n}") for n in range(layers)]
    weights = [onnx.TensorProto(name=f"w{n}", data_type=1, dims=[width, width]) for n in range(layers)]
    size = 4 * width * width
    if external:
        data = path.with_suffix(".data")
        for number, weight in enumerate(weights):
            weight.data_location = onnx.TensorProto.EXTERNAL
            for key, value in (("location", data.name), ("offset", number * size), ("length", size)):
                weight.external_data.add(key=key, value=str(value))
        path.write_bytes(_model(nodes, weights, width).SerializeToString())
        with data.open("wb") as file:
            file.truncate(layers * size)
        return path
    with path.open("wb") as file:
        file.write(_model(nodes, [], width).SerializeToString())
        for weight in weights:  # protobuf merges each further `graph` field into the first
            field = delimited(7, delimited(5, weight.SerializeToString() + delimited(9, bytes(size))))
            file.write(field[:-size])
            file.seek(size, 1)
        file.truncate()
    return path


def with_constants(path: Path, layers: int, width: int, *, as_nodes: bool) -> Path:
    """A stack of MatMuls that `--fix` has to mend, with its weights in Constant nodes or in initializers."""
    random = np.random.default_rng(0)
    arrays = (random.standard_normal((width, width), np.float32) / width**0.5 for _ in range(layers))
    weights = [numpy_helper.from_array(array, f"w{n}") for n, array in enumerate(arrays)]
    nodes = [helper.make_node("Constant", [], [w.name], name=w.name, value=w) for w in weights if as_nodes]
    nodes += [helper.make_node("MatMul", [f"t{n}", f"w{n}"], [f"t{n + 1}"], name=f"matmul{n}") for n in range(layers)]
    nodes += [helper.make_node("Softsign", [f"t{layers}"], ["soft"]), helper.make_node("Hardmax", ["soft"], ["y"])]
    onnx.save(_model(nodes, [] if as_nodes else weights, width), path)
    return path


def real(folder: Path) -> list[Path]:
    """Static MiniLM, ResNet-50 and distilgpt2. Exporting them, once, needs torch and transformers."""
    makers = {"minilm_static": _minilm, "resnet50": _resnet, "distilgpt2": _distilgpt2}
    for name, make in makers.items():
        if not (folder / f"{name}.onnx").exists():
            make(folder / f"{name}.onnx")
    return [folder / f"{name}.onnx" for name in makers]


def _minilm(path: Path) -> None:
    from huggingface_hub import hf_hub_download
    from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed

    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    make_dim_param_fixed(model.graph, "batch_size", 1)
    make_dim_param_fixed(model.graph, "sequence_length", 128)
    onnx.save(model, path)


def _resnet(path: Path) -> None:
    import torch
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), path, dynamo=True)


def _distilgpt2(path: Path) -> None:
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False).eval()
    inputs = {name: torch.ones(1, 32, dtype=torch.int64) for name in ("input_ids", "attention_mask")}
    torch.onnx.export(model, (), path, kwargs=inputs, dynamo=True)
