#!/usr/bin/env python3
"""Times FFTs, linear algebra and other operations beside eager PyTorch, in float32 at a usual size, with their gradients.

    operations.py build/lib/libreel_op_db.so cpu|cuda [NAME...]
"""

import importlib
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fft, linalg, rand, randint, randn, view_as_complex, view_as_real

sys.path.append(str(Path(__file__).parents[2] / "tests/op_db"))
adapters = importlib.import_module("adapters")
device = sys.argv[2]
batch = 64 if device == "cuda" else 8
Row = tuple[Callable[..., Any], Callable[[], list[Any]]]


def stft_loss(x: Tensor, target: Tensor) -> Tensor:
    loss = x.new_zeros(())
    for size in (512, 1024, 2048):
        window = torch.hann_window(size, device=x.device)
        a, b = (torch.stft(each, size, window=window, return_complex=True).abs() for each in (x, target.detach()))
        loss = loss + (a - b).norm() / b.norm() + ((a + 1e-5).log() - (b + 1e-5).log()).abs().mean()
    return loss


def sparse_step() -> Callable[[Tensor], None]:
    table = torch.nn.Embedding(500_000, 64, sparse=True, device=device)
    adam = torch.optim.SparseAdam(table.parameters())

    def step(ids: Tensor) -> None:
        adam.zero_grad()
        table(ids).square().sum().backward()
        adam.step()

    return step


def definite(count: int = 8 * batch, size: int = 64) -> Tensor:
    a = randn(count, size, size)
    return a @ a.mT / size + torch.eye(size)


def columns() -> Tensor:
    return randn(8 * batch, 64, 8)


def images(channels: int = 32, side: int = 64) -> Tensor:
    return randn(batch, channels, side, side)


def tilted_grid(side: int) -> Tensor:
    return F.affine_grid(torch.eye(2, 3) + 0.1 * randn(batch, 2, 3), [batch, 1, side, side], align_corners=False)


def numbers() -> Tensor:
    return rand(128 * batch, 1024) * 0.98 + 0.01


ROWS: dict[str, Row] = {
    "stft_loss": (stft_loss, lambda: [randn(batch, 32000), randn(batch, 32000)]),
    "solve_by_cholesky": (lambda a, b: torch.cholesky_solve(b, linalg.cholesky(a)), lambda: [definite(), columns()]),
    "sparse_step": (sparse_step(), lambda: [randint(500_000, (4096,))]),
    **{name: (getattr(torch, name), lambda: [numbers()]) for name in ("lgamma", "digamma", "erfinv", "i0")},
    **{name: (getattr(torch, name), lambda: [numbers(), numbers()]) for name in ("hypot", "copysign", "fmax")},
    # Both sides take and give complex values as they lie in memory.
    "fft_of_pairs": (lambda x: view_as_real(fft.fft(view_as_complex(x))), lambda: [randn(64 * batch, 1000, 2)]),
    "irfft_of_pairs": (lambda x: fft.irfft(view_as_complex(x)), lambda: [randn(128 * batch, 513, 2)]),
    "rfft_to_pairs": (lambda x: view_as_real(fft.rfft(x)), lambda: [numbers()]),
    "rfft2_to_pairs": (lambda x: view_as_real(fft.rfft2(x)), lambda: [images()]),
    "istft": (torch.istft, lambda: [view_as_complex(randn(batch, 257, 250, 2)), 512, 128, 512, torch.hann_window(512)]),
    "linalg.solve": (linalg.solve, lambda: [definite(), columns()]),
    "linalg.solve_triangular": (lambda a, b, upper: linalg.solve_triangular(a, b, upper=upper),
                                lambda: [definite(), columns(), False]),
    "linalg.cholesky": (linalg.cholesky, lambda: [definite(1, 1024)]),
    **{f"linalg.{name}": (getattr(linalg, name), lambda: [definite()]) for name in ("inv", "det", "slogdet")},
    **{f"linalg.{name}": (getattr(linalg, name), lambda: [definite(1, 256)]) for name in ("qr", "eigh", "svd", "pinv")},
    "linalg.lstsq": (lambda a, b: linalg.lstsq(a, b).solution, lambda: [randn(2000, 100), randn(2000, 4)]),
    "nn.functional.grid_sample": (F.grid_sample, lambda: [images(), rand(batch, 64, 64, 2) * 2 - 1]),
    "nn.functional.grid_sample/rgb": (F.grid_sample, lambda: [images(3, 224), tilted_grid(224)]),
    "nn.functional.affine_grid": (F.affine_grid, lambda: [randn(batch, 2, 3), [batch, 3, 224, 224]]),
    "nn.functional.pixel_shuffle": (F.pixel_shuffle, lambda: [images(64), 2]),
    "nn.functional.unfold": (F.unfold, lambda: [images(), 3]),
    "nn.functional.fold": (F.fold, lambda: [randn(batch, 288, 62 * 62), 64, 3]),
    "nn.functional.interpolate": (F.interpolate, lambda: [images(3, 500), 224, None, "bilinear", False, None, True]),
    "nn.functional.max_pool2d": (F.max_pool2d, lambda: [images(), 2, 2, 0, 1, False, True]),
    "nn.functional.embedding_bag": (lambda table, ids: F.embedding_bag(ids, table),
                                    lambda: [randn(50_000, 64), randint(50_000, (64 * batch, 32))]),
    "dropout2d": (F.dropout2d, lambda: [images()]),
    "gamma": (lambda a: torch.distributions.Gamma(a, 1.0).rsample(), lambda: [numbers()[:256] * 5]),
    "categorical": (lambda x: torch.distributions.Categorical(logits=x).sample(), lambda: [numbers()]),
    "quantile": (torch.quantile, lambda: [numbers(), 0.9, 1]),
    "kthvalue": (torch.kthvalue, lambda: [numbers(), 100]),
    "mode": (torch.mode, lambda: [randint(100, (128 * batch, 1024))]),
    "unique": (lambda x, *flags: torch.unique(x, *flags), lambda: [randint(50_000, (2**17 * batch,)), True, True, True]),
    "var_mean": (torch.var_mean, lambda: [numbers(), 1]),
    "linalg.cross": (linalg.cross, lambda: [randn(2**15 * batch, 3), randn(2**15 * batch, 3)]),
    "kron": (torch.kron, lambda: [randn(4 * batch, 32), randn(32, 32)]),
    "bincount": (torch.bincount, lambda: [randint(1000, (2**17 * batch,)), rand(2**17 * batch)]),
}


def peer_seconds(function: Callable[..., Any], arguments: list[Any], leaves: list[Tensor]) -> float:
    def floats() -> list[Tensor]:
        results = function(*arguments)
        return [y for y in (results if isinstance(results, tuple) else [results]) if y is not None and y.requires_grad]

    upstream, least, count = [torch.ones_like(y) for y in floats()], float("inf"), 1
    for _ in range(6):
        start = time.perf_counter()
        for _ in range(count):
            if outputs := floats():
                torch.autograd.grad(outputs, leaves, upstream, allow_unused=True)
        if device == "cuda":
            torch.cuda.synchronize()
        least = min(least, (time.perf_counter() - start) / count)
        count = int(0.01 / least) + 1
    return least


def main() -> None:
    adapters.load(sys.argv[1])
    for row in sys.argv[3:] or ROWS:
        name = row.partition("/")[0]
        function, make = ROWS[row]
        with torch.device(device):
            arguments = make()
        leaves = [x.requires_grad_() for x in arguments[:2] if torch.is_tensor(x) and x.dtype != torch.int64]
        if name == "bincount":
            leaves.pop().requires_grad_(False)
        adapters.ADAPTERS.get(name, lambda *x, name=name: adapters.call(name, *x))(*arguments)
        job, tensors, results = adapters.calls
        upstream = [torch.ones_like(y) for y in results] if leaves and results[0].is_floating_point() else []
        modes = ["eager", "compile"][: 1 if name == "unique" else 2]
        rounds = [[peer_seconds(function, arguments, leaves),
                   *(float(adapters.send(job | {"timed": mode}, [*tensors, *upstream])[0]) for mode in modes)]
                  for _ in range(5)]  # in turn, so that a busy spell of the machine does not fall on one side
        peer, *ours = map(min, zip(*rounds))
        print(f"{row:<30} PyTorch {peer * 1e3:8.3f} ms;", *(f"{mode} {each * 1e3:8.3f} ms, {peer / each:5.2f}x;"
                                                             for mode, each in zip(modes, ours)), flush=True)


if __name__ == "__main__":
    main()
