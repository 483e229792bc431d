"""Writes the loss of each model of bench/peer/workloads.py at a small size, in float64 and without
dropout, with a projection of each weight's gradient.

    python tests/golden/make_twins.py
"""

import math
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent.parent / "bench" / "peer"))
import workloads  # noqa: E402


def wave(shape, phase):
    i = torch.arange(math.prod(shape), dtype=torch.float64)
    return torch.sin(i * i * 0.001 + i * 1.3 + phase).view(shape)


def results(model, inputs, loss):
    weights = [weight for _, weight in sorted(model.double().named_parameters())]
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    for i, w in enumerate(weights):
        w.data = 0.5 + 0.2 * wave(w.shape, i) if w.dim() == 1 else wave(w.shape, i) / math.sqrt(w[0].numel())
    value = loss(model(inputs))
    projections = [(gradient * wave(gradient.shape, 0.5)).sum() for gradient in torch.autograd.grad(value, weights)]
    return torch.stack([value.detach(), *projections])


def classify(labels):
    return lambda logits: F.cross_entropy(logits.flatten(0, -2), labels.flatten())


def transcribe(logits):
    targets = torch.tensor([[1, 2, 2], [3, 1, 1]])
    return F.ctc_loss(logits.transpose(0, 1).log_softmax(-1), targets, [logits.size(1)] * 2, [3, 2], reduction="sum")


def main():
    ids, labels = (torch.arange(12) * 5 % 11).view(2, 6), torch.tensor([3, 7])
    twins = {
        "mlp": results(workloads.make_step("mlp", "cpu", False).model, wave((2, 784), 0), classify(labels)),
        "bilstm": results(workloads.BiLstm(4, 2, 5), wave((2, 12, workloads.MELS), 0), transcribe),
        "conformer": results(workloads.Conformer(8, 2, 5), wave((2, 24, workloads.MELS), 0), transcribe),
        "gpt": results(workloads.Gpt(128, 2, 11, 6), ids, classify(ids.flip(1))),
        "resnet18": results(workloads.resnet18(), wave((2, 33, 33, 3), 0).movedim(-1, 1), classify(labels)),
    }
    save_file(twins, HERE / "twins.safetensors")


if __name__ == "__main__":
    main()
