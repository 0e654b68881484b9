"""Ray contacts outside addresses unless told not to, so its tests run where there is only loopback."""

import subprocess
import sys

import pytest
from support import TESTS


@pytest.mark.slow
def test_ray_in_a_namespace_of_its_own():
    command = [
        TESTS / "offline.sh",
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        TESTS / "ray_cases.py",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=800, cwd=TESTS.parent)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-5000:]
