"""Stands in for a GPU. Its tensors hold real numbers, but it refuses what CUDA refuses: .numpy(), mixing with the CPU's
tensors, the gradients that deterministic mode forbids, and those of a recurrent layer in evaluation mode."""

import contextlib
import sys
from collections import Counter

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map

from scrimmage.nets import devices, torch_actor, torch_network  # noqa: F401
from scrimmage.nets.planning import searcher  # noqa: F401

aten = torch.ops.aten
FAR = torch.device("meta")
MAY_MIX = "copy_", "_to_copy", "index", "index_put_", "index_put", "_has_compatible_shallow_copy_type"
UNORDERED = "_adaptive_avg_pool2d_backward", "adaptive_max_pool2d_backward", "upsample_bilinear2d_backward"
operations = Counter()  # that ran on it: with gradients on, and off


class Far(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, real):
        with torch.inference_mode(real.is_inference()):
            layout = {"strides": real.stride(), "storage_offset": real.storage_offset()}
            tensor = torch.Tensor._make_wrapper_subclass(cls, real.shape, dtype=real.dtype, device=FAR, **layout)
        tensor.real_one = real
        return tensor

    def tolist(self):
        return self.real_one.tolist()

    def __repr__(self):
        return f"Far({self.real_one!r})"

    def __deepcopy__(self, memo):
        copy = Far(self.real_one.clone()).requires_grad_(self.requires_grad)
        copy._is_param = getattr(self, "_is_param", False)
        return copy

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return run(func, args, kwargs or {})


def run(func, args, kwargs):
    tensors = [own for own in tree_leaves((args, kwargs)) if isinstance(own, torch.Tensor)]
    is_far = any(isinstance(own, Far) for own in tensors)
    to = kwargs.get("device")
    if not is_far and to != FAR:
        return func(*args, **kwargs)
    name = func.__name__.partition(".")[0]
    operations["acting" if torch.is_inference_mode_enabled() else "learning"] += 1
    if is_far and name not in MAY_MIX and any(not isinstance(own, Far) and own.dim() for own in tensors):
        raise RuntimeError(f"Expected all tensors to be on the same device: {func}")
    if name in ("index", "index_put_") and not isinstance(args[0], Far):
        raise RuntimeError("indices should be on the CPU or on the indexed tensor's device")
    if name in UNORDERED and torch.are_deterministic_algorithms_enabled():
        raise RuntimeError(f"{name} does not have a deterministic implementation")
    real_args, real_kwargs = tree_map(lambda own: own.real_one if isinstance(own, Far) else own, (args, kwargs))
    found = func(*real_args, **real_kwargs | ({} if to is None else {"device": torch.device("cpu")}))
    if to not in (None, FAR):
        return found
    if torch.Tag.inplace_view in func.tags:
        return return_and_correct_aliasing(func, args, kwargs, Far(found))
    if func._schema.is_mutable and func._schema.returns and func._schema.returns[0].alias_info:
        return kwargs.get("out", args[0])
    return tree_map(lambda own: Far(own) if isinstance(own, torch.Tensor) else own, found)


class Mode(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return run(func, args, kwargs or {})


def as_cudnn(module, inputs):
    if isinstance(module, torch.nn.RNNBase) and isinstance(inputs[0], Far) and torch.is_grad_enabled():
        assert module.training, "cudnn RNN backward can only be called in training mode"


@contextlib.contextmanager
def as_cuda():
    """Meanwhile, the device that scrimmage knows as cuda is this one."""
    real_find, real_tensor = devices.find_device, torch.as_tensor
    with (
        pytest.MonkeyPatch.context() as patch,
        Mode(),
        torch.nn.modules.module.register_module_forward_pre_hook(as_cudnn),
    ):
        for name, module in list(sys.modules.items()):
            if name.startswith("scrimmage.") and vars(module).get("find_device") is real_find:
                patch.setattr(module, "find_device", lambda name: FAR if name == "cuda" else real_find(name))
        patch.setattr(torch.cuda, "get_device_name", lambda _: "stand-in")
        # PyTorch makes a tensor on this device without asking the mode.
        patch.setattr(torch.Tensor, "new_tensor", lambda like, data: torch.tensor(data).to(like))
        patch.setattr(torch, "as_tensor", lambda data, device=None: real_tensor(data).to(device))
        operations.clear()
        yield FAR
