"""Compares Reel with transformers on a published Whisper or Parakeet, over a folder of LibriSpeech's FLAC files.

    python tests/pretrained/check_speech.py build/bin FOLDER openai/whisper-base

It needs torch, transformers, librosa and soundfile, and for Whisper faster-whisper. The transcripts must be the same. On one
batch, the loss and the length of each weight's gradient must agree. All are timed on the CPU in float32, with greedy search,
one file at a time, from when the model has been loaded. For Reel, that is when it has printed the line of a silent file.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import soundfile
import torch
import transformers
from safetensors.torch import load_file

programs, paths, name = Path(sys.argv[1]), sorted(map(str, Path(sys.argv[2]).rglob("*.flac"))), sys.argv[3]
config = transformers.AutoConfig.from_pretrained(name)
model = getattr(transformers, config.architectures[0]).from_pretrained(name, dtype=torch.float32).eval()
processor = transformers.AutoProcessor.from_pretrained(name)
is_whisper = config.model_type == "whisper"


def features_of(files):
    samples = [soundfile.read(path, dtype="float32")[0] for path in files]
    return processor.feature_extractor(samples, sampling_rate=16000, return_tensors="pt")


def timed(transcribe):
    start = time.perf_counter()
    return [" ".join(transcribe(path).split()) for path in paths], time.perf_counter() - start


@torch.inference_mode()
def by_transformers(path):
    result = model.generate(**features_of([path]), **({} if config.model_type == "parakeet_ctc" else {"max_new_tokens": 400}))
    return processor.batch_decode(getattr(result, "sequences", result), skip_special_tokens=True)[0]


def time_faster_whisper():
    import ctranslate2
    import faster_whisper

    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(name, copy_files=["tokenizer.json"]).convert(folder, force=True)
        peer = faster_whisper.WhisperModel(folder, device="cpu", compute_type="float32", cpu_threads=torch.get_num_threads())
    options = {"beam_size": 1, "temperature": 0, "without_timestamps": True}
    return timed(lambda path: "".join(each.text for each in peer.transcribe(path, **options)[0]))[1]


def loss_of(files, texts):
    tokenizer = processor.tokenizer
    rows = [tokenizer.encode(" " * is_whisper + text, add_special_tokens=False) for text in texts]
    if is_whisper:
        opening = tokenizer.convert_tokens_to_ids(["<|en|>", "<|transcribe|>", "<|notimestamps|>"])
        rows = [[*opening, *row, config.eos_token_id] for row in rows]
    labels = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, -100 if is_whisper else config.pad_token_id)
    inputs, model.config.ctc_loss_reduction = features_of(files), "sum"
    if config.model_type == "parakeet_tdt":
        inputs.update(decoder_input_ids=torch.nn.functional.pad(labels, (1, 0), value=config.blank_token_id), reduction="sum")
    return model(**inputs, labels=labels).loss * ((labels >= 0).sum() if is_whisper else 1)


texts, theirs = timed(by_transformers)
with tempfile.NamedTemporaryFile(suffix=".wav") as silent:
    soundfile.write(silent.name, [0.0] * 1600, 16000)
    command = [programs / "reel-asr", "transcribe", "--device", "cpu", name, silent.name, *paths]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ours:
        lines = [(line.rstrip("\n").split("\t")[1], time.perf_counter()) for line in ours.stdout]
heard, seconds = [text for text, _ in lines[1:]], lines[-1][1] - lines[0][1]
different = [(a, b) for a, b in zip(heard, texts, strict=True) if a != b]
print(f"{len(paths) - len(different)} of {len(paths)} transcripts are the same", *different, sep="\n")
print(f"Reel takes {seconds:.1f} s, and transformers {theirs:.1f} s", flush=True)
if is_whisper:
    print(f"faster-whisper takes {time_faster_whisper():.1f} s", flush=True)

files, wrong_texts = sorted(paths, key=os.path.getsize)[:2], ["these are not the words", "nor are these"]
with tempfile.TemporaryDirectory() as folder:
    lines = [json.dumps({"audio": os.path.abspath(path), "text": text}) for path, text in zip(files, wrong_texts)]
    Path(folder, "batch.jsonl").write_text("\n".join(lines))
    subprocess.run([programs / "reel-speech-loss", name, f"{folder}/batch.jsonl", f"{folder}/results"], check=True)
    got = load_file(f"{folder}/results")
loss = loss_of(files, wrong_texts)
loss.backward()
lengths = {key: weight.grad.double().norm() for key, weight in model.named_parameters() if key in got}
floor = max(lengths.values()) * 1e-4  # some gradients are 0 but for rounding
loss_gap = abs(got["loss"] / loss - 1).item()
gradient_gap = max(abs(got[key] - length) / max(length, floor) for key, length in lengths.items())
print(f"the losses differ by {loss_gap:.1e}, and the lengths of {len(lengths)} gradients by at most {gradient_gap:.1e}")
sys.exit(1 if different or loss_gap > 1e-4 or gradient_gap > 1e-2 else 0)
