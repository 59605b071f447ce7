"""Recognises files that are often mistaken for an ONNX model."""

import re

HEAD_BYTES = 4096

_EXPORT = "export it to ONNX first"
_SOURCE = "lint the ONNX model that it was made from"
_SIGNATURES = (
    (
        rb"(\xef\xbb\xbf)?version https://(git-lfs|hawser)\.github\.com/spec/",
        "a Git LFS pointer, not the model; run `git lfs pull`, or check out with `lfs: true`",
    ),
    (rb"/annex/objects/", "a git-annex pointer, not the model; run `git annex get`"),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype\s+html|html|head|body|!--|\?xml)",
        "a saved HTML page, not a model; download the raw file instead (on Hugging Face, /resolve/ and not /blob/)",
    ),
    (rb"(?s).{4}ORTM", f"an ONNX Runtime .ort file, not ONNX; {_SOURCE}"),
    (rb"(?s).{4}TFL3", f"a TFLite model, not ONNX; {_EXPORT}"),
    (rb"GGUF", f"a GGUF model, not ONNX; {_EXPORT}"),
    (rb'(?s).{4}\0{4}\{\s*["}]', f"a safetensors file, which holds only weights; {_EXPORT}"),
    (rb"(?s)PK\x03\x04.*(data\.pkl|constants\.pkl|archive_format)", f"a PyTorch checkpoint, not ONNX; {_EXPORT}"),
    (rb"(?s)PK\x03\x04.*htp\.cache\.", "a bare QNN context binary; lint the _ctx.onnx model that refers to it"),
    (rb"(?s)PK\x03\x04.*(dlc\.metadata|model\.params|model\b)", f"a Qualcomm DLC file, not ONNX; {_SOURCE}"),
    (rb"PK\x03\x04", "a zip archive (such as a PyTorch checkpoint or a DLC file), not an ONNX model"),
    (rb"\x80[\x02-\x05]", f"a Python pickle (such as a PyTorch checkpoint), not ONNX; {_EXPORT}"),
    (rb"\0\0\0[\x01-\x09]\0\0\0[\0-\x09]", "a bare QNN context binary; lint the _ctx.onnx model that refers to it"),
    (rb"\x1f\x8b", "a gzip archive; unpack it first"),
    (rb"\x89HDF", f"an HDF5 file (such as a Keras model), not ONNX; {_EXPORT}"),
)


def identify(head: bytes) -> str | None:
    """What a file that starts with these bytes really is, and what to do about it."""
    return next((f"this is {what}" for pattern, what in _SIGNATURES if re.match(pattern, head)), None)
