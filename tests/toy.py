"""A workshop whose jobs do what their kind says, for testing executors."""

import os
import sqlite3
import time
from pathlib import Path

import numpy as np

from scrimmage.core.blob import Blob
from scrimmage.core.errors import InputError
from scrimmage.core.jobs import Job, Result


def job(id, kind="count", lane=None, carry=(), inputs=None, **arguments):
    fields = {"lane": lane, "carry": carry, "inputs": inputs or {}, "arguments": arguments}
    return Job(id=id, kind=kind, seed=0, due=0, trust="sampled", most_bytes=2**24, **fields)


def first_time(path):
    try:
        Path(path).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


class Worker:
    def work(self, job):
        if job.arguments.get("thread"):  # a connection refuses any thread but the one that made it
            vars(self).setdefault("database", sqlite3.connect(":memory:")).execute("select 1")
        if "once" not in job.arguments or first_time(job.arguments["once"]):
            match job.kind:
                case "raise":
                    raise ZeroDivisionError("the reactor melted")
                case "refuse":
                    raise InputError("no such game")
                case "die":
                    os._exit(3)
                case "sleep":
                    time.sleep(job.arguments["seconds"])
        arrays = {name: array for blob in job.inputs.values() for name, array in blob.arrays().items()}
        piece = Blob.of({"length": np.array(len(job.carry))})
        return Result(arrays=arrays, metrics={"pid": os.getpid(), **job.arguments}, carry=(*job.carry, piece))

    def close(self):
        pass

    def shown(self, setup):
        return setup

    def check_result(self, job, result):
        pass
