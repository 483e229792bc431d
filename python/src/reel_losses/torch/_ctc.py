"""CTC and forced alignment."""

import operator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .._native import NOTHING_KEPT, Error, Options, ctc_spacing, ctc_state_words
from ._arguments import Lengths, check_floats, indices, reduced
from ._operators import composite, kernel, launch, wants_gradient


@kernel
def _ctc_forward(scores: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, blank: int,
                 from_logits: bool, zero_infinity: bool, spacing: int) -> tuple[Tensor, Tensor]:
    frames, samples, _ = scores.shape
    state = scores.new_empty(ctc_state_words(frames, samples, targets.shape[-1], spacing), dtype=torch.int32)
    losses = scores.new_empty(samples, dtype=torch.float32)
    launch("ctc", Options(blank, from_logits, zero_infinity, spacing),
           scores, targets, input_lengths, target_lengths, state, losses)
    return losses, state


@kernel
def _ctc_backward(scores: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, state: Tensor,
                  upstream: Tensor, blank: int, from_logits: bool, spacing: int, batch_first: bool) -> Tensor:
    frames, samples, classes = scores.shape
    strides = (classes, frames * classes, 1) if batch_first else (samples * classes, classes, 1)
    gradient = scores.new_empty_strided(scores.shape, strides)
    launch("ctc_gradient", Options(blank, from_logits, False, spacing),
           scores, targets, input_lengths, target_lengths, state, upstream, gradient)
    return gradient


class _Ctc(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, batch: tuple[Tensor, Tensor, Tensor], options: Options) -> Tensor:
        losses, state = _ctc_forward(scores, *batch, options.blank, options.from_logits, options.zero_infinity, options.spacing)
        ctx.save_for_backward(scores, *batch, state)
        ctx.options = options.blank, options.from_logits, options.spacing, bool(scores.stride(1) > scores.stride(0))
        return losses

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return _ctc_backward(*ctx.saved_tensors, upstream, *ctx.options), None, None  # type: ignore[call-arg]


@composite
def _ctc(scores: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, blank: int, from_logits: bool,
         zero_infinity: bool) -> Tensor:
    frames, samples, _ = scores.shape
    spacing = ctc_spacing(frames, samples, targets.shape[-1], scores.is_cuda) if wants_gradient(scores) else NOTHING_KEPT
    narrow = scores.float() if scores.dtype == torch.float64 else scores
    return _Ctc.apply(narrow, (targets, input_lengths, target_lengths), Options(blank, from_logits, zero_infinity, spacing))


@kernel
def _ctc_align(scores: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, blank: int) -> Tensor:
    path = scores.new_empty((scores.shape[1], scores.shape[0]), dtype=torch.int64)
    launch("ctc_align", Options(blank, from_logits=False), scores, targets, input_lengths, target_lengths, path)
    return path


@composite
def _forced_align(log_probs: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor,
                  blank: int) -> tuple[Tensor, Tensor]:
    path = _ctc_align(log_probs.detach().transpose(0, 1), targets, input_lengths, target_lengths, blank)
    scores = log_probs.gather(2, path.clamp(min=0).unsqueeze(2)).squeeze(2)
    return scores.masked_fill(path < 0, 0), path.to(targets.dtype)  # `opcheck` cannot take integers first


def _padded(targets: Tensor, lengths: Tensor, frames: int) -> tuple[Tensor, Tensor]:
    """Concatenated targets as [N, S], and their lengths, on the targets' device."""
    total = targets.shape[0]
    if lengths.is_cpu and not torch.compiler.is_compiling():
        if int(lengths.sum()) != total:
            raise Error(f"ctc: there are {total} concatenated labels, but target_lengths add up to {int(lengths.sum())}")
        width = min(max([0, *lengths.tolist()]), total)
    else:
        width = min(total, frames + 1)  # a longer target is cut to this, and still has no alignment
    lengths = indices(lengths, targets.device)
    places = (lengths.cumsum(0) - lengths).unsqueeze(1) + torch.arange(width, device=targets.device)
    # The kernel reports a label or a length of -1.
    padded = torch.nn.functional.pad(targets, (0, 1), value=-1)[places.clamp(0, total)]
    return padded, torch.where(lengths.sum() == total, lengths.clamp(max=width), -1)


def ctc_batch(scores: Tensor, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths) -> tuple[Tensor, ...]:
    """The operators' targets and lengths, from any of the forms that PyTorch takes."""
    if targets.dim() not in (1, 2):
        raise Error(f"ctc: targets is {list(targets.shape)}, but must be [N, S] or concatenated")
    if not isinstance(target_lengths, Tensor):
        target_lengths = torch.tensor(target_lengths, dtype=torch.int64)
    if targets.is_floating_point():  # which PyTorch takes; a fraction becomes -1, which the kernel reports
        targets = torch.where(targets == targets.round(), targets, -1).long()
    targets = indices(targets, scores.device)
    if targets.dim() == 1:
        targets, target_lengths = _padded(targets, target_lengths.reshape(-1), scores.shape[0])
    both = (indices(input_lengths, scores.device), indices(target_lengths, scores.device))
    return targets, *[x if x.dim() == 1 else x.reshape(-1) for x in both]


def ctc_reduced(losses: Tensor, target_lengths: Tensor, reduction: str, like: Tensor) -> Tensor:
    return reduced("ctc", losses / target_lengths.clamp(min=1) if reduction == "mean" else losses, reduction, like)


def ctc_loss(log_probs: Tensor, targets: Tensor, input_lengths: Lengths, target_lengths: Lengths, blank: int = 0,
             reduction: str = "mean", zero_infinity: bool = False, *, from_logits: bool = False) -> Tensor:
    """`torch.nn.functional.ctc_loss`, for `log_probs` [T, N, C] or [T, C] of any floating type.

    With `from_logits` it takes logits and fuses the `log_softmax`, which is faster and more exact.
    """
    is_single = log_probs.dim() == 2
    if is_single:
        log_probs, targets = log_probs.unsqueeze(1), targets.reshape(1, -1)
    check_floats("ctc", "log_probs", log_probs, "T", "N", "C")
    padded, frames, labels = ctc_batch(log_probs, targets, input_lengths, target_lengths)
    losses = _ctc(log_probs, padded, frames, labels, operator.index(blank), bool(from_logits), bool(zero_infinity))
    return ctc_reduced(losses.squeeze(0) if is_single and reduction == "none" else losses, labels, reduction, log_probs)


def forced_align(log_probs: Tensor, targets: Tensor, input_lengths: Tensor | None = None,
                 target_lengths: Tensor | None = None, blank: int = 0) -> tuple[Tensor, Tensor]:
    """`torchaudio.functional.forced_align`, for `log_probs` [N, T, C] with any N.

    Returns each frame's class on the best path, and its log-probability. On padding they are -1 and 0.
    """
    check_floats("forced_align", "log_probs", log_probs, "N", "T", "C")
    samples, frames, _ = log_probs.shape
    device = log_probs.device
    if input_lengths is None:
        input_lengths = torch.full((samples,), frames, device=device)
    if target_lengths is None:
        target_lengths = torch.full((samples,), targets.shape[-1], device=device)
    batch = [indices(x, device) for x in (targets, input_lengths, target_lengths)]
    scores, path = torch.ops.reel.forced_align.default(log_probs, *batch, blank)
    return path, scores
