"""A full temporary folder is the machine's fault: exit code 2, one line, and no finding about the model."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.models import weighted
from tests.helpers import save

# The folder is a small tmpfs that only this command can see.
MOUNT = 'mount -t tmpfs -o size="$0" tmpfs small && TMPDIR="$PWD/small" exec "$@"'
LARGE_OUTPUT = """g (float[1,8] x) => (float[65536,8] y) <int64[2] shape = {65536, 8}> {
    a = Expand(x, shape)  y = Sigmoid(a) }"""


def with_room_for(size, *words, **options):
    Path("small").mkdir(exist_ok=True)
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, size]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("cannot mount a tmpfs")
    return subprocess.run(
        [*mounted, sys.executable, "-m", "qnnlint", *words, "--format=json"], capture_output=True, **options
    )


def assert_blames_the_folder(run):
    (line,) = run.stderr.decode().splitlines()
    assert f"temporary folder {Path('small').absolute()}: no space left on device" in line
    assert (run.returncode, json.loads(run.stdout)["results"][0]["findings"]) == (2, [])


@pytest.mark.compiler
@pytest.mark.parametrize("size", ["8k", "20k", "24k", "512k"])
def test_the_runtime_check(workdir, size):
    assert_blames_the_folder(with_room_for(size, save(LARGE_OUTPUT), "--runtime-check", "--runs=0"))


@pytest.mark.parametrize("size", ["4k", "16k"])
def test_a_piped_model(workdir, size):
    content = weighted(Path("model.onnx"), 1, 64, external=False).read_bytes()
    assert_blames_the_folder(with_room_for(size, "-", input=content))
