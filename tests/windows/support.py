"""The installed command, started as a user of Windows starts it."""

import os
import shutil
import subprocess

from tests.helpers import Run

SECONDS = 300


def program():
    found = shutil.which("qnnlint")
    assert found, "qnnlint is not on PATH"
    return found


def in_cmd(line, **environment):
    """Type a line into cmd."""
    done = subprocess.run(
        f'"{os.environ["COMSPEC"]}" /d /s /c "{line}"',
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=os.environ | environment,
        timeout=SECONDS,
    )
    return Run(done.returncode, done.stdout.decode(), done.stderr.decode())
