#!/usr/bin/env python3
"""Times `reel_losses` from eager PyTorch on a GPU, beside what it replaces. It prints one JSON object a line.

    python_losses.py ctc-char rnnt-char tdt parakeet-tdt

The `ctc-*` and `rnnt-*` rows are those of workloads.py. `tdt` is the loss alone, from logits. `parakeet-tdt` is a training step
of `transformers`' model at its default size of 0.6B, on 8 clips of 30 s, before and after `patch`.
"""

import itertools
import json
import sys
from collections.abc import Iterator

import reel_losses.torch as reel
import torch
import torch.nn.functional as F
from torch_bench import Unit, captured, measure
from workloads import CTC_SHAPES, TRANSDUCER_SHAPES, Joiner, target_lengths

Units = Iterator[tuple[str, Unit]]


class Nothing(torch.autograd.Function):
    """What any loss that is called through Python costs at least."""

    @staticmethod
    def forward(_: object, x: torch.Tensor) -> torch.Tensor:
        return x.view_as(x)

    @staticmethod
    def backward(_: object, *upstream: torch.Tensor) -> torch.Tensor:
        return upstream[0]


def ctc(name: str) -> Units:
    frames, batch, classes, longest = CTC_SHAPES[name]
    x = torch.randn(frames, batch, classes).log_softmax(-1).requires_grad_()
    targets = torch.randint(1, classes, (batch, longest))
    lengths = torch.full((batch,), frames), target_lengths(batch, longest)
    on_host = [each.cpu() for each in lengths]  # where PyTorch reads them
    losses = {
        "no loss": lambda: Nothing.apply(x.log_softmax(-1)).sum(),
        "torch": lambda: F.ctc_loss(x.log_softmax(-1), targets, *on_host, reduction="sum"),
        "reel": lambda: reel.ctc_loss(x.log_softmax(-1), targets, *lengths, reduction="sum"),
        "from_logits": lambda: reel.ctc_loss(x, targets, *lengths, reduction="sum", from_logits=True),
        "torch alone": lambda: F.ctc_loss(x, targets, *on_host, reduction="sum"),
        "reel alone": lambda: reel.ctc_loss(x, targets, *lengths, reduction="sum"),
    }

    def unit(by: str) -> Unit:
        return lambda: torch.autograd.grad(losses[by](), x)

    yield from ((by, unit(by)) for by in losses)
    with torch.autograd.set_multithreading_enabled(False):  # a whole model wakes the backward's thread only once
        yield from ((f"{by}, one thread", unit(by)) for by in losses)
    yield from ((f"{by}, graph", captured(unit(by))) for by in ("reel", "from_logits"))


def rnnt(name: str) -> Units:
    batch, frames, longest, width, classes = TRANSDUCER_SHAPES[name]["cuda"]
    joiner = Joiner(batch, frames, longest, width, classes)
    inputs = joiner.encoded, joiner.predicted, joiner.out.weight, joiner.out.bias
    labels = torch.randint(1, classes, (batch, longest)), target_lengths(batch, frames), target_lengths(batch, longest)

    def unit() -> None:
        with torch.autocast("cuda", torch.float16):
            loss = reel.transducer_loss_from_joiner(*inputs, *labels, 0, "sum")
        torch.autograd.grad(loss, inputs)

    yield "reel", unit


def tdt(_: str) -> Units:
    from transformers.loss.loss_tdt import tdt_loss

    batch, frames, longest, classes, durations = 8, 200, 60, 1025, [0, 1, 2, 3, 4]
    x = torch.randn(batch, frames, longest + 1, classes + len(durations), requires_grad=True)
    labels = torch.randint(1, classes, (batch, longest)), target_lengths(batch, frames), target_lengths(batch, longest)
    yield "transformers", lambda: torch.autograd.grad(tdt_loss(x[..., :classes], x[..., classes:], *labels, 0, durations), x)
    yield "reel", lambda: torch.autograd.grad(reel.tdt_loss(x, *labels, durations, 0), x)


def parakeet_tdt(_: str) -> Units:
    import transformers
    from reel_losses.transformers import patch

    config = transformers.ParakeetTDTConfig()
    model = transformers.ParakeetForTDT(config).train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    features, labels = torch.randn(8, 3000, config.encoder_config.num_mel_bins), torch.randint(10, 8000, (8, 100))
    batch = {"input_features": features, "attention_mask": torch.ones(8, 3000, dtype=torch.int64), "labels": labels,
             "decoder_input_ids": F.pad(labels, (1, 0), value=config.blank_token_id)}

    def unit() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    yield "transformers", unit
    patch()
    yield "reel", unit


def main() -> None:
    kinds = {"ctc": ctc, "rnnt": rnnt, "tdt": tdt, "parakeet": parakeet_tdt}
    for name in sys.argv[1:]:
        with torch.device("cuda"):  # only while the inputs are made, since it slows each call
            units = kinds[name.split("-")[0]](name)
            first = next(units)
        for by, unit in itertools.chain([first], units):
            torch.cuda.reset_peak_memory_stats()
            print(json.dumps({"workload": name, "by": by} | measure(unit, "cuda", 0.2)), flush=True)
        del first, unit


if __name__ == "__main__":
    main()
