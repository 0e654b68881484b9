import json

import pins
import pytest

from scrimmage.trainer import machine

PINNED = json.loads(pins.FILE.read_text())


@pytest.mark.parametrize("name", [name for name in pins.RUNS if name not in pins.PORTABLE])
def test_training_gives_the_pinned_weights(name):
    found = pins.trained(name)
    assert found["sizes"] == pytest.approx(PINNED[name]["sizes"], rel=0.01, abs=1e-3)
    if machine.describe() == PINNED["machine"]:
        assert found["digest"] == PINNED[name]["digest"]
