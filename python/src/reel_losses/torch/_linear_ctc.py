"""CTC after a linear layer, a window of frames at a time. The backward finds each window's logits again."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from .._native import Error, Options, ctc_state_words
from ._arguments import Lengths, check_floats, matmul_type
from ._ctc import ctc_batch, ctc_reduced
from ._operators import composite, has_data, kernel, launch


def _live_frames(x: Tensor, input_lengths: Tensor, begin: int, end: int) -> Tensor:
    """With zeros for the padding, whose NaN would reach the weight's gradient."""
    live = torch.arange(begin, end, device=x.device).unsqueeze(1) < input_lengths
    return torch.where(live.unsqueeze(2), x[begin:end], 0)


def _window(x: Tensor, weight: Tensor, bias: Tensor | None, input_lengths: Tensor, begin: int,
            spacing: int) -> tuple[Tensor, Tensor]:
    rows = _live_frames(x, input_lengths, begin, min(begin + spacing, x.shape[0])).to(weight.dtype)
    return rows, F.linear(rows, weight, bias)


@kernel
def _linear_ctc_forward(x: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, input_lengths: Tensor,
                        target_lengths: Tensor, blank: int, zero_infinity: bool, spacing: int) -> tuple[Tensor, Tensor]:
    frames, samples, _ = x.shape
    state = x.new_empty(ctc_state_words(frames, samples, targets.shape[-1], spacing), dtype=torch.int32)
    losses = x.new_empty(samples, dtype=torch.float32)
    with torch.autocast(x.device.type, enabled=False):
        for begin in range(0, frames, spacing) if has_data(x) else ():
            _, logits = _window(x, weight, bias, input_lengths, begin, spacing)
            launch("ctc", Options(blank, True, zero_infinity, spacing, begin, frames),
                   logits, targets, input_lengths, target_lengths, state, losses)
    return losses, state


@kernel
def _linear_ctc_backward(x: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, input_lengths: Tensor,
                         target_lengths: Tensor, state: Tensor, upstream: Tensor, blank: int,
                         spacing: int) -> tuple[Tensor, Tensor, Tensor]:
    frames = x.shape[0]
    d_x = x.new_empty(x.shape)
    d_weight, d_bias = (x.new_zeros(shape, dtype=torch.float32) for shape in (weight.shape, weight.shape[:1]))
    state = state.clone()  # beta's checkpoints are written now
    with torch.autocast(x.device.type, enabled=False):
        for begin in reversed(range(0, frames, spacing)) if has_data(x) else ():
            rows, logits = _window(x, weight, bias, input_lengths, begin, spacing)
            gradient = logits.new_empty(logits.shape)
            launch("ctc_gradient", Options(blank, True, False, spacing, begin, frames),
                   logits, targets, input_lengths, target_lengths, state, upstream, gradient)
            d_x[begin : begin + spacing] = gradient @ weight
            d_weight += gradient.flatten(0, 1).T @ rows.flatten(0, 1)
            d_bias += gradient.sum((0, 1), dtype=torch.float32)
    return d_x, d_weight, d_bias


class _LinearCtc(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, batch: tuple[Tensor, Tensor, Tensor],
                dtype: torch.dtype, options: Options) -> Tensor:
        layer = x, weight.to(dtype), None if bias is None else bias.to(dtype)
        losses, state = _linear_ctc_forward(*layer, *batch, options.blank, options.zero_infinity, options.spacing)
        ctx.save_for_backward(*layer, *batch, state)
        ctx.options = options.blank, options.spacing
        return losses

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> Any:
        d_x, d_weight, d_bias = _linear_ctc_backward(*ctx.saved_tensors, upstream, *ctx.options)  # type: ignore[call-arg]
        return d_x, d_weight, d_bias if ctx.needs_input_grad[2] else None, None, None, None


@composite
def _linear_ctc(x: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, input_lengths: Tensor,
                target_lengths: Tensor, blank: int, zero_infinity: bool, dtype: torch.dtype, window: int) -> Tensor:
    batch = targets, input_lengths, target_lengths
    if window < x.shape[0]:
        return _LinearCtc.apply(x, weight, bias, batch, dtype, Options(blank, True, zero_infinity, window))
    rows = _live_frames(x, input_lengths, 0, x.shape[0]).to(dtype)
    logits = F.linear(rows, weight.to(dtype), None if bias is None else bias.to(dtype))
    return torch.ops.reel.ctc.default(logits, *batch, blank, True, zero_infinity)


def linear_ctc_loss(x: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, input_lengths: Lengths,
                    target_lengths: Lengths, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False, *,
                    window: int = 256) -> Tensor:
    """`ctc_loss(F.linear(x, weight, bias), ..., from_logits=True)`, which holds the logits of only `window` frames.

    `x` is [T, N, width] and `weight` [C, width].
    """
    check_floats("linear_ctc", "x", x, "T", "N", "width")
    check_floats("linear_ctc", "weight", weight, "C", "width")
    if window < 1:
        raise Error(f"linear_ctc: the window is {window} frames")
    batch = ctc_batch(x, targets, input_lengths, target_lengths)
    losses = torch.ops.reel.linear_ctc.default(x, weight, bias, *batch, blank, zero_infinity, matmul_type(x, weight), window)
    return ctc_reduced(losses, batch[2], reduction, x)
