"""From the name of an agent to its weights, and the environment that it came from."""

import contextlib
import json
import os
from collections.abc import Callable
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from scrimmage.core import formats
from scrimmage.core.blob import Blob, under
from scrimmage.core.checks import reading, require
from scrimmage.core.errors import DamageError, InputError
from scrimmage.core.protocols import ValueUnits
from scrimmage.engine import migrations
from scrimmage.engine.checkpoints import Summary
from scrimmage.engine.folder import Environment, Record, RunFolder
from scrimmage.engine.store import private_file, read_blob, read_text, user_folder
from scrimmage.nets.design import design_of, samples, with_sampling
from scrimmage.nets.mlp import can_look_ahead
from scrimmage.nets.planning.design import MOST_LOOKAHEAD, MOST_SIMULATIONS, Lookahead
from scrimmage.nets.vetting import check_agent
from scrimmage.recipes import code, identity, imports, sharing, trust
from scrimmage.recipes.catalogue import AGENTS, BOTS, find_bot, look_up

UNSCALED = "This agent was stored without the scale of its values, so they rank situations, but are not returns."

# The callables of this process's own runs, so that it need not pass them again.
code_of_runs: dict[Path, code.Code] = {}


class Stored(NamedTuple):
    blob: Blob
    settings: dict[str, Any]  # that it was trained with
    code: code.Code  # what of the code that they name may be used
    is_own: bool = False  # this user trained it
    is_allowed: bool = False  # or vouches for it
    environment: Environment = Environment()  # that it was trained in
    machine: dict[str, str] = {}  # and on
    withheld: tuple[str, ...] = ()  # the keys, such as env_args.token, that an exported file does without
    known_units: list[ValueUnits] | None = None

    @property
    def trusted(self) -> bool:
        return self.is_own or self.is_allowed

    @property
    def units(self) -> list[ValueUnits]:
        """Of each network's values."""
        usual = ValueUnits(legal_mean=self.settings["algorithm"] == "mcq")
        return self.known_units or [usual] * len(design_of(self.blob).networks)

    @property
    def unscaled(self) -> bool:
        return not self.known_units and self.settings["algorithm"] in migrations.SCALED_VALUES


class Exported(msgspec.Struct, frozen=True):
    """What an agent's file holds beside its design."""

    format: int
    settings: dict[str, Any]
    env_args: str = ""  # once more as text, since a blob sorts its keys and their order may matter
    withheld: tuple[str, ...] = ()
    environment: Environment = Environment()
    machine: dict[str, str] = {}
    units: list[ValueUnits] | None = None
    signature: str = ""  # in format 1


def own_bot(name: str) -> Blob:
    """Like an agent, it does not name its file's folder."""
    return Blob.of({}, {"bot": code.anonymous(name)})


def find(name: Any, allow_env: bool = False) -> Stored:
    """Whoever names a player's code, or passes it, vouches for it."""
    if callable(name) or hasattr(name, "act"):
        label = f"{code.name_of(name).partition('#')[0]}#{id(name):x}"  # two lambdas may differ only in what they hold
        return Stored(own_bot(label), {}, {label: name})
    if not isinstance(name, str | os.PathLike):
        raise InputError(
            f"The agent is {name!r:.80}, but must be a run, an agent's file, a built-in agent or bot, or a function."
        )
    name = os.fspath(name)
    if name.startswith("bot:"):
        return Stored(Blob.of({}, {"bot": name}), {"env": find_bot(name)[0].home}, {})
    if code.is_player(name):
        imports.refresh(name := code.anchored(name))
        return Stored(own_bot(name), {}, {name: code.from_running_script(name)})
    if name.endswith(".onnx"):
        raise InputError(f"{name} is for ONNX Runtime. To use an agent here, export it as .safetensors.")
    if name.endswith(".py"):
        raise InputError(f"Say what in the file is the player: {name}:NAME")
    if name.startswith("builtin:"):
        return _from_file(look_up(AGENTS, name, "bundled agent"), False)
    if os.path.isfile(name):
        return _from_file(Path(name), allow_env)
    path, _, which = name.rpartition(":") if name.endswith((":latest", ":best")) else (name, "", "best")
    folder = RunFolder(path)
    if not os.path.exists(folder.path):
        names = ", ".join([*AGENTS, *BOTS])
        raise InputError(f"There is no agent {name}. Give a run folder, an agent's file, or one of {names}.")
    record = folder.record()

    def weights(summary: Summary) -> tuple[Blob, list[ValueUnits] | None]:
        own = summary["best"] if which == "best" and summary["best"] else summary | {"agent": summary["latest"]}
        check_agent(blob := folder.checkpoints.store.get(own["agent"]))
        return with_sampling(blob, own["samples"]), _checked_units(blob, own["units"])

    if not (found := folder.checkpoints.read(weights)):
        raise InputError(f"{folder.path} has no checkpoint yet.")
    known = code_of(folder, allow_env)
    trained = record.environment, record.history[-1].machine
    return Stored(found[0], record.settings, known, is_own(record), allow_env, *trained, known_units=found[1])


def _checked_units(blob: Blob, units: list[Any] | None) -> list[ValueUnits] | None:
    require(units is None or len(units) == len(design_of(blob).networks), "a network has no units")
    return units and [ValueUnits(*own) for own in units]


def with_simulations(stored: Stored, simulations: Any) -> Stored:
    """An agent without a learned model searches by the game's rules."""
    if simulations is None:
        return stored
    blob = stored.blob
    if "bot" in blob.meta:
        raise InputError("simulations is for a trained agent. The bot that searches is bot:mcts:SIMULATIONS.")
    design = design_of(blob)
    most = MOST_SIMULATIONS if design.networks[0].search else MOST_LOOKAHEAD
    if not isinstance(simulations, Integral) or not 0 <= int(simulations) <= most:
        raise InputError(f"simulations is {simulations!r:.40}, but must be a whole number from 0 to {most}.")
    count = int(simulations)
    weights = blob.arrays()
    networks = []
    for index, (own, units) in enumerate(zip(design.networks, stored.units, strict=True)):
        if own.search:
            networks.append(replace(own, search=replace(own.search, simulations=count)))
        elif can_look_ahead(own, under(str(index), weights)) and design.populations == 1:
            networks.append(replace(own, lookahead=Lookahead(count, units.scale, units.offset)))
        else:
            raise InputError(
                "simulations is for an agent that can search: one of alphazero or efficientzero, or one of ppo that "
                "has a Discrete action, and no memory, central critic or populations."
            )
    return stored._replace(blob=Blob.of(weights, blob.meta | replace(design, networks=tuple(networks)).meta()))


def bare(agent: Blob, rename: Callable[[str], str]) -> Blob:
    """Without what it was exported with, and with other names for its encoders."""
    design = design_of(agent)
    networks = tuple(replace(own, encoder=rename(own.encoder)) for own in design.networks)
    return with_sampling(Blob.of(agent.arrays(), replace(design, networks=networks).meta()), samples(agent))


def checked_sample(stored: Stored, sample: Any) -> bool:
    if sample not in (True, False):
        raise InputError(f"sample is {sample!r:.40}, but must be True, False or None.")
    if sample and "bot" not in stored.blob.meta and not design_of(stored.blob).can_sample:
        raise InputError("This agent learned values, so it has no probabilities to sample by.")
    return bool(sample)


def is_own(record: Record) -> bool:
    return trust.is_own(record.settings, record.environment if record.format > 1 else None, record.signature)


def code_of(folder: RunFolder, allow_env: bool) -> code.Code:
    record = folder.record()
    trusted = allow_env or is_own(record)
    known = trust.code_of(record.settings, record.environment, folder.path, allow_env) if trusted else {}
    return known | code_of_runs.get(folder.path, {})


def trusted_code(folder: RunFolder, allow_env: bool) -> code.Code:
    """For carrying a run on, or redoing it."""
    trust.require_plain_arguments((record := folder.record()).settings, allow_env or is_own(record))
    return code_of(folder, allow_env)


def changes(stored: Stored, known: code.Code) -> list[str]:
    """In the files and packages of its environment. A stranger's files are not looked at."""
    environment = identity.as_found(stored.environment, known)
    return identity.changes(environment if stored.trusted else replace(environment, files={}))


def changes_of(folder: RunFolder) -> list[str]:
    """The same for a run, without importing anything."""
    record = folder.record()
    own = is_own(record)
    known = trust.find_code(record.settings, record.environment, folder.path, allowed=True) if own else {}
    stored = Stored(
        Blob(b""), record.settings, known | code_of_runs.get(folder.path, {}), own, False, record.environment
    )
    return changes(stored, stored.code)


def remember_export(blob: Blob, stored: Stored) -> None:
    """An exported file names no folder. Its owner's copy of what it leaves out is what shows that it is theirs."""
    if stored.is_own:
        places = {sharing.short(name): place for name, place in stored.environment.places.items()}
        with contextlib.suppress(OSError):
            private_file(f"exports/{blob.name}").write_bytes(
                msgspec.json.encode(replace(stored.environment, places=places))
            )


def _remembered(blob: Blob) -> Environment | None:
    with contextlib.suppress(OSError, ValueError):
        return msgspec.json.decode(read_text(user_folder() / "exports" / blob.name), type=Environment)
    return None


def widened(agent: Blob) -> Blob:
    """With 32 bits for any weights that were stored with 16."""
    arrays = agent.arrays()
    halves = {name: own.astype("float32") for name, own in arrays.items() if own.dtype == "float16"}
    return Blob.of(arrays | halves, agent.meta) if halves else agent


def _from_file(path: Path, allow_env: bool) -> Stored:
    try:
        with reading("It"):
            blob = read_blob(path)
            formats.refuse_newer(path, blob.meta["format"], formats.AGENT)
            check_agent(wide := widened(blob))
            found = msgspec.convert(blob.meta, Exported)
            found.settings.update({"env_args": json.loads(found.env_args)} if found.format > 1 else {})
            formats.check_settings(found.settings)
            units = _checked_units(blob, found.units)
    except DamageError as error:
        raise InputError(f"{path} is not an agent's file that can be read. {error}") from None
    environment = _remembered(blob)
    own = bool(environment) or (found.format == 1 and trust.is_own(found.settings, None, found.signature))
    environment = environment or (found.environment if found.format > 1 and not own else Environment())
    known = trust.code_of(found.settings, environment, None, allow_env) if own or allow_env else {}
    settings = found.settings if found.format > 1 else migrations.added_settings(found.settings) | found.settings
    return Stored(wide, settings, known, own, allow_env, environment, found.machine, found.withheld, units)
