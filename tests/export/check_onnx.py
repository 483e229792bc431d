"""Runs the functions of cases.cpp in onnxruntime. Each result must be within 1e-4 of Reel's largest.

    python tests/export/check_onnx.py build/bin
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from safetensors.numpy import load_file


def check_limits(path):
    """The file is named for the frames that its graph can serve."""
    session, ends = onnxruntime.InferenceSession(path), [int(end) for end in path.stem.split(" to ")]
    for frames in ends:
        assert np.isfinite(session.run(None, {"x": np.ones((1, frames, 8), np.float32)})[0]).all()
    for frames in (ends[0] - 1, *(end + 1 for end in ends[1:])):
        with pytest.raises(Exception, match=f"'time' must have a size from {path.stem}\\b"):
            session.run(None, {"x": np.zeros((4, frames, 8), np.float32)})


def check_cache(path):
    for frames in (0, 1, 9):
        past, x = (np.random.rand(1, size, 8).astype(np.float32) for size in (frames, 1))
        joined = onnxruntime.InferenceSession(path).run(None, {"past": past, "x": x})[0]
        np.testing.assert_array_equal(joined, np.concatenate([past, x], 1))


onnxruntime.set_default_logger_severity(4)
problems = []
with tempfile.TemporaryDirectory() as folder:
    subprocess.run([Path(sys.argv[1], "reel-export-cases"), folder], check=True)
    assert Path(folder, "mlp.onnx.data").exists()
    check_cache(Path(folder, "cache.model"))
    for name in ("10 to 900", "2", "10", "4", "1 to 700"):
        check_limits(Path(folder, name + ".limited"))
    for path in sorted(Path(folder).glob("*.onnx")):
        onnx.checker.check_model(path, full_check=True)
        session, errors = onnxruntime.InferenceSession(path), []
        for case in Path(folder).glob(f"{path.stem}.*.safetensors"):
            tensors = load_file(case)
            results = session.run(None, {port.name: tensors[port.name] for port in session.get_inputs()})
            for port, got in zip(session.get_outputs(), results):
                wanted = tensors[port.name]
                is_alike = got.shape == wanted.shape and got.dtype == wanted.dtype
                errors.append(abs(1.0 * got - wanted).max() / max(abs(1.0 * wanted).max(), 1e-30) if is_alike else np.inf)
                if not errors[-1] <= 1e-4:
                    problems.append(f"{case.stem}, {port.name}: {got.shape} for {wanted.shape}, off by {errors[-1]:.1e}")
        print(f"{path.stem}: {len(errors)} results, within {max(errors):.1e}")
sys.exit("\n".join(problems) or None)
