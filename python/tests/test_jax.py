from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import reel_losses
import support
import torch
from reel_losses.jax import ctc_loss, transducer_loss
from support import assert_agree, batch


@pytest.fixture(autouse=True)
def _on_device(device: str) -> Iterator[None]:
    if device == "cuda" and jax.default_backend() != "gpu":
        pytest.skip("JAX has no CUDA")
    with jax.default_device(jax.devices(device)[0]):
        yield


def with_gradient(loss: Callable[[Any], jax.Array], logits: Any) -> list[torch.Tensor]:
    """As `support.with_gradients`."""
    def both(x: jax.Array) -> tuple[jax.Array, ...]:
        losses, back = jax.vjp(loss, x)
        return losses, *back((1 + jnp.arange(losses.size) / 4).astype(losses.dtype))

    return [torch.tensor(np.asarray(x).astype(np.float64)) for x in jax.jit(both)(logits)]


def ctc_problem() -> list[np.ndarray]:
    targets, frames, labels = (x.numpy() for x in batch(30, 9, 12))
    return [torch.randn(3, 30, 12).numpy(), np.float32(np.arange(30) >= frames[:, None]), targets,
            np.float32(np.arange(9) >= labels[:, None])]


def test_ctc_matches_optax() -> None:
    logits, *rest = ctc_problem()
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        expected = with_gradient(lambda x: optax.ctc_loss(x, *rest, blank_id=11), logits.astype(np.float64))
    assert_agree(with_gradient(lambda x: ctc_loss(x, *rest, blank_id=11), logits), expected)
    np.testing.assert_allclose(ctc_loss(logits, *rest, blank_id=11), expected[0], rtol=1e-5)


def test_ctc_under_vmap_in_bfloat16() -> None:
    logits, *rest = ctc_problem()
    both = jnp.stack([logits, -logits]).astype(jnp.bfloat16)
    gradient = jax.grad(lambda x: ctc_loss(x, *rest).sum())
    expected = np.stack([gradient(x.astype(jnp.float32)) for x in both])
    np.testing.assert_allclose(jax.vmap(gradient)(both).astype(jnp.float32), expected, atol=2**-8)


def test_ctc_without_an_alignment() -> None:
    losses, gradient = with_gradient(lambda x: ctc_loss(x, jnp.zeros((1, 2)), jnp.ones((1, 2), int), jnp.zeros((1, 2))),
                                     jnp.zeros((1, 2, 3)))
    assert losses.tolist() == [1e5] and not gradient.any()


@pytest.mark.parametrize("durations", [(), (0, 1, 2)])
def test_transducer(durations: Sequence[int]) -> None:
    logits, arguments = torch.randn(3, 7, 4, 12), batch(7, 3, 9)
    expected = support.with_gradients(lambda x: support.transducer(x, *arguments, 0, durations, 0.05), logits.double())
    labels, logit_lengths, label_lengths = (x.numpy() for x in arguments)

    def losses(x: Any) -> jax.Array:
        return transducer_loss(x, labels, logit_lengths, label_lengths, durations=durations, sigma=0.05)

    assert_agree(with_gradient(losses, logits.numpy()), expected)
    np.testing.assert_allclose(losses(logits.numpy()), expected[0], rtol=1e-5)


def test_errors() -> None:
    logits, paddings, labels, label_paddings = ctc_problem()
    with pytest.raises(reel_losses.Error, match="blank is 12"):
        ctc_loss(logits, paddings, labels, label_paddings, blank_id=12)
    bad_labels = labels.copy()
    bad_labels[1, 2] = 12
    bad_paddings = paddings.copy()
    bad_paddings[0, 3] = 1
    for message, arguments in ((r"targets\[1\]\[2\] is 12", (paddings, bad_labels)), ("is -1", (bad_paddings, labels))):
        with pytest.raises((ValueError, RuntimeError), match=message):
            jax.jit(ctc_loss)(logits, *arguments, label_paddings).block_until_ready()
            reel_losses.check()
