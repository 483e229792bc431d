"""Writes torchaudio's RNN-T loss and `transformers`' TDT loss, each followed by its gradient's sums over
the labels, for the batch that tests/losses/transducer/transducer_test.cpp makes.

    python tests/golden/make_transducer.py
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torchaudio.functional import rnnt_loss
from transformers.loss.loss_tdt import tdt_loss

TARGETS = torch.arange(3 * 12).view(3, 12) * 5 % 6
FRAMES, LABELS = torch.tensor([30, 17, 25]), torch.tensor([9, 12, 1])


def results(outputs, loss):
    i = torch.arange(3 * 30 * 13 * outputs, dtype=torch.float64)
    logits = (2 * torch.sin(i * i * 0.001 + i * 1.3)).float().view(3, 30, 13, outputs).requires_grad_()
    losses = loss(logits)
    (gradient,) = torch.autograd.grad(losses.sum(), logits)
    return torch.cat([losses.detach(), gradient.sum(2).flatten()])


def main():
    rnnt = results(7, lambda x: rnnt_loss(x, TARGETS.int(), FRAMES.int(), LABELS.int(), blank=6, reduction="none"))
    tdt = results(11, lambda x: tdt_loss(x[..., :7], x[..., 7:], TARGETS, FRAMES, LABELS, 6, [0, 1, 2, 4], 0.05, "none"))
    save_file({"rnnt": rnnt, "tdt": tdt}, Path(__file__).parent / "transducer.safetensors")


if __name__ == "__main__":
    main()
