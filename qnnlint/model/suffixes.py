"""File name endings of models. The format names are those of `onnx.serialization`."""

ONNX_TEXT = "onnxtxt"
TEXT_PROTO = "textproto"
JSON = "json"

TEXT_SUFFIXES = {
    ".onnxtxt": ONNX_TEXT,
    ".onnxtext": ONNX_TEXT,
    ".textproto": TEXT_PROTO,
    ".txtpb": TEXT_PROTO,
    ".prototxt": TEXT_PROTO,
    ".pbtxt": TEXT_PROTO,
    ".json": JSON,
    ".onnxjson": JSON,
}
# What a folder is searched for. The other endings mostly belong to files that are not models.
SEARCHED_SUFFIXES = (".onnx", ".onnxtxt", ".onnxtext", ".onnxjson")
