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
    """Its slices are whole only from 10 frames to 900."""
    session = onnxruntime.InferenceSession(path)
    for frames in (10, 900):
        x = np.random.rand(1, frames, 8).astype(np.float32)
        np.testing.assert_allclose(session.run(None, {"x": x})[0], x[:, -10:].mean(1) + x.sum(1), rtol=1e-4)
    for frames in (5, 9, 901):
        with pytest.raises(Exception, match="'time' must have a size from 10 to 900"):
            session.run(None, {"x": np.zeros((4, frames, 8), np.float32)})
    path.unlink()


def check_kink(path):
    """Its divisor, max(batch - 1, 1), has another formula for one sample."""
    session = onnxruntime.InferenceSession(path)
    np.testing.assert_allclose(session.run(None, {"x": np.ones((3, 8), np.float32)})[0], 0.5)
    with pytest.raises(Exception, match="'batch' must have a size from 2"):
        session.run(None, {"x": np.ones((1, 8), np.float32)})
    path.unlink()


onnxruntime.set_default_logger_severity(4)
problems = []
with tempfile.TemporaryDirectory() as folder:
    subprocess.run([Path(sys.argv[1], "reel-export-cases"), folder], check=True)
    assert Path(folder, "mlp.onnx.data").exists()
    check_limits(Path(folder, "limited.onnx"))
    check_kink(Path(folder, "kinked.onnx"))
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
