"""The spelling of suggested commands. `tests/windows` pastes them into cmd."""

import json
import shutil
import subprocess
import sys

import pytest

from qnnlint.shell import posix_word, unescaped, windows_word
from tests.helpers import AWKWARD_WORDS

ECHO = ["-I", "-S", "-c", "import json,sys;print(json.dumps(sys.argv[1:]))"]


def pasted(shell, words, quote, before=""):
    """The arguments that a program gets when these words are pasted into a shell."""
    if sys.platform == "win32" or not shutil.which(shell[0]):
        pytest.skip(f"needs {shell[0]} on a POSIX system")
    line = before + " ".join(map(quote, [sys.executable, *ECHO, *words]))
    return json.loads(subprocess.run([*shell, line], capture_output=True, check=True, timeout=120).stdout)


def test_sh_reads_posix_words(workdir):
    words = [word for word in AWKWARD_WORDS if word.isprintable()]
    assert pasted(["sh", "-c"], words, posix_word) == words


def test_git_bash_reads_windows_words(workdir):
    words = [word for word in AWKWARD_WORDS if not word.startswith("\\\\")]  # bash halves the two backslashes
    assert list(map(unescaped, pasted(["bash", "-c"], words, windows_word))) == words


@pytest.mark.parametrize("passing", ["Standard", "Legacy"])  # the second is Windows PowerShell 5.1's
def test_powershell_reads_windows_words(workdir, monkeypatch, passing):
    monkeypatch.setenv("POWERSHELL_TELEMETRY_OPTOUT", "1")
    before = f"$PSNativeCommandArgumentPassing = '{passing}'; & "
    arguments = pasted(["pwsh", "-NoProfile", "-Command"], AWKWARD_WORDS, windows_word, before)
    assert list(map(unescaped, arguments)) == AWKWARD_WORDS


@pytest.mark.parametrize(
    ("word", "spelt"),
    [
        ("batch_size=1", "batch_size=1"),
        ("past + 1=8", '"past + 1=8"'),
        (r"C:\PROGRA~1\my model.onnx", r'"C:\PROGRA~1\my model.onnx"'),
        (r"\\wsl$\Debian\a.onnx", r'"\\wsl$\Debian\a.onnx"'),
        (r"a\50%.onnx", r'"escaped:a\50~25~.onnx"'),
    ],
)
def test_only_what_no_quotes_can_hold_is_escaped(word, spelt):
    assert windows_word(word) == spelt
