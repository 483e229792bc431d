"""Compares the operations in adapters.py with PyTorch on the samples of its operator database, with their gradients.

    python tests/op_db/check.py build/lib/libreel_op_db.so [cpu|cuda] [NAME...]

It needs torch and expecttest. It also counts the entries that Reel covers: those, and any whose name docs/pytorch.md gives.
"""

import re
import sys
import warnings
from pathlib import Path

import adapters
import torch
from torch.testing._internal.common_methods_invocations import op_db

SIGNLESS = ("linalg.eigh", "linalg.svd", "linalg.qr")


def results(function, op, sample):
    def fresh(x):
        return x.detach().clone().requires_grad_(x.is_floating_point() or x.is_complex()) if torch.is_tensor(x) else x

    arguments = [fresh(x) for x in (sample.input, *sample.args)]
    outputs = function(*arguments, **sample.kwargs)
    outputs = [outputs] if torch.is_tensor(outputs) else list(outputs)[: 1 if op.name == "linalg.lstsq" else None]
    outputs = [y.abs() if op.name in SIGNLESS else y for y in outputs]
    if op.name in ("mode", "kthvalue"):  # either of equal elements may be named
        return outputs[:1]
    leaves = [x for x in arguments if torch.is_tensor(x) and x.requires_grad]
    if not (op.supports_autograd and leaves and sample.input.dtype in (torch.float64, torch.complex128)):
        return outputs
    floats = [torch.view_as_real(y) if y.is_complex() else y for y in outputs if y.requires_grad]
    total = sum((y * torch.arange(y.numel(), device=y.device).add(1).sin().view(y.shape)).sum() for y in floats)
    gradients = torch.autograd.grad(total, leaves, materialize_grads=True)
    if op.name == "cholesky_solve":  # some releases of PyTorch give a gradient to the triangle that is not read
        gradients = gradients[0], gradients[1].triu() if sample.kwargs.get("upper") else gradients[1].tril()
    return [*outputs, *gradients]


def check(op, device):
    agreed, problems = 0, []
    types = [dtype for dtype in (torch.float32, torch.float64) if op.supports_dtype(dtype, device)]
    types += [torch.complex128] * (op.name in ("istft", "angle") or bool(re.fullmatch(r"fft\.(i?fft|irfft)2?", op.name)))
    for dtype in types or [torch.int64]:
        for sample in op.sample_inputs(device, dtype):
            try:
                expected = results(op, op, sample)
            except RuntimeError:
                continue
            try:
                got = results(adapters.ADAPTERS[op.name], op, sample)
                tolerance = 1e-3 if dtype == torch.float32 else 1e-7
                torch.testing.assert_close(got, expected, rtol=tolerance, atol=tolerance / 10, equal_nan=True)
                agreed += 1
            except adapters.Unlike:
                pass
            except Exception as error:
                problems.append(f"  {dtype} {sample.summary()[12:230]}\n    {' '.join(str(error).split())[:300]}")
    print(f"{op.full_name}: {agreed} samples agree" + f", and {len(problems)} do not" * bool(problems), *problems[:2], sep="\n")
    return not problems


def covered():
    page = (Path(__file__).parents[2] / "docs/pytorch.md").read_text().split("## Deliberate")[0]
    names = {name.lower() for code in re.findall("`(.+?)`", page) for name in re.findall(r"\w+", code)}
    return sum(op.name in adapters.ADAPTERS or op.name.removeprefix("nn.functional.").lower() in names for op in op_db)


warnings.simplefilter("ignore")
adapters.load(sys.argv[1])
device, wanted = (sys.argv[2:3] or ["cpu"])[0], sys.argv[3:] or adapters.ADAPTERS
passed = [check(op, device) for op in op_db if op.name in wanted and op.variant_test_name in ("", *adapters.MODES)]
print(f"Reel covers {covered()} of {len(op_db)} entries. Of the {len(passed)} checked here, {sum(passed)} agree.")
sys.exit(not all(passed))
