"""What an algorithm is given: a run's worlds, and the agents, runs and code that its settings name."""

from functools import cached_property
from typing import Any

from scrimmage.core.blob import Blob
from scrimmage.core.errors import InputError
from scrimmage.core.protocols import Algorithm, Player, State
from scrimmage.core.settings import EnvSettings, Settings, scored_in, scores_elsewhere
from scrimmage.core.spec import Spec
from scrimmage.engine.folder import RunFolder
from scrimmage.nets.design import design_of, samples
from scrimmage.nets.policy import NetworkPolicy
from scrimmage.recipes import agents, code, files
from scrimmage.recipes.catalogue import make_bot
from scrimmage.recipes.world_factory import WorldFactory
from scrimmage.rollout.lookahead import NetworkSearcher
from scrimmage.rollout.own_bots import OwnBot

KEPT_POLICIES = 4


class Context:
    def __init__(self, settings: EnvSettings, known: code.Code, device: str = "cpu") -> None:
        self.worlds = WorldFactory(settings, known)
        self.device = device
        self.sources: dict[str, str] = {}  # the agents and runs that were looked up, and what each was then
        self.changed: list[str] = []  # how the environment differs from the one that its agent was trained in
        self._settings = settings
        self._code = known
        self._policies: dict[tuple[str, bool], Player] = {}

    @property
    def spec(self) -> Spec:
        return self.worlds.spec

    @cached_property
    def for_evaluation(self) -> "Context":
        values = vars(self._settings)
        if not scores_elsewhere(values):
            return self
        return Context(EnvSettings(**scored_in(values)), self._code, self.device)

    def agent(self, name: str) -> Blob:
        blob = agents.own_bot(name) if code.is_player(name) else agents.find(name).blob
        try:
            self.policy(blob)  # which fails if it cannot play here
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{name} cannot be used: {error}.") from None
        self.sources[name] = blob.name
        return blob if "bot" in blob.meta else agents.bare(blob, code.anonymous)  # volunteers are sent it

    def run(self, name: str) -> tuple[str, State]:
        if not (folder := RunFolder(name.removesuffix(":latest"))).holds_run():
            raise InputError(f"fork and replay_from need a run's folder, which {name} is not. An agent goes with init.")
        algorithm = folder.record().settings["algorithm"]
        if not (checkpoint := folder.checkpoints.load()):
            raise InputError(f"{folder.path} has no checkpoint yet.")
        state, summary = checkpoint
        self.sources[f"the run {name}"] = f"{summary['latest']} {summary['steps']}"
        return algorithm, state["loop"]["course"]["algorithm"]

    def policy(self, agent: Blob, sample: bool | None = None) -> Player:
        greedy = not (samples(agent) if sample is None else sample)
        key = agent.name, greedy
        policy = self._policies.pop(key, None) or self._make_policy(agent, greedy)
        self._policies[key] = policy
        if len(self._policies) > KEPT_POLICIES:
            del self._policies[next(iter(self._policies))]
        return policy

    def _make_policy(self, agent: Blob, greedy: bool) -> Player:
        if name := agent.meta.get("bot"):
            if code.is_player(name):
                return OwnBot(code.plain(name), self.code(name), self.spec)
            return make_bot(name, self._settings.env, self.spec)
        design = design_of(agent)
        if not all(network.is_mlp for network in design.networks):
            from scrimmage.nets.devices import exact_device

            exact_device(self.device)
        policy = NetworkPolicy(agent, design.seating(self.spec), greedy, self.code, self.device)
        return NetworkSearcher(self.spec, policy, design.simulations, not greedy) if design.simulations else policy

    def code(self, name: str) -> Any:
        return code.find(name, self._code)

    def public_name(self, name: str) -> str:
        return code.anonymous(name)

    def algorithm(self, name: str) -> type[Algorithm]:
        return code.find_algorithm(name, self._code)

    def settings(self, values: dict[str, Any]) -> Settings:
        return files.parse(values, self._code)

    def close(self) -> None:
        self.worlds.close()
        if vars(self).get("for_evaluation", self) is not self:
            self.for_evaluation.close()
