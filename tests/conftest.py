import os
import sys
import tempfile

import pytest
import support
from hypothesis import settings

from scrimmage.core.computer import spare_the_collector

spare_the_collector()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Keeps the key that marks a user's own runs out of the real home folder.
_config = tempfile.TemporaryDirectory()
os.environ["XDG_CONFIG_HOME"] = _config.name
os.environ["SCRIMMAGE_TOKEN"] = "a token for the tests"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import onnxruntime themselves


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # to which training adds an environment's folder
    yield
    while support.started:
        with support.started.pop() as process:
            process.kill()
