"""Advice for a decoder with a key-value cache, which fixing its sizes does not make ready for the NPU."""

from qnnlint.model.graph import Graph


def is_from_genai(graph: Graph) -> bool:
    """Whether onnxruntime-genai's model builder wrote the model."""
    return graph.info.producer == "onnxruntime-genai"


def route(graph: Graph) -> str:
    if is_from_genai(graph):
        return "make a prefill and a decode stage with Olive's StaticLLM pass, and lint that bundle"
    return (
        "export the decoder with a cache of fixed length that is written in place, such as transformers' StaticCache, "
        "once for the prompt and once for a single token"
    )
