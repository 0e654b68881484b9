"""Puts a run of each algorithm through 143 faults, on local workers, Ray and volunteers. Then it redoes it calmly.

python benchmarks/chaos.py [ALGORITHM...]          (Linux, as root; needs unshare, nsenter and ip)

Each stage runs in network namespaces of its own. After each fault the run has to get further.
"""

import asyncio
import contextlib
import ctypes
import json
import os
import random
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

HERE = Path(__file__).absolute()
sys.path.append(str(HERE.parents[1] / "tests"))
from support import COMMAND, alive, children, descendants, wait_until  # noqa: E402

ENDLESS = "steps=1e8 eval_every=5000 eval_episodes=2"
LANES = f"{ENDLESS} envs=4 lanes=4 horizon=48 lag=1 hidden=[16]"
REPLAY = f"{LANES} learning_starts=100 replay=5000 minibatch=16 updates_per_step=0.03"
RUNS = {
    "ppo": ("pendulum", f"{LANES} epochs=1"),
    "sac": ("pendulum", REPLAY),
    "dqn": ("cartpole", f"{REPLAY} priority=0.6"),
    "mcq": ("cartpole", f"{LANES} epochs=1"),
    "es": ("pendulum", f"{ENDLESS} pairs=4 episode_cap=24"),
    "efficientzero": ("cartpole", f"{REPLAY} simulations=2 considered=2"),
    "alphazero": ("Hex", f"{REPLAY} simulations=2"),
}
UNCONFIRMED = "es", "efficientzero"  # whose jobs only trusted volunteers get
TRAINER, GATEWAY, PROXY = "10.77.0.1", 7000, 7001  # on a link between two of our own namespaces
chance = random.Random(0)


def env_of(algorithm):
    return f"{HERE.with_name('paced.py')}:{RUNS[algorithm][0]}"


def launch(*command):
    with open("chaos.log", "a") as log:
        return subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)


def send(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


class Trainer:
    def __init__(self, algorithm, *flags):
        words = algorithm, f"env={env_of(algorithm)}", *RUNS[algorithm][1].split(), "--out", "stormy"
        self.command = *COMMAND, "train", *words, "--checkpoint-every", 0.3, "--patience", 5, *flags
        self.process = launch(*self.command)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        self.process = launch(*self.command)

    def suffer(self, faults):
        """`faults` gives each fault's function and how often it strikes."""
        order = [name for name, (_, count) in faults.items() for _ in range(count)]
        chance.shuffle(order)
        try:
            self.get_further()
            for name in order:
                time.sleep(chance.random() * 0.1)
                faults[name][0]()
                self.get_further()
        finally:
            self.stop()
        print(json.dumps(Counter(order)), flush=True)

    def get_further(self):
        def size():
            assert self.process.poll() is None, "the trainer ended; see chaos.log"
            return os.path.getsize("stormy/metrics.jsonl") if os.path.exists("stormy/metrics.jsonl") else 0

        for _ in range(2):  # the first round may have been under way
            before = size()
            wait_until(lambda before=before: size() > before)


def local(algorithm):
    trainer = Trainer(algorithm, "--workers", 3)

    def strike(number):
        return lambda: send(chance.choice(wait_until(lambda: children(trainer.process.pid))), number)

    faults = {"worker killed": (strike(signal.SIGKILL), 30), "worker frozen": (strike(signal.SIGSTOP), 3)}
    trainer.suffer(faults | {"trainer killed": (trainer.restart, 10)})


def ray(algorithm):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    from ray.cluster_utils import Cluster

    cluster = Cluster()

    def add_node(cpus=1):
        node = {"num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 200 * 2**20, "include_dashboard": False}
        return cluster.add_node(num_cpus=cpus, node_ip_address="127.0.0.1", **node)

    def replace_node():
        cluster.remove_node(nodes.pop(0), allow_graceful=False)
        nodes.append(add_node())

    def actors():
        with contextlib.suppress(OSError):
            return [
                pid for pid in descendants(os.getpid()) if b"ray::_Remote" in Path(f"/proc/{pid}/cmdline").read_bytes()
            ]

    def strike(number):
        return lambda: send(chance.choice(wait_until(actors)), number)

    try:
        _, *nodes = add_node(0), add_node(), add_node()
        trainer = Trainer(algorithm, "--ray", cluster.address, "--workers", 2)
        faults = {"actor killed": (strike(signal.SIGKILL), 6), "actor frozen": (strike(signal.SIGSTOP), 1)}
        trainer.suffer(faults | {"node killed": (replace_node, 1), "trainer killed": (trainer.restart, 1)})
    finally:
        cluster.shutdown()


class Proxy:
    """Stands between the volunteers and the gateway, and spoils the next upload when asked."""

    def __init__(self):
        self.fault = None
        threading.Thread(target=asyncio.run, args=(self.serve(),), daemon=True).start()

    def spoil(self, fault):
        self.fault = fault
        wait_until(lambda: not self.fault)

    async def serve(self):
        await (await asyncio.start_server(self.relay, TRAINER, PROXY)).serve_forever()

    @staticmethod
    async def read(stream):
        head = await stream.readuntil(b"\r\n\r\n")
        return head + await stream.readexactly(int(head.lower().partition(b"content-length:")[2].split(b"\r")[0] or 0))

    async def relay(self, from_volunteer, to_volunteer):
        with contextlib.closing(to_volunteer), contextlib.suppress(OSError, EOFError):
            from_gateway, to_gateway = await asyncio.open_connection("127.0.0.1", GATEWAY)
            with contextlib.closing(to_gateway):
                while True:
                    request, fault = await self.read(from_volunteer), None
                    if request.startswith(b"PUT"):
                        fault, self.fault = self.fault, None
                    if fault == "cut":
                        return to_gateway.write(request[: -chance.randrange(1, 500)])
                    await asyncio.sleep(chance.uniform(0.2, 2) if fault == "delayed" else 0)
                    for _ in range(2 if fault == "repeated" else 1):
                        to_gateway.write(request)
                        answer = await self.read(from_gateway)
                    to_volunteer.write(answer)


def volunteers(algorithm):
    os.environ["SCRIMMAGE_TOKEN"] = secrets.token_hex(16)
    os.environ["XDG_CONFIG_HOME"] = os.environ["HOME"]  # the stage's own
    trusted = []
    if algorithm in UNCONFIRMED:
        issued = subprocess.check_output([*COMMAND, "token", "issue", "crowd", "--trusted", "--json"])
        trusted = ["env", f"SCRIMMAGE_TOKEN={json.loads(issued)['token']}"]
    far = launch("unshare", "-n", "sleep", "infinity")
    wait_until(lambda: os.readlink(f"/proc/{far.pid}/ns/net") != os.readlink("/proc/self/ns/net"))
    there = "nsenter", "-t", str(far.pid), "-n"

    def ip(words, *where):
        subprocess.run([*where, "ip", *words.split()], check=True)

    ip(f"link add near type veth peer name far netns {far.pid}")
    ip(f"address add {TRAINER}/30 dev near"), ip("link set near up")
    ip("address add 10.77.0.2/30 dev far", *there), ip("link set far up", *there)
    proxy = Proxy()
    join = *there, *trusted, *COMMAND, "join", f"{TRAINER}:{PROXY}", "--workers", 1, "--allow-env", env_of(algorithm)
    crowd = [launch(*join) for _ in range(3)]
    trainer = Trainer(algorithm, "--listen", f"127.0.0.1:{GATEWAY}", "--workers", 0, "--lease-seconds", 1)

    def replace_volunteer():
        with crowd.pop(chance.randrange(3)) as process:
            process.kill()
        crowd.append(launch(*join))

    def freeze():
        pid = chance.choice(crowd).pid
        send(pid, signal.SIGSTOP), time.sleep(chance.uniform(0.5, 2)), send(pid, signal.SIGCONT)

    def partition():
        ip("link set near down"), time.sleep(chance.uniform(0.5, 2)), ip("link set near up")

    faults = {
        f"upload {fault}": (lambda fault=fault: proxy.spoil(fault), 22) for fault in ("cut", "delayed", "repeated")
    }
    faults |= {
        "volunteer killed": (replace_volunteer, 10),
        "volunteer frozen": (freeze, 5),
        "partition": (partition, 5),
    }
    try:
        trainer.suffer(faults | {"trainer killed": (trainer.restart, 5)})
    finally:
        for process in (*crowd, far):
            process.kill()


STAGES = {"local": local, "ray": ray, "volunteers": volunteers}


def survives(algorithm):
    def ask(*words):
        return json.loads(subprocess.run([*COMMAND, *words, "stormy", "--json"], stdout=subprocess.PIPE).stdout)

    os.chdir(tempfile.mkdtemp(prefix="chaos-"))
    print(algorithm, "in", os.getcwd(), flush=True)
    for stage in STAGES:
        command = [HERE.parents[1] / "tests/offline.sh", sys.executable, HERE, algorithm]
        subprocess.run(command, check=True, env=os.environ | {"CHAOS_STAGE": stage})
    run = ask("info")
    calm = ask("reproduce", "--workers", "0", "--allow-env")
    left = alive(descendants(os.getpid()))
    print(json.dumps({"steps": run["steps"], "exact": run["exact"], "calm": calm, "left over": left}), flush=True)
    return calm["identical"] and run["exact"] and not left


if __name__ == "__main__":
    if stage := os.environ.get("CHAOS_STAGE"):
        STAGES[stage](sys.argv[1])
    else:
        ctypes.CDLL(None).prctl(36, 1)  # adopts every orphan, so that a process left over is still a descendant
        failed = [algorithm for algorithm in sys.argv[1:] or RUNS if not survives(algorithm)]
        sys.exit(f"These did not survive: {', '.join(failed)}" if failed else 0)
