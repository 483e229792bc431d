"""The C interface of native/reel_losses.h, through ctypes."""

import array
import ctypes
import functools
import struct
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

CPU = -1  # in place of a GPU's number
TYPES = {"int32": 1, "int64": 2, "float16": 3, "bfloat16": 4, "float32": 5, "float64": 6}
MOST_DURATIONS = 10
NOTHING_KEPT = -1  # as a spacing

_MOST_AXES = 4
_LAYOUT = struct.Struct(f"{2 + 2 * _MOST_AXES}q")
_PLACE = struct.Struct("qQQq")
_OPTIONS = struct.Struct(f"8q3dq{MOST_DURATIONS}q")
_FUNCTIONS = ("ctc", "ctc_gradient", "ctc_align", "transducer", "transducer_gradient", "joiner", "joiner_gradient", "check")
ABSENT = bytes(_LAYOUT.size)

_gpus_in_use: set[int] = set()


class Error(ValueError, RuntimeError):
    """Bad arguments or data. It is both of the types that PyTorch and torchaudio raise for them."""


class Options(NamedTuple):
    blank: int = 0
    from_logits: bool = True
    zero_infinity: bool = False
    spacing: int = 0
    first_frame: int = 0
    all_frames: int = 0
    first_sample: int = 0
    is_relu: bool = False
    sigma: float = 0.0
    fast_emit: float = 0.0
    dropout: float = 0.0
    durations: Sequence[int] = ()

    def packed(self) -> bytes:
        durations = (*self.durations, *(0,) * MOST_DURATIONS)[:MOST_DURATIONS]
        return _OPTIONS.pack(*self[:-1], len(self.durations), *durations)


def layout(type_: int, shape: Sequence[int], strides: Sequence[int]) -> bytes:
    """All of a `ReelArray` but its address."""
    if len(shape) > _MOST_AXES:
        raise Error(f"an array is {list(shape)}, but none may have more than {_MOST_AXES} axes")
    unused = (0,) * (_MOST_AXES - len(shape))
    return _LAYOUT.pack(type_, len(shape), *shape, *unused, *strides, *unused)


def _load_nvrtc_from_wheels() -> None:
    """PyTorch and JAX bring NVRTC in a folder that the loader does not search."""
    for folder in sys.path:
        for path in Path(folder).glob("nvidia/*/lib/libnvrtc.so.*"):
            for library in (*path.parent.glob("libnvrtc-builtins.so.*"), path):
                ctypes.CDLL(str(library))


@functools.cache
def _library(is_cuda: bool) -> ctypes.CDLL:
    path = Path(__file__).with_name("lib") / f"libreel_losses_{'cuda' if is_cuda else 'cpu'}.so"
    if is_cuda:
        if not path.exists():
            raise Error("reel-losses was built without CUDA: install it again where there is a CUDA toolkit")
        _load_nvrtc_from_wheels()
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise Error(f"reel-losses cannot load {path.name}: {error}") from error
    for name in _FUNCTIONS:
        function = getattr(library, "reel_losses_" + name)
        function.restype, function.argtypes = ctypes.c_int64, [ctypes.c_char_p] * 3
    library.reel_losses_error.restype = ctypes.c_char_p
    return library


class Call:
    """One of the C functions, with all its arguments but their addresses. Making it checks them."""

    def __init__(self, name: str, gpu: int, options: Options, layouts: Sequence[bytes]) -> None:
        self._gpu = gpu
        self._library = _library(gpu != CPU)
        self._function = getattr(self._library, "reel_losses_" + name)
        self._options = options.packed()
        self._arrays = array.array("Q", b"".join(bytes(8) + each for each in layouts))
        self.workspace_bytes = 0
        self.workspace_bytes = max(self.run([0] * len(layouts), 0, 0), 1)  # so that a workspace has an address
        if gpu != CPU:
            _gpus_in_use.add(gpu)

    def run(self, addresses: list[int], stream: int, workspace: int) -> int:
        arrays = self._arrays[:]
        arrays[:: 1 + _LAYOUT.size // 8] = array.array("Q", addresses)
        place = _PLACE.pack(self._gpu, stream, workspace, self.workspace_bytes)
        result: int = self._function(place, self._options, arrays.tobytes())
        if result < 0:
            raise Error(self._library.reel_losses_error().decode())
        return result


def check() -> None:
    """Raises the bad label or length that a GPU's finished work has met, if there is one.

    The next loss or gradient on that GPU would raise it too. It does not wait for unfinished work.
    """
    unused = ctypes.c_char()
    for gpu in sorted(_gpus_in_use):
        Call("check", gpu, Options(), ()).run([], 0, ctypes.addressof(unused))


def _row_cells(labels: int) -> int:
    return (2 * labels + 32) // 32 * 32


def ctc_state_words(frames: int, samples: int, labels: int, spacing: int) -> int:
    rows = 0 if spacing == NOTHING_KEPT else (frames + spacing - 1) // spacing if spacing > 0 else frames
    return samples * (6 + 2 * frames + 4 * rows * _row_cells(labels))


def ctc_spacing(frames: int, samples: int, labels: int, is_cuda: bool) -> int:
    """0 if alpha and beta fit in Reel's usual budget. 256 is about the best spacing for an hour of speech."""
    return 0 if 16 * frames * samples * _row_cells(labels) <= (4096 if is_cuda else 256) * 2**20 else 256
