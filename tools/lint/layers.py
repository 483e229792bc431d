"""Checks that no include points up the layers, and that no public header needs a private one.

    layers.py FILE...    from the top of the repository
"""

import re
import sys
from pathlib import Path

FRAMEWORK = {"core", "autograd", "state", "nn", "optim", "losses", "training"}
MAY_USE = {
    "core": set(),
    "compiler": {"core"},
    "autograd": {"compiler", "core"},
    "state": {"autograd", "core"},
    "nn": {"state", "autograd", "core"},
    "losses": {"autograd", "core"},
    "optim": {"state", "autograd", "core"},
    "training": {"state", "autograd", "core"},
    "reel.hpp": FRAMEWORK,
    "data": {"training", "state", "autograd", "core"},
    "onnx": {"autograd", "core"},
    "speech": FRAMEWORK | {"reel.hpp", "onnx"},
    "examples": FRAMEWORK | {"reel.hpp", "data", "onnx", "speech"},
    "tools": FRAMEWORK | {"reel.hpp", "speech"},
    "backends/shared": {"core"},
    "backends/cpu": {"core", "backends/shared"},
    "backends/cuda": {"core", "backends/shared"},
    "python": {"core", "backends/shared", "backends/cpu", "backends/cuda"},
}
VENDORS = {"dnnl": "backends/cpu", "hwy/": "backends/cpu", "cuda": "backends/cuda", "cudnn": "backends/cuda",
           "cublas": "backends/cuda", "cufft": "backends/cuda", "cusolver": "backends/cuda", "pocketfft": "backends/cpu",
           "nvrtc": "backends/cuda", "nccl": "backends/cuda",
           "mpi.h": "training/distributed/mpi", "libav": "speech/audio/ffmpeg",
           "onnx.pb": "onnx/file", "curl/": "speech/hub", "openssl/": "speech/hub"}


def layer_of(path: Path) -> str:
    return "/".join(path.parts[: 2 if path.parts[0] == "backends" else 1])


def is_public(path: Path) -> bool:
    """As in CMakeLists.txt: the headers at the top of a folder, and those that inline code needs."""
    return path.suffix == ".hpp" and (len(path.parts) <= 2 or path.parent == Path("core/detail"))


def problem_with(file: Path, name: str) -> str:
    """Why the file may not include that; empty if it may."""
    layer = layer_of(file)
    is_for_users = layer in ("examples", "tools") or is_public(file)
    if (file.parent / name).exists() or name == "reel/export.hpp":
        return ""
    if name.startswith("reel/"):
        header = Path(name.removeprefix("reel/"))
    else:
        owners = [owner for vendor, owner in VENDORS.items() if name.startswith(vendor)]
        return f"only {owners[0]} may" if owners and not file.is_relative_to(owners[0]) else ""
    if layer_of(header) not in MAY_USE[layer] | {layer}:
        return f"{layer} may not use {layer_of(header)}"
    return "it is not a public header" if is_for_users and not is_public(header) else ""


def main() -> int:
    files = [file for file in map(Path, sys.argv[1:]) if layer_of(file) not in ("tests", "bench")]
    problems = [
        f"{file}: includes {name}, but {problem}"
        for file in files
        for name in re.findall(r'^\s*#\s*include\s*[<"](.+?)[>"]', file.read_text(), re.MULTILINE)
        if (problem := problem_with(file, name))
    ]
    print("\n".join(problems) or f"includes: {len(files)} files keep to their layers")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
