import json
from pathlib import Path
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from reel_losses.torch import ctc_loss, forced_align, linear_ctc_loss
from support import assert_agree, batch, exact, with_gradients
from torch import Tensor

CASES = json.loads((Path(__file__).parents[2] / "tests/losses/ctc/ctc_cases.json").read_text())["cases"]


@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("case", [case for case in CASES if "loss" in case], ids=lambda case: case["name"])
def test_stored_cases(case: dict[str, Any], from_logits: bool, device: str) -> None:
    def numbers(name: str) -> Tensor:
        return torch.tensor([float(x) for x in case[name]], dtype=torch.float64)

    logits = numbers("logits").reshape(case["shape"])
    scores = (logits if from_logits else logits.log_softmax(2)).float().to(device).requires_grad_()
    losses = ctc_loss(scores, torch.tensor(case["targets"], dtype=torch.int64), case["input_lengths"], case["target_lengths"],
                      case["blank"], "none", case["zero_infinity"], from_logits=from_logits)
    (gradient,) = torch.autograd.grad(losses.sum(), scores)
    expected = numbers("loss"), numbers("grad_logits" if from_logits else "grad_log_probs")
    torch.testing.assert_close(exact(losses, gradient.flatten()), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("form", ["padded", "concatenated", "concatenated, on the host", "lists", "batch first", "single"])
def test_takes_the_arguments_of_pytorch(form: str, reduction: str, device: str) -> None:
    logits = torch.randn(30, 3, 12, device=device)
    arguments: list[Any] = list(batch(30, 9, 12, device))
    if form.startswith("concatenated"):
        arguments[0] = torch.cat([row[:length] for row, length in zip(arguments[0], arguments[2])])
    if form.endswith("host"):
        arguments = [x.cpu() for x in arguments]
    if form == "lists":
        arguments[1:] = [tuple(x.tolist()) for x in arguments[1:]]
    if form == "batch first":
        logits = logits.transpose(0, 1).contiguous().transpose(0, 1)
    if form == "single":
        logits, arguments = logits[:, 1], [x[1] for x in arguments]
        arguments[0] = arguments[0][: arguments[2]]
    targets, frames, labels = arguments
    on_host = [x.cpu() if isinstance(x, Tensor) else x for x in arguments]
    assert_agree(with_gradients(lambda x: ctc_loss(x.log_softmax(-1), targets, frames, labels, 11, reduction), logits),
                 with_gradients(lambda x: F.ctc_loss(x.log_softmax(-1), *on_host, 11, reduction), *exact(logits)))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 2**-10), (torch.bfloat16, 2**-7), (torch.float64, 1e-5)])
def test_other_types(dtype: torch.dtype, tolerance: float, device: str) -> None:
    logits, arguments = torch.randn(40, 3, 32, device=device).to(dtype), batch(40, 9, 32, device)
    assert_agree(with_gradients(lambda x: ctc_loss(x, *arguments, from_logits=True), logits),
                 with_gradients(lambda x: F.ctc_loss(x.log_softmax(2), *exact(*arguments)), *exact(logits)), tolerance)


def test_checkpoints_give_the_same_bits(device: str, monkeypatch: pytest.MonkeyPatch) -> None:
    logits, arguments = torch.randn(700, 3, 20, device=device), batch(700, 300, 20, device)
    whole = with_gradients(lambda x: ctc_loss(x, *arguments, reduction="none", from_logits=True), logits)
    assert_agree(whole, with_gradients(lambda x: F.ctc_loss(x.log_softmax(2), *exact(*arguments), 0, "none"), *exact(logits)))
    monkeypatch.setattr("reel_losses.torch._ctc.ctc_spacing", lambda *_: 256)
    assert_agree(with_gradients(lambda x: ctc_loss(x, *arguments, reduction="none", from_logits=True), logits), whole, 0)
    assert_agree(exact(ctc_loss(logits, *arguments, reduction="none", from_logits=True)), whole[:1], 0)


def test_a_concatenated_target_may_be_too_long(device: str) -> None:
    log_probs, targets = torch.randn(3, 2, 5).log_softmax(2), torch.tensor([1, 2, 1, 2, 1, 2, 3])
    losses = ctc_loss(log_probs.to(device), targets, [3, 3], torch.tensor([6, 1], device=device), reduction="none")
    assert_agree(exact(losses), exact(F.ctc_loss(log_probs, targets, [3, 3], [6, 1], reduction="none")))


@pytest.mark.parametrize(("frames", "samples"), [(0, 2), (4, 0)])
def test_empty(frames: int, samples: int, device: str) -> None:
    none = torch.zeros(samples, dtype=torch.int64)
    losses, gradient = with_gradients(lambda x: ctc_loss(x, none.reshape(samples, 1), none, none, reduction="none"),
                                      torch.zeros(frames, samples, 3, device=device))
    assert losses.tolist() == [0] * samples and gradient.shape == (frames, samples, 3)


@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize("window", [7, 256])
def test_linear(window: int, has_bias: bool, device: str) -> None:
    arguments = batch(40, 9, 21, device)
    inputs = [torch.randn(shape, device=device) / 2 for shape in [(40, 3, 16), (21, 16), (21,)][: 2 + has_bias]]
    expected = with_gradients(lambda *x: F.ctc_loss(F.linear(*x).log_softmax(2), *exact(*arguments), 0, "none"), *exact(*inputs))
    inputs[0][20:, 2] = torch.nan  # padding
    assert_agree(with_gradients(lambda x, w, b=None: linear_ctc_loss(x, w, b, *arguments, 0, "none", window=window), *inputs),
                 expected)


def test_alignment_matches_torchaudio(device: str) -> None:
    theirs = pytest.importorskip("torchaudio.functional").forced_align
    log_probs, (targets, frames, labels) = torch.randn(3, 50, 8).log_softmax(2), batch(50, 14, 8)
    paths, scores = forced_align(log_probs.to(device), targets, frames, labels, blank=7)
    for n in range(3):
        single = log_probs[n : n + 1, : frames[n]], targets[n : n + 1, : labels[n]]
        expected = theirs(*single, blank=7)
        torch.testing.assert_close(forced_align(single[0].to(device), single[1], blank=7), expected, check_device=False)
        torch.testing.assert_close([x[n : n + 1, : frames[n]].cpu() for x in (paths, scores)], expected)
        assert (paths[n, frames[n] :] == -1).all() and (scores[n, frames[n] :] == 0).all()


def test_alignment_finds_a_planted_path(device: str) -> None:
    path = torch.tensor([[0, 2, 2, 0, 2, 1, 1, 0]], device=device)
    log_probs = (5.0 * F.one_hot(path, 4)).log_softmax(2)
    found, scores = forced_align(log_probs, torch.tensor([[2, 2, 1]]))
    assert torch.equal(found, path) and torch.equal(scores, log_probs.amax(2))
