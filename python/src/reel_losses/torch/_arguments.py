"""What the losses do alike with their arguments and results."""

from collections.abc import Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from .._native import Error

Lengths: TypeAlias = Tensor | Sequence[int] | int


def check_floats(who: str, name: str, x: Tensor, *axes: str) -> None:
    if x.dim() != len(axes) or not x.is_floating_point():
        raise Error(f"{who}: {name} is {x.dtype} {list(x.shape)}, but must be floating and [{', '.join(axes)}]")


def indices(x: Lengths, device: torch.device) -> Tensor:
    """Labels or lengths on that device. Copying them to a GPU does not wait for it."""
    if not isinstance(x, Tensor):
        x = torch.tensor(x, dtype=torch.int64)
    if x.dtype in (torch.uint8, torch.int8, torch.int16) or x.numel() == 0:
        x = x.int()
    return x if x.device == device else x.to(device, non_blocking=x.is_cpu)


def matmul_type(x: Tensor, *others: Tensor) -> torch.dtype:
    """The type in which a fused layer computes."""
    if torch.is_autocast_enabled(x.device.type):
        return torch.get_autocast_dtype(x.device.type)
    dtype = x.dtype
    for other in others:
        dtype = torch.promote_types(dtype, other.dtype)
    return torch.float32 if dtype == torch.float64 else dtype


def reduced(who: str, losses: Tensor, reduction: str, like: Tensor) -> Tensor:
    if like.dtype == torch.float64:
        losses = losses.double()
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if reduction == "mean":
        return losses.mean()
    raise Error(f"{who}: the reduction is '{reduction}', not 'none', 'sum' or 'mean'")
