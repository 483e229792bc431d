"""Compares Reel with PyTorch on the published GPT-2 and ResNet-18, which it downloads.

    python tests/pretrained/check.py build/bin/reel-pretrained [cpu|cuda]

It needs torch, transformers, timm, onnxruntime and safetensors. The error of a tensor is its largest difference over
its largest element. Reel runs in float32, and is compared with PyTorch in float32 and in float64. Its
logits and all its gradients must be within 1e-4 of one of the two, since those differ from each other by
more: on GPT-2 by rounding, and on ResNet-18 where a ReLU's input is so near 0 that its sign changes.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import onnxruntime
import timm
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from transformers import GPT2LMHeadModel

TOLERANCE = 1e-4


def gpt2(repository, dtype):
    model = GPT2LMHeadModel.from_pretrained(repository).to(dtype).eval()
    ids = torch.randint(model.config.vocab_size, (2, 33))

    def as_in_reel(name, tensor):
        name = name.removeprefix("transformer.")
        return name, tensor.T if name.startswith("h.") and tensor.dim() == 2 else tensor

    return model, model(ids[:, :-1]).logits, ids[:, :-1], ids[:, 1:], as_in_reel


def resnet18(repository, dtype):
    model = timm.create_model(f"hf_hub:{repository}", pretrained=True).to(dtype).eval()
    images = torch.randn(2, 3, 224, 224)
    return model, model(images.to(dtype)), images.movedim(1, -1), torch.randint(1000, (2,)), lambda *pair: pair


def error(ours, theirs):
    return ((ours - theirs).abs().max() / theirs.abs().max()).nan_to_num(1).item()


def check(build, repository, dtype, program, device):
    torch.manual_seed(0)
    model, logits, inputs, targets, as_in_reel = build(repository, dtype)
    F.cross_entropy(logits.flatten(0, -2), targets.flatten()).backward()
    expected = dict(as_in_reel(name, weight.grad) for name, weight in model.named_parameters())
    with tempfile.TemporaryDirectory() as folder:
        given, results = Path(folder, "inputs"), Path(folder, "results")
        save_file({"inputs": inputs.contiguous(), "targets": targets.contiguous()}, given)
        weights = hf_hub_download(repository, "model.safetensors")
        subprocess.run([program, build.__name__, device, weights, given, results], check=True)
        got, saved = load_file(results), load_file(f"{results}.weights")
        exported = onnxruntime.InferenceSession(f"{results}.onnx").run(None, {"inputs": inputs.numpy()})[0]
    export_error = error(torch.from_numpy(exported), got["logits"])

    logits_error = error(got.pop("logits"), logits)
    assert got.keys() == expected.keys()
    gradient_error, worst = max((error(got[name], expected[name]), name) for name in expected)
    state = dict(as_in_reel(*pair) for pair in model.state_dict().items() if pair[0] != "lm_head.weight")
    assert saved.keys() == state.keys() and all((saved[name] == state[name]).all() for name in state)
    print(f"{repository}, {dtype}: logits {logits_error:.1e}; worst of {len(got)} gradients {gradient_error:.1e} ({worst})")
    print(f"  in onnxruntime, the logits are within {export_error:.1e} of Reel's")
    return max(logits_error, gradient_error, export_error) <= TOLERANCE


def main():
    program, device = sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "cpu"
    models = ((gpt2, "openai-community/gpt2"), (resnet18, "timm/resnet18.a1_in1k"))
    passed = [[check(*model, dtype, program, device) for dtype in (torch.float32, torch.float64)] for model in models]
    return 0 if all(map(any, passed)) else 1


if __name__ == "__main__":
    sys.exit(main())
