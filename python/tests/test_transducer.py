from collections.abc import Sequence
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from reel_losses.torch import rnnt_loss, tdt_loss, transducer_loss_from_joiner
from support import Batch, assert_agree, batch, exact, transducer, with_gradients
from torch import Tensor

DURATIONS = (0, 1, 2, 4)


def joiner_inputs(outputs: int, width: int, device: str) -> list[Tensor]:
    """Their values are exact in bfloat16."""
    shapes = (3, 9, width), (3, 5, width), (outputs, width), (outputs,)
    return [(torch.randn(shape) * scale).bfloat16().float().to(device) for shape, scale in zip(shapes, (1, 1, width**-0.5, 1))]


def joiner_reference(inputs: Sequence[Tensor], arguments: Batch, activation: str,
                     durations: Sequence[int]) -> list[Tensor]:
    def losses(encoded: Tensor, predicted: Tensor, *layer: Tensor) -> Tensor:
        hidden = getattr(torch, activation)(encoded[:, :, None] + predicted[:, None])
        return transducer(F.linear(hidden, *layer), *arguments, 0, durations)

    return with_gradients(losses, *exact(*inputs))


@pytest.mark.parametrize("options", [{}, {"blank": 0, "reduction": "none"}, {"clamp": 0.1, "reduction": "sum"},
                                     {"clamp": 0.1, "reduction": "none"}, {"fused_log_softmax": False}], ids=str)
def test_rnnt_matches_torchaudio(options: dict[str, Any], device: str) -> None:
    theirs = pytest.importorskip("torchaudio.functional").rnnt_loss
    logits, arguments = torch.randn(3, 12, 6, 11), batch(12, 5, 11)
    assert_agree(with_gradients(lambda x: rnnt_loss(x, *arguments, **options), logits.to(device)),
                 with_gradients(lambda x: theirs(x.clone(), *arguments, **options), logits), 1e-4)  # theirs is float32


def test_tdt_matches_transformers(device: str) -> None:
    from transformers.loss.loss_tdt import tdt_loss as theirs

    logits, arguments = torch.randn(3, 12, 6, 15), batch(12, 5, 11)
    assert_agree(with_gradients(lambda x: tdt_loss(x, *arguments, DURATIONS, reduction="none", sigma=0.05), logits.to(device)),
                 with_gradients(lambda x: theirs(x[..., :11], x[..., 11:], *arguments, 10, DURATIONS, 0.05, "none"), logits),
                 1e-4)  # theirs is float32


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 2**-10), (torch.bfloat16, 2**-7)])
@pytest.mark.parametrize(("outputs", "durations"), [(11, ()), (16, (0, 1, 3)), (2056, (1, 2))])
def test_types_and_padding(outputs: int, durations: Sequence[int], dtype: torch.dtype, tolerance: float, device: str) -> None:
    logits, arguments = torch.randn(3, 7, 4, outputs, device=device).to(dtype), batch(7, 3, outputs - len(durations), device)
    expected = with_gradients(lambda x: transducer(x, *arguments, 0, durations), *exact(logits))
    logits[2, 3:] = logits[2, :, 2:] = torch.nan
    arguments[0][2, 1:] = -100
    assert_agree(with_gradients(lambda x: tdt_loss(x, *arguments, durations, 0, "none"), logits), expected, tolerance)


def test_log_probabilities(device: str) -> None:
    logits, arguments = torch.randn(3, 7, 4, 11, device=device), batch(7, 3, 11, device)
    assert_agree(with_gradients(lambda x: rnnt_loss(x.log_softmax(3), *arguments, 0, -1, "none", False), logits),
                 with_gradients(lambda x: transducer(x, *arguments, 0), *exact(logits)))


def test_fast_emit_scales_the_gradient_of_labels(device: str) -> None:
    log_probs, arguments = torch.randn(3, 7, 4, 11, device=device).log_softmax(3), batch(7, 3, 11, device)
    losses, gradient = with_gradients(lambda x: rnnt_loss(x, *arguments, 0, fused_log_softmax=False), log_probs)
    gradient[..., 1:] *= 1.5
    assert_agree(with_gradients(lambda x: rnnt_loss(x, *arguments, 0, fused_log_softmax=False, fast_emit=0.5), log_probs),
                 [losses, gradient])


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_no_alignment(zero_infinity: bool, device: str) -> None:
    targets = torch.ones(1, 3, dtype=torch.int64)
    loss, gradient = with_gradients(lambda x: tdt_loss(x, targets, [2], [3], (1, 2), 0, zero_infinity=zero_infinity),
                                    torch.randn(1, 2, 4, 6, device=device))
    assert loss == (0 if zero_infinity else torch.inf) and not gradient.any()


@pytest.mark.parametrize("in_groups", [False, True])
@pytest.mark.parametrize(("activation", "durations", "has_bias"), [("tanh", (), True), ("relu", DURATIONS, False)])
def test_joiner(activation: Any, durations: Sequence[int], has_bias: bool, in_groups: bool, device: str,
                monkeypatch: pytest.MonkeyPatch) -> None:
    if in_groups:
        monkeypatch.setattr("reel_losses.torch._joiner._has_kernel", lambda *_: False)
        monkeypatch.setattr("reel_losses.torch._joiner._MOST_ELEMENTS", 2 * 9 * 5 * 20)
    inputs, arguments = joiner_inputs(15, 20, device)[: 3 + has_bias], batch(9, 4, 11, device)
    expected = joiner_reference(inputs, arguments, activation, durations)
    inputs[0][2, 4:] = inputs[1][2, 3:] = torch.nan  # padding

    def losses(encoded: Tensor, predicted: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return transducer_loss_from_joiner(encoded, predicted, weight, bias, *arguments, 0, "none", durations=durations,
                                           activation=activation)

    assert_agree(with_gradients(losses, *inputs), expected)


@pytest.mark.parametrize(("activation", "durations"), [("tanh", ()), ("relu", DURATIONS)])
def test_joiner_under_autocast(activation: Any, durations: Sequence[int], device: str) -> None:
    inputs, arguments = joiner_inputs(301, 72, device), batch(9, 4, 297, device)

    @torch.autocast(device, torch.bfloat16)
    def losses(encoded: Tensor, predicted: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return transducer_loss_from_joiner(encoded, predicted, weight, bias, *arguments, 0, "none", durations=durations,
                                           activation=activation)

    # The hidden values, the logits and both of their gradients may each be rounded, by up to 2^-8.
    assert_agree(with_gradients(losses, *inputs), joiner_reference(inputs, arguments, activation, durations), 2**-5)


def test_dropout_has_one_mask_for_both_passes(device: str) -> None:
    """Hidden values are 1 where they are kept, and only the blank's logit has weights. One cell's loss gives the mask's sum."""
    width, dropout = 4096, 0.25
    weight = torch.zeros(8, width, device=device)
    weight[0] = -(2**-10)
    inputs = *torch.full((2, 1, 1, width), 0.375, device=device), weight, torch.zeros(8, device=device)

    @torch.autocast(device, torch.bfloat16)
    def loss(encoded: Tensor, predicted: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return transducer_loss_from_joiner(encoded, predicted, weight, bias, torch.zeros(1, 0, dtype=torch.int64), [1], [0], 0,
                                           activation="relu", dropout=dropout)

    value, d_encoded, *_ = with_gradients(loss, *inputs)
    kept = (d_encoded != 0).sum().double()
    assert abs(kept / width - (1 - dropout)) < 0.03
    assert_agree([value], [torch.log1p(7 * torch.exp(kept * 2**-10))], 2**-9)
    assert not torch.equal(with_gradients(loss, *inputs)[1] != 0, d_encoded != 0)
    torch.manual_seed(0)
    assert torch.equal(with_gradients(loss, *inputs)[1], d_encoded)
