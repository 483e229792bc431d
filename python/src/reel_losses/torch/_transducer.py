"""RNN-T and TDT, from logits."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .._native import Options
from ._arguments import Lengths, check_floats, indices, reduced
from ._operators import composite, kernel, launch, wants_gradient


def empty_results(like: Tensor, cells: Sequence[int], durations: Sequence[int], keeps: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The losses, the norms and the shares."""
    shapes = cells[:1], (*cells, 2), (*cells, 2 + len(durations)) if keeps else (0,)
    losses, norms, shares = (like.new_empty(shape, dtype=torch.float32) for shape in shapes)
    return losses, norms, shares


@kernel
def _transducer_forward(logits: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, blank: int,
                        durations: Sequence[int], from_logits: bool, sigma: float, fast_emit: float, zero_infinity: bool,
                        first_sample: int, keeps: bool) -> tuple[Tensor, Tensor, Tensor]:
    losses, norms, shares = empty_results(logits, logits.shape[:3], durations, keeps)
    options = Options(blank, from_logits, zero_infinity, first_sample=first_sample, sigma=sigma, fast_emit=fast_emit,
                      durations=durations)
    launch("transducer", options, targets, input_lengths, target_lengths, norms, shares if keeps else None,
           logits.contiguous(), losses)
    return losses, norms, shares


@kernel
def _transducer_backward(logits: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, norms: Tensor,
                         shares: Tensor, upstream: Tensor, blank: int, durations: Sequence[int], from_logits: bool) -> Tensor:
    gradient = logits.new_empty(logits.shape)
    launch("transducer_gradient", Options(blank, from_logits, durations=durations), targets, input_lengths, target_lengths,
           norms, shares, logits.contiguous(), upstream.contiguous(), gradient)
    return gradient


class _Transducer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, batch: tuple[Tensor, Tensor, Tensor], o: Options, clamp: float, keeps: bool) -> Tensor:
        losses, norms, shares = _transducer_forward(logits, *batch, o.blank, o.durations, o.from_logits, o.sigma, o.fast_emit,
                                                    o.zero_infinity, o.first_sample, keeps)
        ctx.save_for_backward(logits, *batch, norms, shares)
        ctx.options, ctx.clamp = (o.blank, o.durations, o.from_logits), clamp
        return losses

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> Any:
        scale = torch.ones_like(upstream) if ctx.clamp > 0 else upstream
        gradient = _transducer_backward(*ctx.saved_tensors, scale, *ctx.options)  # type: ignore[call-arg]
        if ctx.clamp > 0:
            gradient.clamp_(-ctx.clamp, ctx.clamp).mul_(upstream.reshape(-1, 1, 1, 1))
        return gradient, None, None, None, None


@composite
def _transducer(logits: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, blank: int,
                durations: Sequence[int], sigma: float, fast_emit: float, zero_infinity: bool, from_logits: bool = True,
                clamp: float = -1.0, first_sample: int = 0) -> Tensor:
    if logits.is_cpu or logits.dtype == torch.float64:
        logits = logits.float()
    options = Options(blank, from_logits, zero_infinity, first_sample=first_sample, sigma=sigma, fast_emit=fast_emit,
                      durations=durations)
    return _Transducer.apply(logits.contiguous(), (targets, input_lengths, target_lengths), options, clamp,
                             wants_gradient(logits))


def blank_index(blank: int, outputs: int, durations: Sequence[int]) -> int:
    return blank if blank >= 0 else outputs - len(durations) + blank


def rnnt_loss(logits: Tensor, targets: Tensor, logit_lengths: Lengths, target_lengths: Lengths, blank: int = -1,
              clamp: float = -1, reduction: str = "mean", fused_log_softmax: bool = True, *, fast_emit: float = 0.0,
              zero_infinity: bool = False) -> Tensor:
    """`torchaudio.functional.rnnt_loss`, for `logits` [N, T, S + 1, C] of any floating type and `targets` [N, S]."""
    check_floats("rnnt_loss", "logits", logits, "N", "T", "S + 1", "C")
    batch = [indices(x, logits.device) for x in (targets, logit_lengths, target_lengths)]
    losses = torch.ops.reel.transducer.default(logits, *batch, blank_index(blank, logits.shape[3], ()), [], 0.0, fast_emit,
                                               zero_infinity, fused_log_softmax, float(clamp))
    return reduced("rnnt_loss", losses, reduction, logits)


def tdt_loss(logits: Tensor, targets: Tensor, logit_lengths: Lengths, target_lengths: Lengths, durations: Sequence[int],
             blank: int = -1, reduction: str = "mean", *, sigma: float = 0.0, fast_emit: float = 0.0,
             zero_infinity: bool = False) -> Tensor:
    """The loss of a token-and-duration transducer. The `logits` of the classes are followed by one for each duration.

    The other arguments are those of `rnnt_loss`. A negative `blank` counts back from the last class.
    """
    check_floats("tdt_loss", "logits", logits, "N", "T", "S + 1", "C + durations")
    batch = [indices(x, logits.device) for x in (targets, logit_lengths, target_lengths)]
    losses = torch.ops.reel.transducer.default(logits, *batch, blank_index(blank, logits.shape[3], durations), list(durations),
                                               sigma, fast_emit, zero_infinity)
    return reduced("tdt_loss", losses, reduction, logits)
