import re
from collections.abc import Callable, Sequence

import pytest
import reel_losses
import reel_losses.torch as reel
import torch
from support import batch
from torch import Tensor


def run(name: str, device: str, arguments: Sequence[Tensor], blank: int = 0) -> Tensor:
    def floats(*shape: int) -> Tensor:
        return torch.randn(shape, device=device, dtype=torch.bfloat16)

    targets, frames, labels = arguments
    rest = targets, frames, labels, blank
    if name == "ctc":
        return reel.ctc_loss(floats(12, 3, 9), *rest)
    if name == "linear_ctc":
        return reel.linear_ctc_loss(floats(12, 3, 16), floats(9, 16), floats(9), *rest, window=5)
    if name == "forced_align":
        return reel.forced_align(floats(3, 12, 9), *rest)[1].sum()
    if name == "rnnt":
        return reel.rnnt_loss(floats(3, 12, 5, 9), *rest)
    return reel.transducer_loss_from_joiner(floats(3, 12, 16), floats(3, 5, 16), floats(9, 16), floats(9), *rest)


def assert_raises(message: str, work: Callable[[], Tensor]) -> None:
    with pytest.raises(reel_losses.Error, match=re.escape(message)):
        work().item()
        reel_losses.check()


NAMES = ["ctc", "linear_ctc", "forced_align", "rnnt", "joiner"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("which", "place", "value", "message"), [
    (0, (1, 2), 9, "targets[1][2] is 9, but there are 9 classes"),
    (0, (0, 0), -(2**40), f"targets[0][0] is {-(2**40)}"),
    (0, (2, 1), 0, "targets[2][1] is 0, which is the blank"),
    (1, (1,), 13, "input_lengths[1] is 13, but there are 12 frames"),
    (1, (0,), -1, "input_lengths[0] is -1"),
    (2, (2,), 2**33, f"target_lengths[2] is {2**33}, but there is room for 4 labels"),
])
def test_bad_data(name: str, which: int, place: tuple[int, ...], value: int, message: str, device: str) -> None:
    good = [x.long() for x in batch(12, 4, 9, device)]
    bad = [x.clone() for x in good]
    bad[which][place] = value
    assert_raises(message, lambda: run(name, device, bad))
    assert run(name, device, good).isfinite()


@pytest.mark.parametrize("name", NAMES)
def test_bad_arguments(name: str, device: str) -> None:
    targets, frames, labels = batch(12, 4, 9, device)
    assert_raises("blank is 9, but there are 9 classes", lambda: run(name, device, [targets, frames, labels], 9))
    floats = targets.float()
    floats[1, 2] += 0.5
    assert_raises("targets[1][2] is -1" if name.endswith("ctc") else "targets must hold integers",
                  lambda: run(name, device, [floats, frames, labels]))
    assert_raises("target_lengths is [2], but must be [3]", lambda: run(name, device, [targets, frames, labels[:2]]))
    assert_raises("torch.bool", lambda: run(name, device, [targets, frames, labels > 0]))


def test_concatenated_targets_must_add_up_when_compiled(device: str) -> None:
    loss = torch.compile(reel.ctc_loss, backend="aot_eager", fullgraph=True)
    scores, targets = torch.randn(12, 2, 6, device=device), torch.ones(8, dtype=torch.int64, device=device)
    frames, labels = torch.tensor([12, 12], device=device), torch.tensor([2, 4], device=device)
    assert_raises("is -1", lambda: loss(scores, targets, frames, labels))
    assert loss(scores, targets[:6].float(), frames, labels) == reel.ctc_loss(scores, targets[:6], frames, labels)


def test_bad_transducers(device: str) -> None:
    logits, (targets, frames, labels) = torch.randn(3, 12, 5, 20, device=device), batch(12, 4, 9, device)
    lengths = frames, labels
    assert_raises("targets is [3, 3]", lambda: reel.rnnt_loss(logits, targets[:, :3], *lengths))
    assert_raises("must ascend", lambda: reel.tdt_loss(logits, targets, *lengths, (2, 1)))
    assert_raises("there are 11 durations", lambda: reel.tdt_loss(logits, targets, *lengths, range(11)))
    assert_raises("3 samples of 0 frames", lambda: reel.rnnt_loss(logits[:, :0], targets, *lengths))
    assert_raises("logits is torch.float32 [12, 5, 20]", lambda: reel.rnnt_loss(logits[0], targets, *lengths))
    assert_raises("the reduction is 'max'", lambda: reel.rnnt_loss(logits, targets, *lengths, reduction="max"))


def test_groups_name_the_sample_in_the_batch(device: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("reel_losses.torch._joiner._has_kernel", lambda *_: False)
    monkeypatch.setattr("reel_losses.torch._joiner._MOST_ELEMENTS", 1)
    arguments = batch(12, 4, 9, device)
    arguments[0][2, 0] = 50
    assert_raises("targets[2][0] is 50", lambda: run("joiner", device, arguments))


def test_too_few_labels_or_frames(device: str) -> None:
    scores, targets = torch.randn(2, 2, 5, device=device), torch.ones(2, 2, dtype=torch.int64, device=device)
    assert_raises("no alignment", lambda: reel.forced_align(scores, targets)[1].sum())
    assert_raises("add up to 5", lambda: reel.ctc_loss(scores, targets.flatten(), [2, 2], [2, 3]))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("name", ["ctc", "rnnt"])
def test_cuda_gives_nan_and_the_next_call_raises(name: str) -> None:
    targets, *lengths = batch(12, 4, 9, "cuda")
    assert run(name, "cuda", [targets + 100, *lengths]).isnan()
    with pytest.raises(reel_losses.Error, match="in an earlier call"):
        run(name, "cuda", [targets, *lengths])
    assert run(name, "cuda", [targets, *lengths]).isfinite()
