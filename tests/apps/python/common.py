"""What the Python applications share."""

import contextlib
import os
import subprocess
import sys
import time

URL = f"redis://127.0.0.1:{int(os.environ['KERMES_PORT'])}"
PATIENCE = 120  # Seconds. Only a failure waits this long.


@contextlib.contextmanager
def worker(*args):
    """Runs a module's command line, then shuts it down as an operator would."""
    with subprocess.Popen([sys.executable, "-m", *args]) as process:
        try:
            yield
        finally:
            process.terminate()
    assert process.returncode == 0, process.returncode


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
