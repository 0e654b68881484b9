"""Puts one run through 200 faults, on local workers, Ray and volunteers, and compares it with a calm one.

python benchmarks/chaos.py          (Linux, as root; needs unshare, nsenter and ip)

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

ENV = f"{HERE}:paced"
RECIPE = "ppo", f"env={ENV}", "steps=80000", "envs=4", "lanes=4", "horizon=12", "epochs=1", "lag=1", "eval_episodes=2"
TRAINER, GATEWAY, PROXY = "10.77.0.1", 7000, 7001  # on a link between two of our own namespaces
chance = random.Random(0)


def paced():
    """Pendulum, slowed down so that the run outlasts the faults."""
    import gymnasium

    pause = float(os.environ.get("CHAOS_PAUSE", 0))
    return gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), lambda reward: time.sleep(pause) or reward)


def launch(*command):
    with open("chaos.log", "a") as log:
        return subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)


def send(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


class Trainer:
    def __init__(self, *flags):
        self.command = *COMMAND, "train", *RECIPE, "--out", "stormy", "--checkpoint-every", 0.3, "--patience", 5, *flags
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
        self.get_further()
        for name in order:
            time.sleep(chance.random() * 0.1)
            faults[name][0]()
            self.get_further()
        self.stop()
        print(json.dumps(Counter(order)), flush=True)

    def get_further(self):
        def size():
            assert self.process.poll() is None, "the trainer ended; see chaos.log"
            return os.path.getsize("stormy/metrics.jsonl") if os.path.exists("stormy/metrics.jsonl") else 0

        for _ in range(2):  # the first round may have been under way
            before = size()
            wait_until(lambda before=before: size() > before)


def local():
    trainer = Trainer("--workers", 3)

    def strike(number):
        return lambda: send(chance.choice(wait_until(lambda: children(trainer.process.pid))), number)

    faults = {"worker killed": (strike(signal.SIGKILL), 40), "worker frozen": (strike(signal.SIGSTOP), 10)}
    trainer.suffer(faults | {"trainer killed": (trainer.restart, 20)})


def ray():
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
        trainer = Trainer("--ray", cluster.address, "--workers", 2)
        faults = {"actor killed": (strike(signal.SIGKILL), 12), "actor frozen": (strike(signal.SIGSTOP), 2)}
        trainer.suffer(faults | {"node killed": (replace_node, 4), "trainer killed": (trainer.restart, 2)})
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


def volunteers():
    os.environ["SCRIMMAGE_TOKEN"] = secrets.token_hex(16)
    far = launch("unshare", "-n", "sleep", "infinity")
    wait_until(lambda: os.readlink(f"/proc/{far.pid}/ns/net") != os.readlink("/proc/self/ns/net"))
    there = "nsenter", "-t", str(far.pid), "-n"

    def ip(words, *where):
        subprocess.run([*where, "ip", *words.split()], check=True)

    ip(f"link add near type veth peer name far netns {far.pid}")
    ip(f"address add {TRAINER}/30 dev near"), ip("link set near up")
    ip("address add 10.77.0.2/30 dev far", *there), ip("link set far up", *there)
    proxy, join = Proxy(), (*there, *COMMAND, "join", f"{TRAINER}:{PROXY}", "--workers", 1, "--allow-env", ENV)
    crowd = [launch(*join) for _ in range(3)]
    trainer = Trainer("--listen", f"127.0.0.1:{GATEWAY}", "--workers", 0, "--lease-seconds", 1)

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
        f"upload {fault}": (lambda fault=fault: proxy.spoil(fault), 20) for fault in ("cut", "delayed", "repeated")
    }
    faults |= {
        "volunteer killed": (replace_volunteer, 20),
        "volunteer frozen": (freeze, 10),
        "partition": (partition, 10),
    }
    try:
        trainer.suffer(faults | {"trainer killed": (trainer.restart, 10)})
    finally:
        for process in (*crowd, far):
            process.kill()


def main():
    ctypes.CDLL(None).prctl(36, 1)  # adopts every orphan, so that a process left over is still a descendant

    def train(out):
        return json.loads(
            subprocess.check_output([*COMMAND, "train", *RECIPE, "--out", out, "--workers", "0", "--json", "--quiet"])
        )

    os.chdir(tempfile.mkdtemp(prefix="chaos-"))
    print("in", os.getcwd(), flush=True)
    for context in ("local", "ray", "volunteers"):
        offline = HERE.parents[1] / "tests/offline.sh"
        subprocess.run([offline, sys.executable, HERE, context], check=True, env=os.environ | {"CHAOS_PAUSE": "0.01"})
    stormy, calm = train("stormy"), train("calm")
    left = alive(descendants(os.getpid()))
    print(json.dumps({"stormy": stormy["digest"], "calm": calm["digest"], "exact": stormy["exact"], "left over": left}))
    sys.exit(stormy["digest"] != calm["digest"] or not stormy["exact"] or bool(left))


if __name__ == "__main__":
    {"main": main, "local": local, "ray": ray, "volunteers": volunteers}[sys.argv[-1] if sys.argv[1:] else "main"]()
