"""Compares Reel with transformers on facebook/wav2vec2-base-960h, which it downloads, over a folder of FLAC files.

    python tests/pretrained/check_wav2vec2.py build/bin FOLDER

It needs torch, transformers and soundfile. The transcripts must be the same, and with both in float64 the logits
must be within 1e-3. The gaps in float32 are printed: there transformers is further than that from its own float64.
Both are timed on the CPU, from the files to the text: Reel's time is that of its whole process, and that of
transformers leaves out Python's imports and the loading of the model.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import soundfile
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor

REPOSITORY = "facebook/wav2vec2-base-960h"
FILES = ("config.json", "vocab.json", "preprocessor_config.json", "tokenizer_config.json", "model.safetensors")

programs, paths = Path(sys.argv[1]), sorted(map(str, Path(sys.argv[2]).rglob("*.flac")))
folder = [Path(hf_hub_download(REPOSITORY, name)).parent for name in FILES][0]
processor, model = Wav2Vec2Processor.from_pretrained(folder), Wav2Vec2ForCTC.from_pretrained(folder).eval()


def logits_of(path, dtype):
    samples, rate = soundfile.read(path, dtype="float32")
    return model(processor(samples, sampling_rate=rate, return_tensors="pt").input_values.to(dtype)).logits[0]


start = time.perf_counter()
expected, texts = {}, []
with torch.inference_mode():
    for path in paths:
        expected[path] = logits_of(path, torch.float32)
        texts.append(f"{path}\t{processor.decode(expected[path].argmax(-1))}")
theirs = time.perf_counter() - start

start = time.perf_counter()
printed = subprocess.check_output([programs / "reel-asr", "transcribe", "--device", "cpu", folder, *paths], text=True)
ours = time.perf_counter() - start
same = sum(a.split() == b.split() for a, b in zip(printed.splitlines(), texts, strict=True))
print(f"{same} of {len(paths)} transcripts are the same; {ours:.1f} s against {theirs:.1f} s", flush=True)


def our_logits(dtype):
    with tempfile.NamedTemporaryFile() as results:
        subprocess.run([programs / "reel-speech-logits", folder, dtype, results.name, *paths], check=True)
        return load_file(results.name)


single, double = our_logits("float32"), our_logits("float64")
model.double()
with torch.inference_mode():
    exact = {path: logits_of(path, torch.float64) for path in paths}


def gap(first, second):
    return max((first[path] - second[path]).abs().max().item() for path in paths)


print(f"the logits differ by {gap(double, exact):.1e} in float64, and by {gap(single, expected):.1e} in float32")
print(f"from float64, our float32 is {gap(single, exact):.1e} off, and theirs {gap(expected, exact):.1e}")
sys.exit(0 if same == len(paths) and gap(double, exact) <= 1e-3 else 1)
