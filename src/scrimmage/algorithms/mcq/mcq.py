"""The algorithm: lanes read logs or watch an expert, and later play by a softmax over Q."""

from typing import TYPE_CHECKING

from scrimmage.algorithms.mcq.boltzmann import Boltzmann
from scrimmage.algorithms.mcq.settings import McqSettings
from scrimmage.algorithms.parts import shelf
from scrimmage.algorithms.parts.on_lanes import OnLanes
from scrimmage.core.checks import require
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Done, Job, Metrics, Result
from scrimmage.core.protocols import Stage, State
from scrimmage.nets.trainee import Start

if TYPE_CHECKING:
    from scrimmage.algorithms.mcq.network import Network


class Mcq(OnLanes["Network"]):
    Settings = McqSettings
    settings: McqSettings

    def __init__(self, settings: McqSettings, stage: Stage) -> None:
        if continuous := next((role for role in stage.spec.roles if role.actions.continuous), None):
            raise InputError(f"mcq needs discrete actions, but the agent {continuous}. Use ppo.")
        if settings.offline_steps and not settings.is_taught:
            raise InputError("offline_steps needs games to learn from. Add logs=FOLDER or expert=AGENT.")
        if not settings.offline_steps:
            settings.refuse_unused("offline_steps is 0", "logs")
            settings.refuse_unused("offline_steps and imitation are 0", *["expert"] * (not settings.imitation))
        if not settings.is_taught:
            settings.refuse_unused("there are no logs and no expert", "conservative", "conservative_steps")
        if not settings.logs:
            settings.refuse_unused("no logs are named", "log_games")
        super().__init__(settings, stage)
        self._archive = stage.archive("The setting logs") if settings.logs else None

    @staticmethod
    def job_kinds(settings: McqSettings) -> dict[str, bool]:
        return OnLanes.job_kinds(settings) | ({shelf.READ: False} if settings.logs else {})

    def network(self, start: Start) -> "Network":
        from scrimmage.algorithms.mcq.network import Network  # which imports PyTorch

        return Network(self.settings, start)

    def load(self, state: State | None, device: str) -> None:
        super().load(state, device)
        settings, self._shelf = self.settings, None
        if self._archive and settings.logs and settings.is_offline(self.steps):
            self._shelf = shelf.Shelf(self._archive, settings.logs, settings.seed, state and state["shelf"])

    def state(self) -> State:
        return super().state() | {"shelf": self._shelf and self._shelf.state()}

    def plan(self, round: int) -> list[Job]:
        jobs = super().plan(round)
        if self._shelf and self.settings.is_offline(self.steps):
            return [self._shelf.assign(job, self.settings.log_games) for job in jobs]
        self._shelf = None
        return jobs

    def work(self, job: Job) -> Result:
        if self._archive and job.kind == shelf.READ:
            return shelf.read(job, self._archive, self._lanes)
        own = self.settings
        return self._lanes.work(job, lambda policy: Boltzmann(policy, own.temperature, own.explore, own.top_p))

    def update(self, done: Done) -> list[Metrics]:
        found = [network.learn(own, self.steps) for network, own in self.experience(done)]
        return [*found, self._shelf.note(done)] if self._shelf else found

    def check_job(self, job: Job) -> None:
        if self._archive and job.kind == shelf.READ:
            require(not job.carry, "a lane that reads has no carry")
        else:
            super().check_job(job)
