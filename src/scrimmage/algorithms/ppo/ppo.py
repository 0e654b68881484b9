"""The algorithm: lanes play with the latest weights, and each network learns from its own seats' experience."""

from functools import cached_property

from msgspec.structs import replace

from scrimmage.algorithms.parts import play_checks, whole_lives
from scrimmage.algorithms.parts.experience import Experience
from scrimmage.algorithms.parts.on_lanes import OnLanes
from scrimmage.algorithms.ppo.batch import STATISTICS
from scrimmage.algorithms.ppo.network import Network, Sums
from scrimmage.algorithms.ppo.settings import PpoSettings
from scrimmage.core.blob import prefixed, under
from scrimmage.core.checks import check_arrays, require
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Carry, Done, Job, Metrics, Result
from scrimmage.core.protocols import Stage
from scrimmage.nets.trainee import Start

GRADIENT = "gradient"


class Ppo(OnLanes[Network]):
    Settings = PpoSettings
    settings: PpoSettings

    def __init__(self, settings: PpoSettings, stage: Stage) -> None:
        self._on_workers = settings.compute == "gradients"
        super().__init__(settings, stage, 1024 if self._on_workers else 2048)  # a round of gradients is one update
        if self._on_workers:
            settings.refuse_unused("compute=gradients makes one pass", "epochs", "minibatch")
        else:
            settings.refuse_unused("compute is not gradients", "whole_lives")
        self._whole_lives = settings.whole_lives * self._on_workers
        if not self._whole_lives:
            settings.refuse_unused("whole_lives is 0", "life_cap")
            if self._on_workers:
                settings.refuse_unused("compute=gradients learns from the weights that played", "clip")
        elif self._lanes.widths.memory:
            raise InputError("whole_lives goes with neither lstm nor frames.")
        if not settings.expert:
            settings.refuse_unused("no expert is named", "imitation_weight")
        elif settings.only_actions:
            raise InputError("An expert may choose any action, so it does not go with only_actions.")
        if not any(role.actions.options for role in stage.spec.roles):
            settings.refuse_unused("no action is discrete", "valid_weight")
        if not settings.lstm:
            settings.refuse_unused("lstm is 0", "bptt")
        if len(stage.spec.seats) == 1:
            settings.refuse_unused("the environment has one agent", "central_critic")
        if not any(role.actions.continuous for role in stage.spec.roles):
            settings.refuse_unused("no action is continuous", "log_std")

    @staticmethod
    def job_kinds(settings: PpoSettings) -> dict[str, bool]:
        return {GRADIENT: False} if settings.compute == "gradients" else OnLanes.job_kinds(settings)

    def network(self, start: Start) -> Network:
        return Network(self.settings, start)

    @property
    def _left(self) -> float:
        return 1 - self.steps / self.settings.steps if self.settings.anneal else 1.0

    def plan(self, round: int) -> list[Job]:
        jobs = super().plan(round)
        if not self._on_workers:
            return jobs
        # Nothing short of redoing it can check a gradient, so only trusted workers get these.
        arguments = {"left": self._left, "sums": [list(network.sums) for network in self._networks]}
        room = 8 * len(self._agent.data)
        if self._whole_lives:
            room += self._lanes.most_bytes(jobs[0], self.settings.life_cap + self._whole_lives)
        return [
            replace(job, kind=GRADIENT, arguments=arguments, trust="trusted", most_bytes=job.most_bytes + room)
            for job in jobs
        ]

    def work(self, job: Job) -> Result:
        if self._whole_lives:
            result = whole_lives.work(job, self._lanes.work, self._whole_lives, self.settings.life_cap)
        else:
            result = self._lanes.work(job)
        if job.kind == GRADIENT:
            experience, result.arrays = Experience.join([result.arrays]), {}
            weights, sums = job.inputs["agent"].arrays(), job.arguments["sums"]
            for index, own in self._by_network(experience):
                if own.decided.any():
                    network = self._blanks[index // self._design.populations]
                    network.learner.load(under(str(index), weights))
                    network.sums = Sums(*sums[index])
                    result.arrays |= prefixed(str(index), network.gradient(own, job.arguments["left"]))
        return result

    @cached_property
    def _blanks(self) -> list[Network]:
        """One network of each shape, for the weights of any job and population. Making one costs as much as a job."""
        firsts = range(0, len(self._design.networks), self._design.populations)
        return [self.network(self._start(index, {}, self._stage.device)) for index in firsts]

    def update(self, done: Done) -> list[Metrics]:
        left, arrays = self._left, [result.arrays for _, result in done]
        if self._on_workers:
            gradients = [[*filter(None, (under(str(i), part) for part in arrays))] for i in range(len(self._networks))]
            found = [network.apply(own, left) for network, own in zip(self._networks, gradients, strict=True) if own]
        else:
            found = [network.learn(own, left) for network, own in self.experience(done)]
        return [*found, {"train/learning_rate": self.settings.learning_rate * left}]

    @cached_property
    def _parameter_counts(self) -> list[int]:
        return [network.learner.moments().shape[1] for network in self._blanks]

    def _without_held(self, job: Job, carry: Carry) -> Carry:
        """Checks the lives under way, and returns the rest of a carry."""
        if self._whole_lives and carry:
            whole_lives.check_held(self._lanes, job, carry[0].arrays(), self.settings.life_cap)
        return carry[bool(self._whole_lives) :]

    def check_job(self, job: Job) -> None:
        super().check_job(replace(job, carry=self._without_held(job, job.carry)))

    def check_result(self, job: Job, result: Result) -> None:
        if job.kind != GRADIENT:
            super().check_result(job, result)
            return
        job, rest = replace(job, carry=job.carry[bool(self._whole_lives) :]), self._without_held(job, result.carry)
        stretches = whole_lives.MOST_STRETCHES + 1 if self._whole_lives else 1
        play_checks.check_counts_and_carry(self._lanes, job, replace(result, carry=rest), stretches)
        left = dict(result.arrays)
        for index, blueprint in enumerate(self._design.networks):
            if part := under(str(index), result.arrays):
                shapes = {
                    "gradient": ("float32", (self._parameter_counts[index // self._design.populations],)),
                    "statistics": ("float64", (len(STATISTICS) + 2,)),
                    "inputs": ("float64", (2, blueprint.actor_width + blueprint.overview)),
                    "entries": ("int64", ()),
                    "sums": ("float64", (len(Sums._fields),)),
                }
                check_arrays(part, shapes)
                sums = Sums(*part["sums"])
                require(
                    min(float(part["entries"]), sums.decisions) >= 1 and min(sums.squared_returns, sums.taken) >= 0,
                    "a count is out of range",
                )
                left = {name: array for name, array in left.items() if not name.startswith(f"{index}/")}
        require(not left, "an array belongs to no network")
