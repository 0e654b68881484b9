"""The algorithm: lanes play by search, other jobs search stretches of replay again, and the model learns from those."""

import numpy as np
from msgspec.structs import replace

from scrimmage.algorithms.efficientzero.learner import EfficientZeroLearner
from scrimmage.algorithms.efficientzero.settings import EfficientZeroSettings
from scrimmage.algorithms.efficientzero.unrolls import Unrolls
from scrimmage.algorithms.on_lanes import OnLanes
from scrimmage.algorithms.on_replay import OnReplay
from scrimmage.core import pulse
from scrimmage.core.blob import Blob, under
from scrimmage.core.checks import check_arrays, require
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Done, Job, Metrics, Result
from scrimmage.core.protocols import Context, State
from scrimmage.core.seeds import derive, stream
from scrimmage.nets.network import Start
from scrimmage.rollout.lanes import MOST_ROUND_BYTES

REANALYSE = "reanalyse"
USUAL_UPDATES = 32  # in a job
USUAL_BYTES = 2**26  # of a job
OFFLINE_JOBS = 4  # in a round


class EfficientZero(OnReplay[EfficientZeroLearner]):
    Settings = EfficientZeroSettings
    settings: EfficientZeroSettings
    usual_round = 64

    def __init__(self, settings: EfficientZeroSettings, context: Context) -> None:
        super().__init__(settings, context)
        settings.refuse_all_unused(self._design.networks)
        spec = context.spec
        steps = settings.unroll + settings.n_step + settings.frames
        entry_bytes = spec.observation_width * spec.observation_dtype.itemsize + 4 * self._lanes.widths.note + 64
        batch_bytes = settings.minibatch * steps * entry_bytes
        self._job_updates = settings.updates_per_job or int(np.clip(USUAL_BYTES // batch_bytes, 1, USUAL_UPDATES))
        batches = max(self._lanes.decisions * settings.updates_per_step, self._job_updates)
        if (size := batches * batch_bytes) > MOST_ROUND_BYTES:
            raise InputError(
                f"A round's batches could take {size / 2**30:,.1f} GiB, over {MOST_ROUND_BYTES / 2**30:g}. "
                "Lower envs, horizon, minibatch or updates_per_job."
            )

    @staticmethod
    def job_kinds(settings: EfficientZeroSettings) -> dict[str, bool]:
        """A search magnifies the rounding of another kind of machine, so an audit could not tell that from forgery."""
        return dict.fromkeys([*OnLanes.job_kinds(settings), REANALYSE], False)

    def load(self, state: State | None, device: str) -> None:
        super().load(state, device)
        # The weights of each kind of job, and those that reanalysis gets next.
        self._named = dict(state["named"]) if state else dict.fromkeys(("self_play", REANALYSE, "next"), self._agent)

    def state(self) -> State:
        return super().state() | {"named": dict(self._named)}

    def network(self, start: Start) -> EfficientZeroLearner:
        return EfficientZeroLearner(self.settings, start, self.replays[start.number], self._lanes.cap)

    @property
    def _played_out(self) -> bool:
        return self.steps >= self.settings.steps

    @property
    def busy(self) -> bool:
        return any(learner.owed(self._played_out) or learner.planned > learner.updates for learner in self._learners)

    def plan(self, round: int) -> list[Job]:
        settings = self.settings
        jobs = []
        for job in [] if self._played_out else super().plan(round):
            jobs.append(replace(job, inputs=job.inputs | {"agent": self._named["self_play"]}, trust="trusted"))
        for index, learner in enumerate(self._learners):
            owed = learner.owed(self._played_out)
            owed = min(owed, OFFLINE_JOBS * self._job_updates) if self._played_out else owed
            for done in range(0, owed, self._job_updates):
                seed = derive(settings.seed, REANALYSE, index, learner.planned)
                unrolls = learner.draw(min(self._job_updates, owed - done), min(self.steps / settings.steps, 1))
                job = Job(kind=REANALYSE, seed=seed, due=round + settings.lag, trust="trusted")
                inputs = {"agent": self._named[REANALYSE], "unrolls": Blob.of(unrolls._asdict())}
                most_bytes = 2**16 + unrolls.note.nbytes + 4 * len(unrolls.note)
                jobs.append(replace(job, arguments={"network": index}, inputs=inputs, most_bytes=most_bytes))
        return jobs

    def work(self, job: Job) -> Result:
        if job.kind != REANALYSE:
            return super().work(job)
        from scrimmage.nets.planning.searcher import Searcher  # which imports PyTorch

        index = job.arguments["network"]
        context = self._context
        unrolls = Unrolls(**job.inputs["unrolls"].arrays())
        blueprint = self._design.networks[index]
        weights = under(str(index), job.inputs["agent"].arrays())
        searcher = Searcher(blueprint, weights, False, context.code, context.device)
        count = len(unrolls.stack)
        keys = stream(job.seed).integers(2**62, size=count)
        values = np.empty(count, np.float32)
        notes = [unrolls.note[:0]]
        for searched in (True, False):
            positions = np.flatnonzero(unrolls.searched == searched)
            for start in range(0, len(positions), searcher.chunk):
                inputs = blueprint.read(unrolls.stacks(own := positions[start : start + searcher.chunk]))
                if searched:
                    _, note, values[own] = searcher.search(inputs, blueprint.legal(unrolls.legal[own]), keys[own])
                    notes.append(note)
                else:
                    values[own] = searcher.values(inputs)
                pulse.beat()
        return Result(arrays={"values": values, "notes": np.concatenate(notes)})

    def learn(self, done: Done) -> Metrics:
        before = self._clock()
        if self._played_out:  # play that ran ahead is left out, so that a run learns from no more than its steps
            self.discard(done)
            done = [(job, result) for job, result in done if job.lane is None]
        metrics = super().learn(done)
        named = self._named
        settings = self.settings
        if self._clock() // settings.self_play_every > before // settings.self_play_every:
            named["self_play"] = self._agent
        if self._clock() // settings.reanalyse_every > before // settings.reanalyse_every:
            named[REANALYSE] = named["next"]
            named["next"] = self._agent
        return metrics

    def _clock(self) -> int:
        return max(learner.updates for learner in self._learners)

    def update(self, done: Done) -> list[Metrics]:
        found = []
        for job, result in done:
            if job.kind == REANALYSE:
                unrolls = Unrolls(**job.inputs["unrolls"].arrays())
                found.append(self._learners[job.arguments["network"]].update(unrolls, **result.arrays))
                continue
            for learner in self._learners:
                learner.go_online()
            for learner, experience in self.remember([(job, result)]):
                learner.measure(experience)
        return found

    def check_job(self, job: Job) -> None:
        if job.kind != REANALYSE:
            super().check_job(job)
            return
        require(job.inputs["agent"].meta == self._meta, "the agent is not of this run's design")
        require(job.arguments["network"] in range(len(self._design.networks)), "there is no such network")
        options = self._design.networks[job.arguments["network"]].role.actions.options
        require(job.inputs["unrolls"].arrays()["legal"].shape[1:] == (options,), "the masks have another width")

    def check_result(self, job: Job, result: Result) -> None:
        if job.kind != REANALYSE:
            super().check_result(job, result)
            return
        unrolls = Unrolls(**job.inputs["unrolls"].arrays())
        shapes = {"values": unrolls.searched.shape, "notes": unrolls.note[unrolls.searched].shape}
        check_arrays(result.arrays, {name: ("float32", shape) for name, shape in shapes.items()})
        require(not result.metrics and not result.carry, "a reanalysis has no metrics and no carry")
