"""The algorithm: lanes play with the latest weights, and each network learns from its own seats' experience."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from scrimmage.algorithms.parts import lanes, play_checks
from scrimmage.algorithms.parts.experience import Experience
from scrimmage.algorithms.parts.opponents import Opponents
from scrimmage.algorithms.ppo.batch import STATISTICS
from scrimmage.algorithms.ppo.network import Network
from scrimmage.algorithms.ppo.settings import PpoSettings
from scrimmage.core.blob import Arrays, Blob, prefixed, under
from scrimmage.core.checks import check_arrays, require
from scrimmage.core.jobs import Done, Job, Metrics, Result
from scrimmage.core.protocols import Stage, State
from scrimmage.core.seeds import derive
from scrimmage.kernels.returns import SEEN
from scrimmage.nets.design import design

GRADIENT = "gradient"
JOB_KINDS = (lanes.PLAY, GRADIENT)


class Ppo:
    def __init__(self, settings: PpoSettings, stage: Stage) -> None:
        self._settings, self._stage = settings, stage
        self._design = design(settings, stage.spec)
        self._seating, self._meta = np.array(self._design.seating(stage.spec)), self._design.meta()
        self._on_workers = settings.compute == "gradients"
        memory_size = max(blueprint.memory_size for blueprint in self._design.networks)
        usual_round = 1024 if self._on_workers else 2048  # a round of gradients makes only one update
        self._lanes = lanes.Lanes(settings, stage, memory_size, settings.central_critic, usual_round)
        if self._on_workers:
            settings.refuse_unused("compute=gradients makes one unclipped pass", "epochs", "minibatch", "clip")
        if not settings.lstm:
            settings.refuse_unused("lstm is 0", "bptt")
        if not any(role.actions.continuous for role in stage.spec.roles):
            settings.refuse_unused("no action is continuous", "log_std")

    def load(self, state: State | None, device: str) -> None:
        self._networks = [
            self._network(index, device, state["agent"], state["networks"][index])
            if state
            else self._network(index, device)
            for index in range(len(self._design.networks))
        ]
        self._opponents = Opponents(self._settings, self._stage, state and state["opponents"])
        self.steps: int = state["steps"] if state else 0
        self._planned: int = state["planned"] if state else 0
        self._publish()

    def state(self) -> State:
        own = {"steps": self.steps, "planned": self._planned, "agent": self._agent}
        return own | {"networks": [network.state() for network in self._networks], "opponents": self._opponents.state()}

    def _network(self, index: int, device: str, agent: Blob | None = None, state: State | None = None) -> Network:
        state = (state or {}) | ({"weights": under(str(index), agent.arrays())} if agent else {})
        seed = derive(self._settings.seed, "network", index)
        return Network(self._settings, self._stage, self._design.networks[index], seed, device, state)

    def _publish(self) -> None:
        weights: Arrays = {}
        for index, network in enumerate(self._networks):
            weights |= prefixed(str(index), network.learner.weights())
        self._agent, self.updates = Blob.of(weights, self._meta), sum(network.updates for network in self._networks)

    def agent(self) -> Blob:
        return self._agent

    @property
    def _left(self) -> float:
        return 1 - self.steps / self._settings.steps if self._settings.anneal else 1.0

    def plan(self, round: int) -> list[Job]:
        self._planned += 1
        jobs = self._lanes.plan(round, self._planned, self._agent, self._opponents)
        if not self._on_workers:
            return jobs
        # Nothing short of redoing it can check a gradient, so only trusted workers get these.
        arguments = {"left": self._left, "returns": [network.returns for network in self._networks]}
        room = 8 * len(self._agent.data)
        return [
            replace(job, kind=GRADIENT, arguments=arguments, trust="trusted", most_bytes=job.most_bytes + room)
            for job in jobs
        ]

    def work(self, job: Job) -> Result:
        result = self._lanes.work(job)
        if job.kind == GRADIENT:
            experience, result.arrays = Experience.join([result.arrays]), {}
            for index, own in self._by_network(experience):
                state = {"returns": job.arguments["returns"][index]}
                network = self._network(index, self._stage.device, job.inputs["agent"], state)
                result.arrays |= prefixed(str(index), network.gradient(own, job.arguments["left"]))
        return result

    def _by_network(self, experience: Experience) -> Iterator[tuple[int, Experience]]:
        """Only networks that played are updated."""
        for index in range(len(self._design.networks)):
            own = experience.select(self._seating[experience.seat] == index)
            if (own.kind != SEEN).any():
                yield index, own

    def learn(self, done: Done) -> Metrics:
        left, arrays = self._left, [result.arrays for _, result in done]
        if self._on_workers:
            gradients = [[*filter(None, (under(str(i), part) for part in arrays))] for i in range(len(self._networks))]
            found = [network.apply(own, left) for network, own in zip(self._networks, gradients, strict=True) if own]
        else:
            found = [self._networks[index].learn(own, left) for index, own in self._by_network(Experience.join(arrays))]
        decisions, metrics, scores = lanes.gather(done)
        self.steps += decisions
        self._publish()
        for name in found[0] if found else ():
            metrics[f"loss/{name}"] = sum(statistics[name] for statistics in found) / len(found)
        metrics["train/learning_rate"] = self._settings.learning_rate * left
        return metrics | self._opponents.update(scores, self._agent, self.steps)

    def check_job(self, job: Job) -> None:
        play_checks.check_job(self._lanes, job, self._meta)

    def check_result(self, job: Job, result: Result) -> None:
        play_checks.check_counts_and_carry(self._lanes, job, result)
        if job.kind != GRADIENT:
            play_checks.check_experience(self._lanes, job, result)
            return
        left = dict(result.arrays)
        for index, blueprint in enumerate(self._design.networks):
            if part := under(str(index), result.arrays):
                size = self._network(index, "cpu", job.inputs["agent"]).learner.moments().shape[1]
                shapes = {
                    "gradient": ("float32", (size,)),
                    "statistics": ("float64", (len(STATISTICS) + 1,)),
                    "inputs": ("float64", (2, blueprint.actor_width + blueprint.overview)),
                    "entries": ("int64", ()),
                    "returns": ("float64", (4,)),
                }
                check_arrays(part, shapes)
                require(
                    min(part["entries"], part["returns"][0]) >= 1 and min(part["returns"][1::2]) >= 0,
                    "a count is out of range",
                )
                left = {name: array for name, array in left.items() if not name.startswith(f"{index}/")}
        require(not left, "an array belongs to no network")

    def agrees(self, claim: Result, replay: Result) -> bool:
        return play_checks.agrees(claim, replay)
