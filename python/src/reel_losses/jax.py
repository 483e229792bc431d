"""Reel's losses for JAX. They work under `jit`, `grad` and `vmap`, and return each sample's loss."""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, ShapeDtypeStruct
from jax.experimental.buffer_callback import buffer_callback
from jax.typing import ArrayLike

from . import _native
from ._native import CPU, NOTHING_KEPT, Error, Options

__all__ = ["ctc_loss", "transducer_loss"]

Batch = tuple[Array, Array, Array]  # the targets, and the two lengths
Operand: TypeAlias = Array | ShapeDtypeStruct | None  # an input, a result, or an optional array that is left out

_DLPACK_CPU = 1
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi))


def _address(buffer: Any) -> int:
    capsule = buffer.__dlpack__()  # a DLPack tensor begins with the address of its data
    return ctypes.c_uint64.from_address(_capsule_pointer(capsule, b"dltensor")).value


def _layout(x: Any, swaps_axes: bool) -> bytes:
    if x is None:
        return _native.ABSENT
    if x.dtype.name not in _native.TYPES:
        raise Error(f"an array of {list(x.shape)} is {x.dtype}, but the types are {', '.join(_native.TYPES)}")
    shape = list(x.shape)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    if swaps_axes and len(shape) == 3:
        shape[:2], strides[:2] = shape[1::-1], strides[1::-1]
    return _native.layout(_native.TYPES[x.dtype.name], shape, strides)


def _on_gpu() -> bool:
    return jax.default_backend() == "gpu"


def _launch(name: str, options: Options, *operands: Operand) -> list[Array]:
    """Runs a C function on XLA's buffers and stream. CTC's scores are batch first here, and time first there."""
    is_result = [isinstance(x, ShapeDtypeStruct) for x in operands]
    is_absent = [x is None for x in operands]

    def call(gpu: int, arrays: Sequence[Any]) -> _native.Call:
        return _native.Call(name, gpu, options, [_layout(x, name.startswith("ctc")) for x in arrays])

    def run(context: Any, outputs: Sequence[Any], *inputs: Any) -> None:
        given, results = iter(inputs), iter(outputs)
        buffers = [None if absent else next(results if result else given) for result, absent in zip(is_result, is_absent)]
        kind, gpu = outputs[0].__dlpack_device__()
        work = call(CPU if kind == _DLPACK_CPU else gpu, buffers)
        addresses = [0 if x is None else _address(x) for x in buffers]
        if kind == _DLPACK_CPU:
            memory = np.empty(work.workspace_bytes + 64, np.uint8)
            work.run(addresses, 0, -(-memory.ctypes.data // 64) * 64)
        else:
            work.run(addresses, context.stream, _address(outputs[-1]))

    # Measuring also checks the arguments, while an error can still be raised as it is.
    size = call(jax.local_devices()[0].local_hardware_id if _on_gpu() else CPU, operands).workspace_bytes
    workspace = ShapeDtypeStruct((-(-size // 256) if _on_gpu() else 0, 256), jnp.uint8)
    shapes = [x for x in operands if isinstance(x, ShapeDtypeStruct)]
    inputs = [x for x in operands if not (x is None or isinstance(x, ShapeDtypeStruct))]
    return buffer_callback(run, [*shapes, workspace], vmap_method="sequential")(*inputs)[:-1]


def _floats(*shape: int) -> ShapeDtypeStruct:
    return ShapeDtypeStruct(shape, jnp.float32)


def _ctc_forward(options: Options, logits: Array, batch: Batch) -> tuple[Array, Any]:
    samples, frames, _ = logits.shape
    words = _native.ctc_state_words(frames, samples, batch[0].shape[-1], options.spacing)
    state, losses = _launch("ctc", options, logits, *batch, ShapeDtypeStruct((words,), jnp.int32), _floats(samples))
    return losses, (logits, *batch, state)


def _ctc_backward(options: Options, saved: Any, upstream: Array) -> tuple[Array, None]:
    return _launch("ctc_gradient", options, *saved, upstream, ShapeDtypeStruct(saved[0].shape, saved[0].dtype))[0], None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _ctc(options: Options, logits: Array, batch: Batch) -> Array:
    return _ctc_forward(options._replace(spacing=NOTHING_KEPT), logits, batch)[0]


_ctc.defvjp(_ctc_forward, _ctc_backward)


def _transducer_forward(options: Options, logits: Array, batch: Batch, keeps: bool = True) -> tuple[Array, Any]:
    cells = logits.shape[:3]
    shares = _floats(*cells, 2 + len(options.durations)) if keeps else None
    *kept, losses = _launch("transducer", options, *batch, _floats(*cells, 2), shares, logits, _floats(cells[0]))
    return losses, (*batch, *kept, logits)


def _transducer_backward(options: Options, saved: Any, upstream: Array) -> tuple[Array, None]:
    return _launch("transducer_gradient", options, *saved, upstream, ShapeDtypeStruct(saved[-1].shape, saved[-1].dtype))[0], None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _transducer(options: Options, logits: Array, batch: Batch) -> Array:
    return _transducer_forward(options, logits, batch, keeps=False)[0]


_transducer.defvjp(_transducer_forward, _transducer_backward)


def _checked_logits(who: str, given: ArrayLike, *axes: str) -> Array:
    logits = jnp.asarray(given)
    if logits.ndim != len(axes) or not jnp.issubdtype(logits.dtype, jnp.floating):
        raise Error(f"{who}: logits is {logits.dtype} {list(logits.shape)}, but must be floating and [{', '.join(axes)}]")
    return logits.astype(jnp.float32) if logits.dtype == jnp.float64 else logits


def _indices(given: ArrayLike) -> Array:
    x = jnp.asarray(given)
    return x.astype(jnp.int32) if jnp.issubdtype(x.dtype, jnp.integer) and x.dtype != jnp.int64 else x


def _lengths(name: str, paddings: ArrayLike, shape: tuple[int, ...]) -> Array:
    """-1, which the kernel reports, if the padding is not all at the end."""
    is_live = jnp.asarray(paddings) == 0
    if is_live.shape != shape or len(shape) != 2:
        raise Error(f"ctc: {name} is {list(is_live.shape)}, but must have 2 axes and match {list(shape)}")
    return jnp.where((is_live[:, 1:] & ~is_live[:, :-1]).any(1), -1, is_live.sum(1, dtype=jnp.int32))


def ctc_loss(logits: ArrayLike, logit_paddings: ArrayLike, labels: ArrayLike, label_paddings: ArrayLike, *, blank_id: int = 0,
             log_epsilon: ArrayLike = -1e5) -> Array:
    """`optax.ctc_loss`, for `logits` [N, T, C] and `labels` [N, S]. Both are padded at the end, where the paddings are 1.

    A sample with no alignment has a loss of `-log_epsilon`, and a gradient of 0.
    """
    logits, labels = _checked_logits("ctc", logits, "N", "T", "C"), _indices(labels)
    if jnp.issubdtype(labels.dtype, jnp.floating):  # which optax takes; a fraction becomes -1, which the kernel reports
        labels = jnp.where(labels == labels.round(), labels, -1).astype(jnp.int32)
    samples, frames, _ = logits.shape
    batch = (labels, _lengths("logit_paddings", logit_paddings, (samples, frames)),
             _lengths("label_paddings", label_paddings, labels.shape))
    losses = _ctc(Options(blank_id, spacing=_native.ctc_spacing(frames, samples, labels.shape[1], _on_gpu())), logits, batch)
    return jnp.where(losses == jnp.inf, -jnp.asarray(log_epsilon, jnp.float32), losses)


def transducer_loss(logits: ArrayLike, labels: ArrayLike, logit_lengths: ArrayLike, label_lengths: ArrayLike, *,
                    blank_id: int = 0, durations: Sequence[int] = (), sigma: float = 0.0, fast_emit: float = 0.0,
                    zero_infinity: bool = False) -> Array:
    """RNN-T, for `logits` [N, T, S + 1, C] and `labels` [N, S]. With `durations` it is TDT, and their logits come last."""
    logits = _checked_logits("transducer", logits, "N", "T", "S + 1", "C")
    options = Options(blank_id, True, zero_infinity, sigma=sigma, fast_emit=fast_emit, durations=tuple(durations))
    batch = _indices(labels), _indices(logit_lengths), _indices(label_lengths)
    return _transducer(options, logits if _on_gpu() else logits.astype(jnp.float32), batch)
