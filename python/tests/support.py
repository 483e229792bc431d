"""Problems, and a slow transducer in float64 that shares nothing with the kernels."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Batch = tuple[Tensor, Tensor, Tensor]


def batch(frames: int, labels: int, classes: int, device: str = "cpu", samples: int = 3) -> Batch:
    """Targets from 1 to classes - 2, so that the blank may be the first class or the last; and ragged lengths."""
    targets = torch.randint(1, classes - 1, (samples, labels))
    input_lengths, target_lengths = (torch.linspace(most, most // 2, samples).int().to(device) for most in (frames, labels))
    return targets.int().to(device), input_lengths, target_lengths


def with_gradients(loss: Callable[..., Tensor], *inputs: Tensor) -> list[Tensor]:
    """The loss and its gradients, on the CPU in float64. Each sample has another upstream gradient."""
    leaves = [x.detach().requires_grad_() for x in inputs]
    losses = loss(*leaves)
    upstream = 1 + torch.arange(losses.numel(), device=losses.device).reshape(losses.shape) / 4
    return [x.detach().cpu().double() for x in (losses, *torch.autograd.grad(losses, leaves, upstream.to(losses.dtype)))]


def assert_agree(actual: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float = 1e-5) -> None:
    """Each within that part of its largest finite value."""
    assert len(actual) == len(expected)
    for x, y in zip(actual, expected):
        largest = float(y.nan_to_num(0, 0, 0).abs().max()) if y.numel() > 0 else 0.0
        torch.testing.assert_close(x, y, rtol=0, atol=tolerance * largest)


def exact(*tensors: Tensor) -> list[Tensor]:
    return [x.cpu().double() if x.is_floating_point() else x.cpu() for x in tensors]


def transducer(logits: Tensor, targets: Tensor, frames: Tensor, labels: Tensor, blank: int, durations: Sequence[int] = (),
               sigma: float = 0.0) -> Tensor:
    classes = logits.shape[3] - len(durations)
    losses = []
    for x, target, end, last in zip(logits, targets.tolist(), frames.tolist(), labels.tolist()):
        tokens, spans = x[..., :classes].log_softmax(2) - sigma, x[..., classes:].log_softmax(2)
        arrivals = {(0, 0): [x.new_zeros(())]}
        for t, u in ((t, u) for t in range(end) for u in range(last + 1)):
            if (t, u) not in arrivals:
                continue
            here = torch.stack(arrivals[t, u]).logsumexp(0)
            steps = [(emits, d, spans[t, u, k]) for k, d in enumerate(durations) for emits in (0, 1) if emits or d > 0]
            for emits, advance, span in steps or [(0, 1, 0), (1, 0, 0)]:
                if not emits or (u < last and t + advance < end):
                    step = tokens[t, u, target[u] if emits else blank] + span
                    arrivals.setdefault((t + advance, u + emits), []).append(here + step)
        losses.append(-torch.stack(arrivals[end, last]).logsumexp(0))
    return torch.stack(losses)
