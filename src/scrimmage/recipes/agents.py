"""From the name of an agent to its weights, and the environment that it came from."""

import os
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from scrimmage.core import formats
from scrimmage.core.blob import Blob
from scrimmage.core.checks import reading
from scrimmage.core.errors import DamageError, InputError
from scrimmage.engine.checkpoints import Summary
from scrimmage.engine.folder import RunFolder
from scrimmage.engine.store import read_blob
from scrimmage.nets.design import design_of
from scrimmage.nets.planning.design import MOST_SIMULATIONS
from scrimmage.nets.vetting import check_agent
from scrimmage.recipes import code
from scrimmage.recipes.catalogue import AGENTS, BOTS, find_bot, look_up

# The callables of this process's own runs, so that it need not pass them again.
code_of_runs: dict[Path, code.Code] = {}


class Stored(NamedTuple):
    blob: Blob
    settings: dict[str, Any]  # that it was trained with
    code: code.Code  # what of the code that they name may be used
    trusted: bool = True  # this user trained it, or vouches for it
    signature: str = ""  # which shows its trainer that this code is theirs


def find(name: str | os.PathLike[str], allow_env: bool = False) -> Stored:
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"The agent is {name!r:.80}, but must be a run, an agent's file, or a built-in agent or bot.")
    name = os.fspath(name)
    if name.startswith("bot:"):
        return Stored(Blob.of({}, {"bot": name}), {"env": find_bot(name)[0].home}, {})
    if name.startswith("builtin:"):
        return _from_file(look_up(AGENTS, name, "bundled agent"), False)
    if os.path.isfile(name):
        return _from_file(Path(name), allow_env)
    path, _, which = name.rpartition(":") if name.endswith((":latest", ":best")) else (name, "", "best")
    folder = RunFolder(path)
    if not os.path.exists(folder.path):
        known = ", ".join([*AGENTS, *BOTS])
        raise InputError(f"There is no agent {name}. Give a run folder, an agent's file, or one of {known}.")
    record = folder.record()

    def weights(summary: Summary) -> Blob:
        best = summary["best"] if which == "best" else None
        check_agent(blob := folder.checkpoints.store.get(best["agent"] if best else summary["latest"]))
        return blob

    if not (blob := folder.checkpoints.read(weights)):
        raise InputError(f"{folder.path} has no checkpoint yet.")
    return Stored(blob, record.settings, *_trust(folder, allow_env), record.signature)


def with_simulations(stored: Stored, simulations: Any) -> Stored:
    if simulations is None:
        return stored
    if not isinstance(simulations, Integral) or not 0 <= int(simulations) <= MOST_SIMULATIONS:
        raise InputError(
            f"simulations is {simulations!r:.40}, but must be a whole number from 0 to {MOST_SIMULATIONS}."
        )
    blob = stored.blob
    if "bot" in blob.meta or not all(own.search for own in design_of(blob).networks):
        raise InputError("simulations is for an agent that plans, as those of efficientzero do.")
    design = design_of(blob)
    networks = (
        replace(own, search=replace(own.search, simulations=int(simulations))) for own in design.networks if own.search
    )
    return stored._replace(blob=Blob.of(blob.arrays(), blob.meta | replace(design, networks=tuple(networks)).meta()))


def trusted_code(folder: RunFolder, allow_env: bool) -> code.Code:
    """For carrying a run on, or redoing it."""
    known, trusted = _trust(folder, allow_env)
    code.require_plain_arguments(folder.record().settings, trusted)
    return known


def _trust(folder: RunFolder, allow_env: bool) -> tuple[code.Code, bool]:
    record = folder.record()
    trusted = allow_env or code.is_own(record.settings, record.signature)
    return (code.named_in_stored(record.settings) if trusted else {}) | code_of_runs.get(folder.path, {}), trusted


def _from_file(path: Path, allow_env: bool) -> Stored:
    try:
        with reading("It"):
            blob = read_blob(path)
            formats.refuse_newer(path, blob.meta["format"], formats.AGENT)
            check_agent(blob)
            settings, signature = blob.meta["settings"], str(blob.meta.get("signature", ""))
            formats.check_settings(settings)
    except DamageError as error:
        raise InputError(f"{path} is not an agent's file that can be read. {error}") from None
    trusted = allow_env or code.is_own(settings, signature)
    return Stored(blob, settings, code.named_in_stored(settings) if trusted else {}, trusted, signature)
