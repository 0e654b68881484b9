"""The algorithm: lanes play epsilon-greedily, and each network learns from its memories of its own seats."""

from msgspec.structs import replace

from scrimmage.algorithms.dqn.network import Network
from scrimmage.algorithms.dqn.settings import DqnSettings
from scrimmage.algorithms.parts.exploration import Exploration, Exploring
from scrimmage.algorithms.parts.on_replay import OnReplay
from scrimmage.core.checks import check_range
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Done, Job, Metrics, Result
from scrimmage.core.protocols import Stage
from scrimmage.nets.trainee import Start


class Dqn(OnReplay[Network]):
    Settings = DqnSettings
    settings: DqnSettings

    def __init__(self, settings: DqnSettings, stage: Stage) -> None:
        if continuous := next((role for role in stage.spec.roles if role.actions.continuous), None):
            raise InputError(f"dqn needs discrete actions, but the agent {continuous}. Use ppo.")
        super().__init__(settings, stage, usual_round=512)
        self._explorations = [Exploration(settings, blueprint) for blueprint in self._design.networks]

    def network(self, start: Start) -> Network:
        return Network(self.settings, start, self._lanes.row_count)

    def plan(self, round: int) -> list[Job]:
        return [replace(job, arguments={"epsilon": self.settings.epsilon(self.steps)}) for job in super().plan(round)]

    def work(self, job: Job) -> Result:
        epsilon = float(job.arguments["epsilon"])
        return self._lanes.work(job, lambda policy: Exploring(policy, self._explorations, self._seating, epsilon))

    def update(self, done: Done) -> list[Metrics]:
        self._remember(done)
        found = [network.learn(self.steps / self.settings.steps) for network in self._networks]
        return [*found, {"train/epsilon": done[0][0].arguments["epsilon"]}]

    def check_job(self, job: Job) -> None:
        super().check_job(job)
        check_range("epsilon", float(job.arguments["epsilon"]), 0, 1)
