import importlib.util
import os
import platform
import sys
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

HAS_COMPILER = (
    sys.platform == "linux"
    and platform.machine() == "x86_64"
    and importlib.util.find_spec("onnxruntime_qnn") is not None
)


def pytest_runtest_setup(item):
    if item.get_closest_marker("compiler") and not HAS_COMPILER:
        pytest.skip("needs onnxruntime-qnn on x86-64 Linux")


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty repository root as the working folder."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    for name in ("FORCE_COLOR", "NO_COLOR", "QNNLINT_DEBUG"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


@pytest.fixture(scope="session")
def minilm():
    """Xenova/all-MiniLM-L6-v2, where the Hugging Face cache puts it."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    except Exception as error:
        pytest.skip(f"cannot download the model: {error}")


@pytest.fixture(scope="session")
def simulator():
    from tools.sweep.simulator import Simulator

    simulator = Simulator()
    yield simulator
    simulator.close()
