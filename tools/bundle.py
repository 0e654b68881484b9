"""Bundles a finished run's best agent as builtin:RECIPE, without its critic.

scrimmage train connect4 && python tools/bundle.py connect4 runs/connect4
"""

import sys
from pathlib import Path

import scrimmage
from scrimmage.core.blob import Blob
from scrimmage.engine.folder import FORMAT
from scrimmage.recipes import agents, files

recipe, folder = sys.argv[1:]
run = scrimmage.info(folder)
as_published = files.write(files.parse(run.settings)) == files.write(files.parse(files.read(recipe)))
if run.status != "finished" or not run.exact or not as_published or len(run.history) > 1:
    sys.exit(f"{folder} is not a finished, exact and unchanged run of the recipe {recipe}.")
best = agents.find(folder).blob
origin = {"command": f"scrimmage train {recipe}", "settings": run.settings, "machine": run.history[0]["machine"]}
actor = {name: array for name, array in best.arrays().items() if "/critic." not in name}
path = Path(agents.__file__).parent / "agents" / f"{recipe}.safetensors"
path.write_bytes(Blob.of(actor, best.meta | origin | {"format": FORMAT, "best": run.best}).data)
print(f"{path}: {path.stat().st_size:,} bytes")
