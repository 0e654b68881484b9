"""Prints the core dependencies, a line each. With --floors, each is at the lowest version that it allows."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for need in project["dependencies"]:
    print(re.sub(r">=([\d.]+).*", r"~=\1.0", need) if "--floors" in sys.argv else need)
