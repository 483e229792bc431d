"""The losses under PyTorch's transforms and modes. Their eager values are checked in the other files."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pytest
import reel_losses.torch as reel
import torch
from support import assert_agree, batch, exact, with_gradients
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

Loss = Callable[..., Tensor]
NAMES = ["ctc", "concatenated ctc", "linear_ctc", "rnnt", "tdt", "joiner", "16-bit joiner"]


def problem(name: str, device: str, frames: int = 12) -> tuple[Loss, list[Tensor], list[Tensor]]:
    """A function, its floating arguments, and its others."""
    joiner = [(3, frames, 16), (3, 5, 16), (9, 16), (9,)]
    problems: dict[str, tuple[Loss, list[Any]]] = {
        "ctc": (lambda x, *rest: reel.ctc_loss(x.transpose(0, 1).log_softmax(2), *rest), [(3, frames, 9)]),
        "concatenated ctc": (lambda x, y, *rest: reel.ctc_loss(x, y.flatten()[:9], *rest), [(frames, 3, 9)]),
        "linear_ctc": (partial(reel.linear_ctc_loss, window=5), [(frames, 3, 16), (9, 16), (9,)]),
        "rnnt": (partial(reel.rnnt_loss, clamp=0.5), [(3, frames, 5, 9)]),
        "tdt": (partial(reel.tdt_loss, durations=(0, 1, 2)), [(3, frames, 5, 13)]),
        "joiner": (reel.transducer_loss_from_joiner, joiner),
        "16-bit joiner": (lambda *x: reel.transducer_loss_from_joiner(*[y.bfloat16() for y in x[:4]], *x[4:]), joiner),
    }
    loss, shapes = problems[name]
    floats = [(torch.randn(shape, device=device) / 2).bfloat16().float() for shape in shapes]
    return loss, floats, list(batch(frames, 4, 9, device))


def results(loss: Loss, floats: list[Tensor], others: list[Tensor]) -> list[Tensor]:
    return with_gradients(lambda *x: loss(*x, *others), *floats)


@pytest.mark.parametrize("name", ["ctc", "linear_ctc", "transducer", "joiner", "forced_align"])
def test_opcheck(name: str, device: str) -> None:
    def floats(*shapes: tuple[int, ...]) -> list[Tensor]:
        return [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]

    rest = batch(12, 4, 9, device)
    arguments = {
        "ctc": (*floats((12, 3, 9)), *rest, 0, True, False),
        "linear_ctc": (*floats((12, 3, 16), (9, 16), (9,)), *rest, 0, False, torch.float32, 5),
        "transducer": (*floats((3, 12, 5, 11)), *rest, 0, [0, 1], 0.0, 0.0, False),
        "joiner": (*floats((3, 12, 16), (3, 5, 16), (9, 16), (9,)), torch.tensor([1, 2], device=device), *rest, 0, [], False,
                   0.1, 0.0, 0.0, False, torch.float32 if device == "cpu" else torch.bfloat16),
        "forced_align": (*floats((3, 12, 9)), *rest, 0),
    }[name]
    if name == "joiner" and device == "cuda" and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("only Hopper has the joiner's kernel")
    assert set(torch.library.opcheck(getattr(torch.ops.reel, name).default, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", NAMES)
def test_compiles_once_for_all_lengths(name: str, device: str) -> None:
    torch.compiler.reset()
    compiled = torch.compile(problem(name, device)[0], fullgraph=True, dynamic=True, backend="aot_eager")
    for frames, stance in ((12, "default"), (14, "fail_on_recompile")):
        loss, *arguments = problem(name, device, frames)
        with torch.compiler.set_stance(stance):
            assert_agree(results(compiled, *arguments), results(loss, *arguments))


def test_inductor(device: str) -> None:
    problems = [problem(name, device) for name in ("ctc", "tdt", "linear_ctc", "joiner")]

    def total(*floats: Tensor) -> Tensor:
        each = iter(floats)
        return torch.stack([loss(*[next(each) for _ in own], *others) for loss, own, others in problems])

    floats = [x for _, own, _ in problems for x in own]
    assert_agree(with_gradients(torch.compile(total, fullgraph=True), *floats), with_gradients(total, *floats))


def test_compiled_groups(device: str, monkeypatch: pytest.MonkeyPatch) -> None:
    loss, *arguments = problem("joiner", device)
    expected = results(loss, *arguments)
    monkeypatch.setattr("reel_losses.torch._joiner._has_kernel", lambda *_: False)
    monkeypatch.setattr("reel_losses.torch._joiner._MOST_ELEMENTS", 1)
    torch.compiler.reset()
    assert_agree(results(torch.compile(loss, fullgraph=True, backend="aot_eager"), *arguments), expected)


def test_compiled_alignment(device: str) -> None:
    arguments = torch.randn(3, 12, 9, device=device), batch(12, 4, 9, device)[0]
    assert_agree(exact(*torch.compile(reel.forced_align, fullgraph=True, backend="aot_eager")(*arguments)),
                 exact(*reel.forced_align(*arguments)), 0)


def test_a_tracer_sees_the_kernels(device: str) -> None:
    loss, floats, others = problem("ctc", device)
    traced = make_fx(lambda x: results(loss, [x], others))(*floats)
    fresh = problem("ctc", device)[1]
    assert_agree(traced(*fresh), results(loss, fresh, others), 0)


@pytest.mark.parametrize("name", NAMES)
def test_autocast(name: str, device: str) -> None:
    loss, floats, others = problem(name, device)
    lowered = torch.autocast(device, torch.bfloat16)(loss)
    assert lowered(*floats, *others).dtype == torch.float32
    has_matmul = len(floats) > 1
    assert_agree(results(lowered, floats, others), results(loss, floats, others), 2**-5 if has_matmul else 0)


@pytest.fixture
def deterministic() -> Iterator[None]:
    """This also fills new memory with NaN."""
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("name", NAMES)
def test_deterministic_mode(name: str, device: str, request: pytest.FixtureRequest) -> None:
    arguments = problem(name, device)
    expected = results(*arguments)
    request.getfixturevalue("deterministic")
    assert_agree(results(*arguments), expected, 0)


@pytest.mark.parametrize("name", NAMES)
def test_inference_mode(name: str, device: str) -> None:
    loss, floats, others = problem(name, device)
    with torch.inference_mode():
        value = loss(*floats, *others)
    assert_agree(exact(value), results(loss, floats, others)[:1])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("name", NAMES)
def test_cuda_graph(name: str) -> None:
    loss, floats, others = problem(name, "cuda")
    results(loss, floats, others)
    leaves = [x.clone().requires_grad_() for x in floats]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        value = loss(*leaves, *others)
        gradients = torch.autograd.grad(value, leaves)
    _, new_floats, new_others = problem(name, "cuda")
    new_others[1] = new_others[1].clamp(min=10) - 1
    with torch.no_grad():
        for old, new in zip([*leaves, *others], [*new_floats, *new_others]):
            old.copy_(new)
    graph.replay()
    assert_agree(exact(value.detach(), *gradients), results(loss, new_floats, new_others))
