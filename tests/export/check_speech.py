"""Exports speech models to each runtime that can take them, and compares its transcripts with Reel's.

    python tests/export/check_speech.py build/bin FOLDER MODEL...

FOLDER has WAV or FLAC files of speech, of which it takes six of under 20 s. If it has a train.jsonl, two kinds of model can learn
those six by heart: `own:HEAD` is a new one, and `tiny:MODEL` is a published one with its width cut and its weights drawn anew.
whisper.cpp is checked if its `whisper-cli` is on the PATH.

A runtime that computes as Reel does must write the same. One with its own front end, or 16 bits, may differ in 5% of characters.
"""

import difflib
import json
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import sherpa_onnx
import soundfile
import soxr
import torch
import transformers

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
warnings.filterwarnings("ignore", module="transformers")
reel_asr, work = Path(sys.argv[1], "reel-asr"), Path(tempfile.mkdtemp())
corpus, texts = Path(sys.argv[2]), {}
if (corpus / "train.jsonl").exists():
    rows = map(json.loads, (corpus / "train.jsonl").read_text().splitlines())
    texts = {corpus / row["audio_filepath"]: row["text"] for row in rows}
sources = list(texts) or [path for path in sorted(corpus.rglob("*")) if path.suffix in (".wav", ".flac")]
sources = [path for path in sources if 2 < soundfile.info(path).duration < (4 if texts else 20)]
sources, paths = sources[:: max(len(sources) // 6, 1)][:6], [work / f"{i}.wav" for i in range(6)]


def samples_of(path, rate=16000):
    return soxr.resample(*soundfile.read(path, dtype="float32"), rate)


# With Parakeet, `pipeline` would read a frame of padding after a whole number of 80 ms.
for source, path in zip(sources, paths, strict=True):
    samples = samples_of(source)
    soundfile.write(path, samples[: len(samples) - (len(samples) - 640) % 1280], 16000)


def trained(settings, *flags):
    (work / "settings.json").write_text(json.dumps({"epochs": 400, "lr": 0.003} | settings))
    rows = [json.dumps({"audio_filepath": str(path), "text": texts[source]}) for source, path in zip(sources, paths)]
    (work / "train.jsonl").write_text("\n".join(rows))
    shutil.rmtree(work / "model", ignore_errors=True)
    command = [reel_asr, "train", "--train", work / "train.jsonl", "--out", work / "model", "--settings", work / "settings.json"]
    training = subprocess.run([*command, "--device", "cpu", *flags], capture_output=True, text=True)
    assert training.returncode == 0, training.stderr
    return work / "model"


def own(head):
    return trained({"features": {"sample_rate": 8000}, "model": {"width": 64, "blocks": 2}}, "--head", head)


def tiny(name):
    torch.manual_seed(0)
    config, folder = transformers.AutoConfig.from_pretrained(name), work / name
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 4,
             "intermediate_size": 96, "decoder_hidden_size": 32, "subsampling_conv_channels": 16, "conv_dim": [32] * 7,
             "num_conv_pos_embeddings": 16}
    for part in (config, getattr(config, "encoder_config", config)):
        part.update({key: size for key, size in sizes.items() if hasattr(part, key)})
    getattr(transformers, config.architectures[0])(config).save_pretrained(folder)
    transformers.AutoProcessor.from_pretrained(name).save_pretrained(folder)
    if config.model_type == "parakeet_tdt":
        transformers.GenerationConfig.from_pretrained(name).save_pretrained(folder)
    return trained({"lr": 0.001, "epochs": 1000} if config.model_type == "wav2vec2" else {}, "--from", folder)


def by_transformers(folder):
    pipeline = transformers.pipeline("automatic-speech-recognition", str(folder), dtype=torch.float32)
    options = {"num_beams": 1, "language": "en"} if pipeline.model.config.model_type == "whisper" else {}
    rate = pipeline.feature_extractor.sampling_rate
    specials = "|".join(map(re.escape, pipeline.tokenizer.all_special_tokens))  # which it leaves in for wav2vec2
    return lambda path: re.sub(specials, "", pipeline(samples_of(path, rate), generate_kwargs=options)["text"])


def by_faster_whisper(folder):
    import ctranslate2
    import faster_whisper

    copied = ["tokenizer.json", "preprocessor_config.json"]
    converter = ctranslate2.converters.TransformersConverter(str(folder), copy_files=copied)
    model = faster_whisper.WhisperModel(converter.convert(str(work / "ct2"), force=True), compute_type="float32")
    options = {"language": "en", "beam_size": 1, "temperature": 0, "without_timestamps": True}
    return lambda path: "".join(each.text for each in model.transcribe(samples_of(path), **options)[0])


def greedy_transducer(folder, encoded):
    predictor, joiner = (onnxruntime.InferenceSession(folder / f"{name}.onnx") for name in ("predictor", "joiner"))
    durations = json.loads(joiner.get_modelmeta().custom_metadata_map["durations"])
    states = np.zeros((1, predictor.get_inputs()[0].shape[1]), np.float32)
    (states,), labels, t, stay = predictor.run(None, {"states": states, "labels": [0]}), [], 0, 0
    while t < len(encoded):
        logits = joiner.run(None, {"encoded": encoded[t : t + 1], "states": states})[0][0]
        label = logits[: len(logits) - len(durations)].argmax()
        step = durations[logits[-len(durations) :].argmax()] if durations else 0
        if label != 0:
            labels.append(label)
            (states,) = predictor.run(None, {"states": states, "labels": [label]})
        step = max(step, label == 0 or stay == 9)
        t, stay = t + step, 0 if step else stay + 1
    return labels


def by_onnx(folder):
    is_ctc = (folder / "model.onnx").exists()
    session = onnxruntime.InferenceSession(folder / ("model.onnx" if is_ctc else "encoder.onnx"))
    rate = int(session.get_modelmeta().custom_metadata_map["sample_rate"])
    tokens = [line.rsplit(" ", 1)[0] for line in (folder / "tokens.txt").read_text().splitlines()]

    def transcribe(path):
        outputs = session.run(None, {"samples": samples_of(path, rate)[None]})[0][0]
        best = outputs.argmax(1)
        labels = best[np.diff(best, prepend=0) != 0] if is_ctc else greedy_transducer(folder, outputs)
        return re.sub(r"<blk>|<silent\d+>", "", "".join(tokens[label] for label in labels)).replace("▁", " ")

    return transcribe


def by_sherpa(folder):
    files = {path.stem: str(path) for path in folder.iterdir() if path.suffix != ".data"}
    make = sherpa_onnx.OfflineRecognizer
    recognizer = (make.from_omnilingual_asr_ctc(**files) if "model" in files
                  else make.from_transducer(**files, model_type="nemo_transducer"))

    def transcribe(path):
        stream = recognizer.create_stream()
        stream.accept_waveform(16000, samples_of(path))
        recognizer.decode_stream(stream)
        return stream.result.text

    return transcribe


def by_whisper_cpp(folder):
    def transcribe(path):
        command = ["whisper-cli", "-m", folder / "ggml-model.bin", "-nt", "-bs", "1", "-bo", "1", "-t", "2", path]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    return transcribe


def runtimes_of(model):
    """Each has the target to export to, and the share of characters that may differ."""
    if Path(model, "model.json").exists():
        settings = json.loads(Path(model, "model.json").read_text())
        kind = settings["model"]["type"] + "_transducer" * ("head" in settings)
    else:
        kind = transformers.AutoConfig.from_pretrained(model).model_type
    if kind == "whisper":
        yield from [("transformers", by_transformers, 0), ("transformers", by_faster_whisper, 0.05)]
        yield from [("whisper.cpp", by_whisper_cpp, 0.05)] * bool(shutil.which("whisper-cli"))
        return
    yield "onnx", by_onnx, 0
    if kind in ("wav2vec2", "parakeet_ctc", "parakeet_tdt"):
        yield "transformers", by_transformers, 0
    if not kind.endswith("_transducer"):
        yield "sherpa-onnx", by_sherpa, 0.05


failed = False
for name in sys.argv[3:]:
    maker, _, source = name.rpartition(":")
    model = str({"tiny": tiny, "own": own, "": str}[maker](source))
    command = [reel_asr, "transcribe", "--device", "cpu", "--language", "en", model, *paths]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    wanted = [line.split("\t")[1] for line in lines]
    assert all(wanted), f"{name} writes nothing"
    for target, runtime, allowed in runtimes_of(model):
        subprocess.run([reel_asr, "export", model, "--to", target, "--out", work / "out"], check=True, stderr=subprocess.PIPE)
        transcribe = runtime(work / "out")
        count = 2 if runtime is by_whisper_cpp else len(paths)  # a packaged build takes 20 s for each
        heard = [" ".join(transcribe(path).split()) for path in paths[:count]]
        gap = 1 - difflib.SequenceMatcher(None, " ".join(heard), " ".join(wanted[:count]), autojunk=False).ratio()
        print(f"{name}, {runtime.__name__[3:]}: {sum(map(str.__eq__, heard, wanted))} of {count} the same; {gap:.1%} differs")
        print(*(f"  {a}\n  {b}\n" for a, b in zip(heard, wanted) if a != b), sep="", end="")
        failed = failed or gap > allowed
        del transcribe
        shutil.rmtree(work / "out")
shutil.rmtree(work)
sys.exit(failed)
