#!/usr/bin/env python3
"""Times fine-tuning on a GPU from FLAC files: `reel-asr train` beside a loop on `transformers`.

    speech_loop.py prepare WORK whisper=openai/whisper-base parakeet=nvidia/parakeet-ctc-0.6b tdt=nvidia/parakeet-tdt-0.6b-v3
    speech_loop.py reel WORK whisper parakeet tdt
    speech_loop.py transformers WORK whisper parakeet tdt

A published model gives its tokenizer and its front end. The weights are random, `whisper` and `parakeet` have the sizes and
batches of their benchmark rows, and `tdt` keeps its own size. The audio is noise, and the texts have 2.5 words a second.
A figure leaves out the first third of the steps, in which both sides compile kernels and choose plans.
"""

import csv
import json
import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

RATE, DISTINCT_FILES, PEER_STEPS = 16000, 256, 36
WORDS = "the of and to a in that was he it his is with as had for you not be her on at by which have or from this him".split()


@dataclass
class Row:
    shortest: float
    longest: float
    batch: int
    steps: int
    sizes: dict[str, int]


ROWS = {
    "whisper": Row(29, 29.9, 16, 150, {
        "d_model": 768, "encoder_layers": 12, "decoder_layers": 12, "encoder_attention_heads": 12,
        "decoder_attention_heads": 12, "encoder_ffn_dim": 3072, "decoder_ffn_dim": 3072}),
    "parakeet": Row(12, 16, 64, 150, {"hidden_size": 512, "num_hidden_layers": 17, "intermediate_size": 2048}),
    "tdt": Row(29, 30, 8, 90, {}),
}


def prepare(work: Path, name: str, source: str) -> None:
    import transformers

    row, folder = ROWS[name], work / name
    config = transformers.AutoConfig.from_pretrained(source)
    getattr(config, "encoder_config", config).update(row.sizes)
    model = getattr(transformers, config.architectures[0])(config)
    model.save_pretrained(folder)
    for path in Path(transformers.utils.cached_file(source, "config.json")).parent.glob("*"):
        if path.suffix in (".json", ".txt") and path.name != "config.json":
            shutil.copyfile(path, folder / path.name)
    (work / f"{name}-audio").mkdir()
    lengths = np.random.uniform(row.shortest, row.longest, DISTINCT_FILES)
    with open(work / f"{name}.csv", "w") as file:
        table = csv.writer(file)
        table.writerow(["path", "text"])
        for i in range(row.batch * row.steps):
            path, seconds = work / f"{name}-audio/{i}.flac", lengths[i % DISTINCT_FILES]
            if i < DISTINCT_FILES:
                soundfile.write(path, np.random.normal(0, 0.05, int(seconds * RATE)), RATE)
            else:
                os.link(path.with_stem(str(i % DISTINCT_FILES)), path)
            table.writerow([path, " ".join(random.choices(WORDS, k=int(2.5 * seconds)))])


def hours_a_minute(row: Row, times: list[tuple[int, float]], clips_a_step: float) -> float:
    (first, start), (last, end) = next(each for each in times if 3 * each[0] >= times[-1][0]), times[-1]
    return (last - first) * clips_a_step * (row.shortest + row.longest) / 2 / 60 / (end - start)


def time_reel(work: Path, name: str) -> dict[str, float]:
    import pynvml

    pynvml.nvmlInit()
    row, out, gpu = ROWS[name], work / f"{name}-out", pynvml.nvmlDeviceGetHandleByIndex(0)
    shutil.rmtree(out, ignore_errors=True)
    (work / "settings.json").write_text(json.dumps({"batch_seconds": round(row.batch * row.longest), "cache_mib": 0}))
    command = ["reel-asr", "train", "--from", work / name, "--train", work / f"{name}.csv", "--out", out, "--epochs", "1",
               "--language", "en", "--settings", work / "settings.json"]
    times, idle, peak = [(0, time.perf_counter())], pynvml.nvmlDeviceGetMemoryInfo(gpu).used, 0
    with subprocess.Popen(list(map(str, command))) as training:
        while training.poll() is None:
            steps = sum(path.read_text().count("\n") for path in out.glob("metrics.jsonl"))
            times += [(steps, time.perf_counter())] * (steps > times[-1][0])
            peak = max(peak, pynvml.nvmlDeviceGetMemoryInfo(gpu).used - idle)
            time.sleep(0.01)
    if training.returncode != 0:
        sys.exit("reel-asr failed")
    return {"hours_a_minute": hours_a_minute(row, times[:-1], row.batch * row.steps / times[-1][0]),
            "first_step_s": times[1][1] - times[0][1], "peak_mib": peak >> 20}


def time_transformers(work: Path, name: str) -> dict[str, float]:
    """What its `Trainer` does with `bf16`, and with a loader's worker for each spare core."""
    import torch
    import transformers

    row, config = ROWS[name], transformers.AutoConfig.from_pretrained(work / name)
    processor = transformers.AutoProcessor.from_pretrained(work / name)
    model = getattr(transformers, config.architectures[0]).from_pretrained(work / name, dtype=torch.float32).cuda().train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def collate(clips: list[list[str]]) -> dict[str, Any]:
        samples = [soundfile.read(path, dtype="float32")[0] for path, _ in clips]
        batch = dict(processor.feature_extractor(samples, sampling_rate=RATE, return_tensors="pt"))
        ids = [torch.tensor(processor.tokenizer.encode(text, add_special_tokens=name == "whisper")) for _, text in clips]
        batch["labels"] = torch.nn.utils.rnn.pad_sequence(ids, True, -100 if name == "whisper" else config.pad_token_id)
        if name == "tdt":
            batch["decoder_input_ids"] = torch.nn.functional.pad(batch["labels"], (1, 0), value=config.blank_token_id)
        return batch

    with open(work / f"{name}.csv") as file:
        clips = list(csv.reader(file))[1 : 1 + row.batch * (PEER_STEPS if name != "tdt" else PEER_STEPS // 4)]
    loader = torch.utils.data.DataLoader(clips, row.batch, collate_fn=collate, pin_memory=True,
                                         num_workers=len(os.sched_getaffinity(0)) - 1)
    times: list[tuple[int, float]] = []
    for batch in loader:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(**{key: x.cuda(non_blocking=True) for key, x in batch.items()}).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()  # `Trainer` looks at each loss for NaN
        times.append((len(times) + 1, time.perf_counter()))
    return {"hours_a_minute": hours_a_minute(row, times, row.batch), "peak_mib": torch.cuda.max_memory_allocated() >> 20}


def main() -> None:
    action, work, names = sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3:]
    if action == "prepare":
        with ProcessPoolExecutor() as pool:
            for job in [pool.submit(prepare, work, *each.split("=")) for each in names]:
                job.result()
        return
    for name in names:
        figures = {"reel": time_reel, "transformers": time_transformers}[action](work, name)
        print(json.dumps({"model": name, "by": action, **{key: round(x, 1) for key, x in figures.items()}}), flush=True)


if __name__ == "__main__":
    main()
