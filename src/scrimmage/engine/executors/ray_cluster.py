"""Joining a Ray cluster, or starting one that keeps to this machine."""

import contextlib
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scrimmage.core.errors import InputError, missing_extra, require_extra
from scrimmage.engine.executors.addresses import is_loopback, split_address

JOIN_SECONDS = 20
_NO_REPORTS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "off"}
_ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # or Ray finds its address by probing a public one
_QUIET = {"log_to_driver": True, "logging_level": "error"}


@contextlib.contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


def _import_ray() -> Any:
    try:
        import ray
    except ImportError:
        raise missing_extra("Ray", "ray") from None
    return ray


@contextlib.contextmanager
def connected(address: str, cpus: float, gpus: int) -> Iterator[Any]:
    """Yields the `ray` module. A program that has connected by itself keeps its connection."""
    if (ray := sys.modules.get("ray")) and ray.is_initialized():
        yield ray
        return
    with contextlib.ExitStack() as stack:
        if address == "local":
            ray = _start(stack, cpus, gpus)
        else:
            host = "" if address == "auto" else split_address(address.removeprefix("ray://"), "--ray")[0]
            stack.enter_context(_environment(_NO_REPORTS | (_ON_LOOPBACK if is_loopback(host) else {})))
            if os.environ.get("RAY_AUTH_TOKEN"):
                stack.enter_context(_environment({"RAY_AUTH_MODE": "token"}))
            ray = _import_ray()
            if address.startswith("ray://"):
                require_extra("A ray:// address", "ray", "grpc")
            _knock(address)
            try:
                ray.init(address, **_QUIET)
            except ConnectionError as error:
                raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from None
        stack.callback(ray.shutdown)
        yield ray


def _start(stack: contextlib.ExitStack, cpus: float, gpus: int) -> Any:
    home = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
    # Without this file in its home, a head asks the clouds' metadata services, even with statistics off.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32)}
    stack.enter_context(_environment(_NO_REPORTS | _ON_LOOPBACK | token))
    ray = _import_ray()
    runtime = {"env_vars": {"HOME": os.path.expanduser("~")}}
    with _environment({"HOME": home}):
        ray.init(
            "local",
            num_cpus=-int(-cpus // 1),
            num_gpus=gpus,
            resources={"TPU": 0},  # counting them would ask a metadata service too
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            runtime_env=runtime,
            **_QUIET,
        )
    return ray


def _knock(address: str) -> None:
    """Tries the cluster from a process that can be killed: Ray retries a closed port or a wrong token for minutes."""
    if address != "auto":
        try:
            socket.create_connection(split_address(address.removeprefix("ray://"), "--ray"), 5).close()
        except OSError as error:
            raise InputError(f"No Ray cluster answers at {address}: {error.strerror or error}.") from None
    command = [sys.executable, "-P", "-c", "import os, ray, sys; ray.init(sys.argv[1]); os._exit(0)", address]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        timer = threading.Timer(JOIN_SECONDS, process.kill)
        last = ""
        timer.start()
        try:
            for line in process.stdout or ():
                if any(word in line for word in ("InvalidAuthToken", "AuthenticationError", "Unauthenticated")):
                    raise InputError(f"The Ray cluster at {address} refused the token. Set RAY_AUTH_TOKEN to its own.")
                last = line.strip() or last
            if status := process.wait():
                reason = f"no answer within {JOIN_SECONDS} s" if status < 0 else last[-300:]
                raise InputError(f"Cannot join the Ray cluster at {address}: {reason}")
        finally:
            timer.cancel()
            process.kill()
