"""How the losses become operators in `torch.ops.reel`, and how those reach the C interface.

As in ATen, a loss is a composite operator. It is made of two private ones, for its forward and its backward, between
which passes memory that is only partly written.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from .. import _native
from .._native import Error, Options

Function = TypeVar("Function", bound=Callable[..., Any])
Layout = tuple[torch.device, torch.dtype, torch.Size, tuple[int, ...]]

_LIBRARY = torch.library.Library("reel", "DEF")
_TYPES = {getattr(torch, name): code for name, code in _native.TYPES.items()}
_PLAIN = {Tensor, torch.nn.Parameter, int, bool}
_WATCHERS = (torch._C._len_torch_dispatch_stack, torch._C._are_functorch_transforms_active, torch._C._is_tracing,
             torch._C._autograd._profiler_enabled)


def _is_watched(arguments: tuple[Any, ...]) -> bool:
    """Whether a tracer, a mode, a transform, the profiler or a subclass of Tensor must see the call."""
    if torch.compiler.is_compiling() or any(watcher() for watcher in _WATCHERS):
        return True
    return any(issubclass(kind, Tensor) for kind in set(map(type, arguments)) - _PLAIN)


def _define(function: Function, name: str, key: str) -> Function:
    """The result goes through PyTorch's dispatcher only where it must, since that is a sixth of a small loss's time."""
    _LIBRARY.define(name + torch.library.infer_schema(function, mutates_args=()), tags=(torch.Tag.pt2_compliant_tag,))
    _LIBRARY.impl(name, function, key)
    operator = getattr(torch.ops.reel, name).default

    def call(*arguments: Any) -> Any:
        return (operator if _is_watched(arguments) else function)(*arguments)

    return cast(Function, call)


def composite(function: Function) -> Function:
    """Defines the operator that has the function's name, without the underscore."""
    return _define(function, function.__name__.removeprefix("_"), "CompositeImplicitAutograd")


def kernel(function: Function) -> Function:
    """Makes an operator of a function that allocates its results and fills them with `launch`.

    That does nothing for tensors without data, so the function is also the operator's rule for shapes.
    """
    operator = _define(function, function.__name__, "CompositeExplicitAutograd")
    torch.library.register_fake(f"reel::{function.__name__}", function, lib=_LIBRARY)
    return operator


def has_data(x: Tensor) -> bool:
    return not (x.is_meta or isinstance(x, torch._subclasses.FakeTensor))


def _layout(x: Layout | None, device: torch.device) -> bytes:
    if x is None:
        return _native.ABSENT
    place, dtype, shape, strides = x
    if place != device:
        raise Error(f"one tensor is on {device} and another on {place}")
    if dtype not in _TYPES:
        raise Error(f"a tensor of {list(shape)} is {dtype}, but the types are {', '.join(_native.TYPES)}")
    return _native.layout(_TYPES[dtype], shape, strides)


@functools.lru_cache(4096)
def _call(name: str, options: Options, device: torch.device, *layouts: Layout | None) -> _native.Call:
    if device.type not in ("cpu", "cuda"):
        raise Error(f"the losses run on the CPU and on CUDA, not on {device}")
    return _native.Call(name, _native.CPU if device.type == "cpu" else device.index, options,
                        [_layout(x, device) for x in layouts])


def launch(name: str, options: Options, *tensors: Tensor | None) -> None:
    """Runs a C function on the device of the last tensor, which is a result, and on PyTorch's current stream."""
    result = tensors[-1]
    assert result is not None
    if not has_data(result):
        return
    if options.durations != ():
        options = options._replace(durations=tuple(options.durations))
    device, gpu = result.device, result.get_device()
    # Inductor's code calls these private functions too, since the public ones are slow. Unlike CUDA's own, they make
    # no context on the previous GPU when they go back to it.
    previous = torch.cuda._exchange_device(gpu) if result.is_cuda else gpu
    try:
        make = _call if result.is_cuda else _call.__wrapped__  # the CPU's workspace changes with the number of threads
        call = make(name, options, device, *[x if x is None else (x.device, x.dtype, x.shape, x.stride()) for x in tensors])
        workspace = torch.empty(call.workspace_bytes, dtype=torch.uint8, device=device)
        call.run([0 if x is None else x.data_ptr() for x in tensors], torch._C._cuda_getCurrentRawStream(gpu) if gpu >= 0 else 0,
                 workspace.data_ptr())
    finally:
        if previous != gpu:
            torch.cuda._maybe_exchange_device(previous)


def wants_gradient(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)
