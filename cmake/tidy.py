"""Runs clang-tidy on every source file of a build, CUDA's too.

    tidy.py CLANG_TIDY BUILD_FOLDER [FILE...]

clang-tidy cannot read nvcc's command lines, so this writes it a compilation database of its own.
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Headers that clang's CUDA wrapper includes, but that a toolkit may lack. Reel uses none of them.
OPTIONAL_HEADERS = ("texture_fetch_functions.h", "curand_mtgp32_kernel.h")


def clang_arguments(entry: dict[str, str], stubs: Path) -> list[str]:
    """The definitions and include folders of a command, with the flags that clang needs."""
    words = [w for w in shlex.split(entry["command"].replace("-isystem=", "-isystem ")) if w != "ccache"]
    arguments = ["clang++", "-std=c++20", "-Wall", "-Wextra", "-Wno-missing-field-initializers"]
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word.startswith(("-D", "-I", "-Wno-unused")) or word == "-fopenmp":
            arguments.append(word)
        elif word == "-isystem":
            arguments += [word, following]
    if entry["file"].endswith(".cu"):
        toolkit = Path(words[0]).parent.parent
        arguments += ["-xcuda", "--cuda-host-only", "-nocudalib", f"--cuda-path={toolkit}"]
        arguments += ["-Wno-unknown-cuda-version", "-Wno-unknown-pragmas", "-D__ldcs=__ldg"]  # a load that clang lacks
        arguments += ["-isystem", str(toolkit / "include/cccl"), "-idirafter", str(stubs)]
    else:
        arguments.append("-DHWY_COMPILE_ONLY_STATIC")  # each target has the same source
    return [*arguments, "-c", entry["file"]]


def main() -> int:
    tidy, build, wanted = sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3:]
    folder = build / "tidy"
    folder.mkdir(exist_ok=True)
    for name in OPTIONAL_HEADERS:
        (folder / name).touch()
    entries = {entry["file"]: entry for entry in json.loads((build / "compile_commands.json").read_text())}
    database = [
        {"directory": entry["directory"], "file": file, "arguments": clang_arguments(entry, folder)}
        for file, entry in entries.items()
    ]
    (folder / "compile_commands.json").write_text(json.dumps(database))

    def check(file: str) -> bool:
        result = subprocess.run([tidy, "--quiet", "-p", str(folder), file], capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, wanted or entries))
    print(f"clang-tidy: {results.count(False)} of {len(results)} files have findings")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
