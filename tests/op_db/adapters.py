"""Reel's operations with PyTorch's arguments and layouts, under their names in its operator database."""

import ctypes
import json
from functools import partial

import torch

NORMS = {None: 0, "backward": 0, "ortho": 1, "forward": 2}
MODES = {"nearest": 0, "linear": 1, "bilinear": 1, "trilinear": 1, "bicubic": 2}
api, library, calls = ctypes.pythonapi, None, []
api.PyCapsule_GetPointer.restype, api.PyCapsule_New.restype = ctypes.c_void_p, ctypes.py_object


class Unlike(Exception):
    """A sample uses an option that Reel leaves to other operations."""


def require(condition):
    if not condition:
        raise Unlike


def load(path):
    global library
    library = ctypes.PyDLL(str(path))
    library.run.restype = ctypes.c_char_p


def send(job, tensors):
    slots, count = (ctypes.c_void_p * 16)(), ctypes.c_int(len(tensors))
    if tensors[0].is_cuda:
        torch.cuda.synchronize()
    for i, x in enumerate(tensors):
        capsule = ctypes.py_object(torch.to_dlpack(x.detach().resolve_neg()))
        slots[i] = api.PyCapsule_GetPointer(capsule, b"dltensor")
        api.PyCapsule_SetName(capsule, b"used_dltensor")
    if error := library.run(json.dumps(job).encode(), slots, ctypes.byref(count)):
        raise RuntimeError(error.decode())
    results = [torch.from_dlpack(api.PyCapsule_New(ctypes.c_void_p(slot), b"dltensor", None)) for slot in slots[: count.value]]
    copies = [x.clone() for x in results]
    if tensors[0].is_cuda:
        torch.cuda.synchronize()
    return copies


class Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx, job, *tensors):
        ctx.job, ctx.tensors = job, tensors
        results = send(job, tensors)
        calls[:] = job, tensors, results
        return tuple(results)

    @staticmethod
    def backward(ctx, *upstream):
        gradients = iter(send(ctx.job, [*ctx.tensors, *upstream]))
        return None, *(next(gradients) if x.is_floating_point() else None for x in ctx.tensors)


def call(name, *given, **arguments):
    given = [x if torch.is_tensor(x) else given[0].new_tensor(x) for x in given if x is not None]
    tensors = [part for x in given for part in ((x.real, x.imag) if x.is_complex() else (x,))]
    results = Call.apply({"name": name, "inputs": len(tensors), **arguments}, *tensors)
    return results if len(results) > 1 else results[0]


def last(x):
    return x.movedim(1, -1).contiguous()


def first(x):
    return x.movedim(-1, 1)


def each(value, count):
    return list(value) if hasattr(value, "__len__") else [value] * count


def as_complex(x):
    return x if x.is_complex() else torch.complex(x, torch.zeros_like(x))


def fourier(name, x, n=None, dim=-1, norm=None, s=None):
    if "2" in name:
        options = {"sizes": s or n or [-1, -1], "axes": [-2, -1] if dim == -1 else dim}
        require(not isinstance(options["axes"], int) and len(options["sizes"]) == len(options["axes"]) == 2)
    else:
        options = {"n": n or -1, "axis": dim}
    y = call(name, as_complex(x) if name[0] == "i" else x, norm=NORMS[norm], **options)
    return y if name.startswith("irfft") else torch.complex(*y)


def shift(name, x, dim=None):
    for axis in range(x.dim()) if dim is None else each(dim, 1):
        x = call(name, x, axis=axis)
    return x


def framing(n_fft, hop_length, win_length, window, center, normalized, pad_mode="reflect"):
    require(window is not None or win_length in (None, n_fft))
    return {"size": n_fft, "hop": hop_length or n_fft // 4, "center": center, "norm": int(normalized),
            "pad_mode": ["reflect", "replicate", "circular"].index(pad_mode)}


def stft(x, n_fft, hop_length=None, win_length=None, window=None, center=True, pad_mode="reflect", normalized=False,
         onesided=None, return_complex=True):
    require(return_complex and not x.is_complex() and onesided is not False and pad_mode != "constant")
    options = framing(n_fft, hop_length, win_length, window, center, normalized, pad_mode)
    return torch.complex(*call("stft", x, window, **options)).mT


def istft(x, n_fft, hop_length=None, win_length=None, window=None, center=True, normalized=False, onesided=None, length=None,
          return_complex=False):
    require(not return_complex and x.shape[-2] == n_fft // 2 + 1)
    options = framing(n_fft, hop_length, win_length, window, center, normalized)
    return call("istft", x.mT.contiguous(), window, length=length or -1, **options)


def along(name, x, dim=-1, keepdim=False, **more):
    require(x.dim() > 0)
    return call(name, x, axis=dim, keepdim=keepdim, **more)


def quantile(x, q, dim=None, keepdim=False, interpolation="linear"):
    require(x.dim() > 0 and (dim is not None or not keepdim))
    method = ["linear", "lower", "higher", "nearest", "midpoint"].index(interpolation)
    shares = q if torch.is_tensor(q) else torch.tensor(q, dtype=x.dtype, device=x.device)
    return call("quantile", x.flatten() if dim is None else x, shares, axis=dim or 0, keepdim=keepdim, method=method)


def unique(name, x, sorted=True, return_inverse=False, return_counts=False, dim=None):
    require(dim is None and sorted)
    results = [y for y, is_wanted in zip(call(name, x), (True, return_inverse, return_counts)) if is_wanted]
    return results if len(results) > 1 else results[0]


def var_mean(x, dim=None, unbiased=True, keepdim=False, correction=None):
    require(x.dim() > 0 and not isinstance(dim, bool))
    axes = list(range(x.dim())) if dim is None else each(dim, 1)
    return call("var_mean", x, axes=axes, keepdim=keepdim, correction=int(unbiased) if correction is None else correction)


def bincount(x, weights=None, minlength=0):
    require(weights is not None and x.numel() > 0)
    return call("bincount", x, weights, size=max(minlength, int(x.max()) + 1))


def solve_triangular(a, b, upper, left=True, unitriangular=False):
    if left:
        return call("solve_triangular", a, b.expand(*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), -1, -1), upper=upper,
                    unit=unitriangular)
    return solve_triangular(a.mT, b.mT, not upper, True, unitriangular).mT


def reduced(name, a, mode="reduced", full_matrices=True, driver=None):
    require(mode == "reduced" and (name == "qr" or not full_matrices or a.shape[-1] == a.shape[-2]))
    return call(name, a)


def pinv(a, rtol=None, **others):
    require(not others and not torch.is_tensor(rtol))
    return call("pinv", a, rtol=-1 if rtol is None else rtol)


def grid_sample(x, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    outside = ["zeros", "border", "reflection"].index(padding_mode)
    return first(call("grid_sample", last(x), grid, mode=MODES[mode], outside=outside, align_corners=bool(align_corners)))


def shuffle(name, x, upscale_factor=None, downscale_factor=None):
    y = first(call(name, last(x.flatten(0, -4) if x.dim() > 3 else x[None]), factor=upscale_factor or downscale_factor))
    return y.reshape(*x.shape[:-3], *y.shape[1:])


def windows(count, kernel_size, dilation=1, padding=0, stride=1):
    values = {"kernel": kernel_size, "dilation": dilation, "padding": padding, "stride": stride}
    return {key: each(value, count) for key, value in values.items()}


def interpolate(x, size=None, scale_factor=None, mode="nearest", align_corners=None, recompute_scale_factor=None,
                antialias=False):
    options = {"mode": MODES[mode], "align_corners": bool(align_corners), "antialias": antialias}
    factors = each(scale_factor, x.dim() - 2)
    if size is None and not recompute_scale_factor:
        return first(call("interpolate_by", last(x), factors=factors, **options))
    sizes = [int(old * factor) for old, factor in zip(x.shape[2:], factors)] if size is None else each(size, 1)
    return first(call("interpolate", last(x), sizes=sizes, **options))


def max_pool(axes, x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False):
    require(return_indices and x.dim() == axes + 2)
    options = windows(axes, kernel_size, dilation, padding, stride or kernel_size)
    return [first(y) for y in call("max_pool_with_indices", last(x), ceil_mode=ceil_mode, **options)]


def conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    require(padding == "same" and x.dim() == 4)
    return first(call("conv2d", last(x), weight, bias, dilation=each(dilation, 2), groups=groups))


def embedding_bag(table, ids, offsets=None, mode="mean", per_sample_weights=None, **others):
    require(all(value is None or value is False for value in others.values()))
    return call("embedding_bag", ids, table, offsets, per_sample_weights, combine=["sum", "mean", "max"].index(mode))


PLAIN = ["lgamma", "digamma", "erfinv", "i0", "special.i1", "hypot", "copysign", "fmax", "fmin", "kron", "linalg.solve",
         "linalg.inv", "linalg.det", "linalg.slogdet", "linalg.svdvals"]
ADAPTERS = {name: partial(call, name.split(".")[-1]) for name in PLAIN} | {
    **{f"fft.{name}{two}": partial(fourier, name + two) for name in ("fft", "ifft", "rfft", "irfft") for two in ("", "2")},
    **{f"fft.{name}": partial(shift, name) for name in ("fftshift", "ifftshift")},
    **{f"linalg.{name}": partial(reduced, name) for name in ("qr", "svd")},
    **{f"nn.functional.{name}": partial(shuffle, name) for name in ("pixel_shuffle", "pixel_unshuffle")},
    **{f"nn.functional.max_pool{axes}d": partial(max_pool, axes) for axes in (1, 2, 3)},
    "stft": stft,
    "istft": istft,
    "polar": lambda size, angle: torch.complex(*call("polar", size, angle)),
    "angle": lambda x: call("angle", as_complex(x)),
    "linalg.cross": lambda a, b, dim=-1: call("cross", a, b, axis=dim),
    "kthvalue": lambda x, k, *rest, **more: along("kthvalue", x, *rest, k=k, **more),
    "mode": partial(along, "mode"),
    "quantile": quantile,
    "unique": partial(unique, "unique_all"),
    "unique_consecutive": partial(unique, "unique_consecutive"),
    "var_mean": var_mean,
    "bincount": bincount,
    "linalg.solve_triangular": solve_triangular,
    "linalg.cholesky": lambda a, upper=False: call("cholesky", a.mT).mT if upper else call("cholesky", a),
    "cholesky_solve": lambda b, factor, upper=False: call("cholesky_solve", factor.mT if upper else factor, b),
    "linalg.eigh": lambda a, UPLO="L": call("eigh", a if UPLO == "L" else a.mT),
    "linalg.eigvalsh": lambda a, UPLO="L": call("eigvalsh", a if UPLO == "L" else a.mT),
    "linalg.pinv": pinv,
    "linalg.lstsq": lambda a, b, driver=None: call("lstsq", a, b),
    "nn.functional.grid_sample": grid_sample,
    "nn.functional.affine_grid": lambda theta, size, align_corners=False: call(
        "affine_grid", theta, sizes=list(size[2:]), align_corners=align_corners),
    "nn.functional.unfold": lambda x, *rest, **more: call("unfold_patches", last(x), **windows(2, *rest, **more)).mT,
    "nn.functional.fold": lambda x, sizes, *rest, **more: first(
        call("fold_patches", x.mT.contiguous(), sizes=each(sizes, 2), **windows(2, *rest, **more))),
    "nn.functional.interpolate": interpolate,
    "nn.functional.conv2d": conv2d,
    "nn.functional.embedding_bag": embedding_bag,
}
