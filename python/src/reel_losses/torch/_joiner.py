"""RNN-T and TDT, from the inputs of a joiner."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.utils.checkpoint import checkpoint

from .._native import Error, Options
from ._arguments import Lengths, check_floats, indices, matmul_type, reduced
from ._operators import composite, has_data, kernel, launch, wants_gradient
from ._transducer import blank_index, empty_results

_WHO = "transducer_loss_from_joiner"
_MOST_ELEMENTS = 2**27  # in the logits or the hidden values of a group of samples


def _aligned(x: Tensor | None) -> Tensor | None:
    if x is None or not has_data(x):
        return x
    x = x.contiguous()
    return x if x.data_ptr() % 16 == 0 else x.clone()


@kernel
def _joiner_forward(encoded: Tensor, predicted: Tensor, weight: Tensor, bias: Tensor | None, seed: Tensor | None,
                    targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, blank: int, durations: Sequence[int],
                    is_relu: bool, dropout: float, sigma: float, fast_emit: float, zero_infinity: bool,
                    keeps: bool) -> tuple[Tensor, Tensor, Tensor]:
    losses, norms, shares = empty_results(encoded, (*encoded.shape[:2], predicted.shape[1]), durations, keeps)
    options = Options(blank, True, zero_infinity, is_relu=is_relu, sigma=sigma, fast_emit=fast_emit, dropout=dropout,
                      durations=durations)
    launch("joiner", options, targets, input_lengths, target_lengths, norms, shares if keeps else None,
           *map(_aligned, (encoded, predicted, weight, bias)), seed, losses)
    return losses, norms, shares


@kernel
def _joiner_backward(encoded: Tensor, predicted: Tensor, weight: Tensor, bias: Tensor | None, seed: Tensor | None,
                     targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, norms: Tensor, shares: Tensor,
                     upstream: Tensor, blank: int, durations: Sequence[int], is_relu: bool,
                     dropout: float) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    shapes = encoded.shape, predicted.shape, weight.shape, weight.shape[:1]
    d_encoded, d_predicted, d_weight, d_bias = (encoded.new_empty(shape, dtype=torch.float32) for shape in shapes)
    launch("joiner_gradient", Options(blank, is_relu=is_relu, dropout=dropout, durations=durations),
           targets, input_lengths, target_lengths, norms, shares, *map(_aligned, (encoded, predicted, weight, bias)), seed,
           upstream.contiguous(), d_encoded, d_predicted, d_weight, d_bias)
    return d_encoded, d_predicted, d_weight, d_bias


class _Joiner(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, encoded: Tensor, predicted: Tensor, weight: Tensor, bias: Tensor | None, seed: Tensor | None,
                batch: tuple[Tensor, Tensor, Tensor], dtype: torch.dtype, o: Options, keeps: bool) -> Tensor:
        # Cast here, where autograd does not see it, so that the float32 gradients are not rounded on their way back.
        inputs = encoded.to(dtype), predicted.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype), seed
        losses, norms, shares = _joiner_forward(*inputs, *batch, o.blank, o.durations, o.is_relu, o.dropout, o.sigma,
                                                o.fast_emit, o.zero_infinity, keeps)
        ctx.save_for_backward(*inputs, *batch, norms, shares)
        ctx.options = o.blank, o.durations, o.is_relu, o.dropout
        return losses

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> Any:
        gradients = _joiner_backward(*ctx.saved_tensors, upstream, *ctx.options)  # type: ignore[call-arg]
        return *(x if is_needed else None for x, is_needed in zip(gradients, ctx.needs_input_grad)), *(None,) * 5


@composite
def _joiner(encoded: Tensor, predicted: Tensor, weight: Tensor, bias: Tensor | None, seed: Tensor | None, targets: Tensor,
            input_lengths: Tensor, target_lengths: Tensor, blank: int, durations: Sequence[int], is_relu: bool, dropout: float,
            sigma: float, fast_emit: float, zero_infinity: bool, dtype: torch.dtype) -> Tensor:
    options = Options(blank, True, zero_infinity, is_relu=is_relu, sigma=sigma, fast_emit=fast_emit, dropout=dropout,
                      durations=durations)
    return _Joiner.apply(encoded, predicted, weight, bias, seed, (targets, input_lengths, target_lengths), dtype, options,
                         wants_gradient(encoded, predicted, weight, bias))


@torch.compiler.assume_constant_result
def _is_hopper(gpu: int) -> bool:
    return torch.cuda.get_device_capability(gpu) == (9, 0)


def _has_kernel(encoded: Tensor, dtype: torch.dtype) -> bool:
    return not encoded.is_cuda or (dtype != torch.float32 and encoded.shape[2] % 8 == 0 and _is_hopper(encoded.device.index))


def _losses_in_groups(encoded: Tensor, predicted: Tensor, weight: Tensor, bias: Tensor | None, batch: Sequence[Tensor],
                      dtype: torch.dtype, o: Options) -> Tensor:
    """With PyTorch's matmul. It holds the logits of a few samples at a time, and finds them again for the backward."""
    samples, frames, _ = encoded.shape
    positions = predicted.shape[1]
    # The padding's NaN would reach the weight's gradient.
    encoded = torch.where((torch.arange(frames, device=weight.device) < batch[1][:, None])[..., None], encoded, 0)
    predicted = torch.where((torch.arange(positions, device=weight.device) <= batch[2][:, None])[..., None], predicted, 0)

    def losses(first: int, encoded: Tensor, predicted: Tensor, *batch: Tensor) -> Tensor:
        both = encoded.to(dtype).unsqueeze(2) + predicted.to(dtype).unsqueeze(1)
        hidden = F.dropout(both.relu() if o.is_relu else both.tanh(), o.dropout)
        logits = F.linear(hidden, weight.to(dtype), None if bias is None else bias.to(dtype))
        return torch.ops.reel.transducer.default(logits, *batch, o.blank, o.durations, o.sigma, o.fast_emit, o.zero_infinity,
                                                 first_sample=first)

    group = max(_MOST_ELEMENTS // max(frames * positions * max(weight.shape), 1), 1)
    if group >= samples:
        return losses(0, encoded, predicted, *batch)
    parts = zip(*[x.split(group) for x in (encoded, predicted, *batch)], strict=True)
    return torch.cat([checkpoint(losses, i * group, *part, use_reentrant=False, preserve_rng_state=o.dropout > 0)
                      for i, part in enumerate(parts)])


def transducer_loss_from_joiner(encoded: Tensor, predicted: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor,
                                logit_lengths: Lengths, target_lengths: Lengths, blank: int = -1, reduction: str = "mean", *,
                                durations: Sequence[int] = (), activation: Literal["tanh", "relu"] = "tanh",
                                dropout: float = 0.0, sigma: float = 0.0, fast_emit: float = 0.0,
                                zero_infinity: bool = False) -> Tensor:
    """`rnnt_loss`, or with `durations` `tdt_loss`, of a joiner's logits, without holding them.

    Those are `F.linear(F.dropout(activation(encoded[:, :, None] + predicted[:, None]), dropout), weight, bias)`, where
    `encoded` is [N, T, width] and `predicted` [N, S + 1, width]. Pass a `dropout` of 0 when you evaluate.
    """
    check_floats(_WHO, "encoded", encoded, "N", "T", "width")
    check_floats(_WHO, "predicted", predicted, "N", "S + 1", "width")
    check_floats(_WHO, "weight", weight, "C", "width")
    if activation not in ("tanh", "relu"):
        raise Error(f"{_WHO}: the activation is '{activation}', not 'tanh' or 'relu'")
    batch = [indices(x, encoded.device) for x in (targets, logit_lengths, target_lengths)]
    blank = blank_index(blank, weight.shape[0], durations)
    dtype = matmul_type(encoded, predicted, weight) if encoded.is_cuda else torch.float32
    if _has_kernel(encoded, dtype):
        seed = torch.randint(2**62, (2,), device=encoded.device) if dropout > 0 else None
        losses = torch.ops.reel.joiner.default(encoded, predicted, weight, bias, seed, *batch, blank, list(durations),
                                               activation == "relu", dropout, sigma, fast_emit, zero_infinity, dtype)
    else:
        options = Options(blank, True, zero_infinity, is_relu=activation == "relu", sigma=sigma, fast_emit=fast_emit,
                          dropout=dropout, durations=list(durations))
        losses = _losses_in_groups(encoded, predicted, weight, bias, batch, dtype, options)
    return reduced(_WHO, losses, reduction, encoded)
