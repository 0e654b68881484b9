"""PyTorch's devices, set up so that each computes the same bits every time."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from scrimmage.core.errors import InputError

_WORKSPACE = "CUBLAS_WORKSPACE_CONFIG"
# On a GPU their gradients are summed in whatever order threads finish, so deterministic mode refuses them.
_UNORDERED = {
    *(getattr(functional, f"adaptive_{kind}_pool{axes}d") for kind in ("avg", "max") for axes in (1, 2, 3)),
    *(getattr(functional, f"adaptive_max_pool{axes}d_with_indices") for axes in (1, 2, 3)),
    *(functional.avg_pool3d, functional.max_pool3d, functional.interpolate, functional.grid_sample),
}

_users_settings = contextlib.ExitStack()  # closing it puts them back
_pinned: set[str] = set()


def find_device(name: str) -> torch.device:
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        found = f"{torch.cuda.device_count()} CUDA devices" if torch.version.cuda else "no CUDA support"
        raise InputError(f"The device {name} is not available: PyTorch {torch.__version__} here has {found}.")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("The device mps is not available: it needs a Mac with Apple's own processor.")
    return device


def describe(name: str) -> dict[str, str]:
    """What decides a GPU's bits."""
    if (device := find_device(name)).type == "mps":
        return {"gpu": "mps"}
    libraries = {"cuda": str(torch.version.cuda), "cudnn": str(torch.backends.cudnn.version())}  # type: ignore[no-untyped-call]
    return {"gpu": torch.cuda.get_device_name(device), **libraries, "tf32": "off"}


def exact_device(name: str) -> torch.device:
    """Pins PyTorch's settings for it, until `give_back`."""
    device = find_device(name)
    if not _pinned:
        _pin_precision()
    if name != "cpu" and _pinned <= {"cpu"}:
        _pin_algorithms()
    _pinned.add(name)
    return device


def _keep(owner: Any, name: str) -> None:
    _users_settings.callback(setattr, owner, name, getattr(owner, name))


def _pin_precision() -> None:
    """To float32 throughout. PyTorch has an old and a new way to say so, and refuses to work if they disagree."""
    backends: Any = torch.backends
    for owner in (backends.cuda.matmul, backends.mkldnn.matmul, backends.cudnn.conv, backends.cudnn.rnn):
        _keep(owner, "fp32_precision")
    lowered = {backends.cuda.matmul.fp32_precision, backends.mkldnn.matmul.fp32_precision}
    before = "medium" if "bf16" in lowered else "high" if "tf32" in lowered else "highest"
    _users_settings.callback(torch.set_float32_matmul_precision, before)
    _users_settings.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.conv.fp32_precision == "tf32")
    torch.set_float32_matmul_precision("highest")
    backends.cudnn.allow_tf32 = False
    backends.cudnn.conv.fp32_precision = backends.cudnn.rnn.fp32_precision = "ieee"


def _pin_algorithms() -> None:
    if _WORKSPACE not in os.environ:
        os.environ[_WORKSPACE] = ":4096:8"
        _users_settings.callback(os.environ.pop, _WORKSPACE, None)
    _keep(torch.backends.cudnn, "benchmark")
    _keep(torch.utils.deterministic, "fill_uninitialized_memory")
    before = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    _users_settings.callback(torch.use_deterministic_algorithms, before, warn_only=warn_only)
    torch.backends.cudnn.benchmark = False
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.use_deterministic_algorithms(True)


def give_back() -> None:
    _users_settings.close()
    _pinned.clear()


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """PyTorch draws from this seed meanwhile, also on a GPU that the user's own code makes its layers on."""
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)  # type: ignore[no-untyped-call]
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_available():
            torch.cuda.manual_seed_all(seed)
        yield


def without_randomness(module: nn.Module) -> nn.Module:
    """Evaluation mode. Recurrent layers only lose their dropout, since in that mode cuDNN gives them no gradient."""
    for layer in module.eval().modules():
        if isinstance(layer, nn.RNNBase):
            layer.train().dropout = 0.0
    return module


class UnorderedOnCpu(TorchFunctionMode):
    """Around a module on a GPU: has the CPU do the few operations whose gradients would not repeat there."""

    def __torch_function__(self, func: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        mode = kwargs.get("mode", args[2] if len(args) > 2 else None) if func is functional.pad else None
        if not (func in _UNORDERED or mode == "reflect") or not torch.is_grad_enabled():
            return func(*args, **kwargs)
        device = next(own.device for own in (*args, *kwargs.values()) if isinstance(own, Tensor))
        found = func(*(_to("cpu", own) for own in args), **{name: _to("cpu", own) for name, own in kwargs.items()})
        return tuple(_to(device, own) for own in found) if isinstance(found, tuple) else found.to(device)


def _to(device: Any, value: Any) -> Any:
    return value.to(device) if isinstance(value, Tensor) else value
