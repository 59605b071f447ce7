"""Trained models that their makers publish in wheels."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import onnx

PADDLE, SILERO = "rapidocr-onnxruntime==1.4.4", "silero-vad==6.3"
DDDDOCR, NUDENET = "ddddocr==1.6.1", "nudenet==3.4.2"


def from_wheel(requirement: str, name: str) -> onnx.ModelProto:
    return onnx.load_from_string(wheel_file(requirement, name))


def wheel_file(requirement: str, name: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, requirement], check=True
        )
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            return wheel.read(next(n for n in wheel.namelist() if n.endswith(f"/{name}")))
