"""Writes a tiny Whisper, Parakeet CTC and Parakeet TDT with transformers, and what that makes of two sounds.

    python tests/golden/make_published.py

Each is trained for a minute to name tones, so that tests can tell right words from wrong ones. A tone lasts 0.2 s and is
followed by 0.1 s of silence. Whisper also has a second language, with other pitches. published.safetensors has each
model's loss on `BATCH`, and the length of each weight's gradient.
"""

import json
import random
import sys
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

HERE = Path(__file__).parent
PITCHES = {"en": {"low": 250, "mid": 1000, "high": 3000}, "de": {"tief": 500, "mitte": 1800, "hoch": 5000}}
BATCH = ["low high mid mid", "high low"]
STEERING = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe", "startofprev", "nospeech", "notimestamps"]


def sound(text, language="en", gap=lambda: 1600, lead=0):
    parts = [np.zeros(lead)]
    for word in text.split():
        parts += [0.5 * np.sin(2 * np.pi * PITCHES[language][word] * np.arange(3200) / 16000), np.zeros(gap())]
    return np.concatenate(parts)


def hissing(samples):
    return (samples + 0.003 * np.sin(np.arange(len(samples)) ** 2 * 0.37)).astype(np.float32)


def drawn(languages):
    language = random.choice(languages)
    text = " ".join(random.choices(list(PITCHES[language]), k=random.randint(1, 9)))
    samples = sound(text, language, lambda: random.choice([1600] * 7 + [random.randint(1600, 12000)]), random.choice([0, 9600]))
    samples = np.pad(np.pad(samples, (random.randint(0, 4000), 0)), (0, random.choice([0, 9600])))
    if len(samples) > 64000:
        return drawn(languages)
    return (hissing(samples) if random.random() < 0.7 else samples.astype(np.float32)), text, language


def tokenizer_for(kind):
    tokenizer = Tokenizer(models.BPE(unk_token=None if kind == "whisper" else "<unk>"))
    if kind == "whisper":
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
        options = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
    else:
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        options = {"special_tokens": ["<unk>"]}
    tokenizer.train_from_iterator([" low mid high tief mitte hoch"], trainers.BpeTrainer(show_progress=False, **options))
    tokenizer.add_special_tokens([f"<|{name}|>" for name in STEERING] if kind == "whisper" else ["<pad>"])
    return tokenizer


def padded(rows, value):
    return torch.tensor([row + [value] * (max(map(len, rows)) - len(row)) for row in rows])


def whisper(tokenizer):
    ids = {name: tokenizer.token_to_id(f"<|{name}|>") for name in STEERING}
    end = ids["endoftext"]
    model = hf.WhisperForConditionalGeneration(hf.WhisperConfig(
        vocab_size=tokenizer.get_vocab_size(), num_mel_bins=16, d_model=32, encoder_layers=1, decoder_layers=2,
        encoder_attention_heads=2, decoder_attention_heads=2, encoder_ffn_dim=48, decoder_ffn_dim=48, max_source_positions=200,
        max_target_positions=48, pad_token_id=end, bos_token_id=end, eos_token_id=end, init_std=0.1,
        decoder_start_token_id=ids["startoftranscript"], suppress_tokens=None, begin_suppress_tokens=None))
    model.generation_config = hf.GenerationConfig(
        is_multilingual=True, lang_to_id={f"<|{code}|>": ids[code] for code in PITCHES}, suppress_tokens=[7, 58])
    front = hf.WhisperFeatureExtractor(feature_size=16, chunk_length=4)

    def loss(samples, texts, languages):
        labels = padded([[ids[language], ids["transcribe"], ids["notimestamps"], *tokenizer.encode(" " + text).ids, end]
                         for text, language in zip(texts, languages)], -100)
        features = front(list(samples), sampling_rate=16000, return_tensors="pt").input_features
        return model(features, labels=labels).loss * (labels >= 0).sum()

    return model, front, loss


def parakeet(tokenizer, is_tdt):
    blank = tokenizer.token_to_id("<pad>")
    shared = {"vocab_size": blank + 1, "pad_token_id": blank, "encoder_config": {
        "num_mel_bins": 16, "hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32,
        "subsampling_conv_channels": 8, "conv_kernel_size": 5, "layerdrop": 0.0, "initializer_range": 0.15,
        "attention_bias": not is_tdt, "convolution_bias": not is_tdt, "scale_input": not is_tdt}}
    if is_tdt:
        config = hf.ParakeetTDTConfig(blank_token_id=blank, decoder_hidden_size=16, initializer_range=0.15, **shared)
        model = hf.ParakeetForTDT(config)
    else:
        model = hf.ParakeetForCTC(hf.ParakeetCTCConfig(ctc_loss_reduction="sum", **shared))
    front = hf.ParakeetFeatureExtractor(feature_size=16)

    def loss(samples, texts, languages):
        labels = padded([tokenizer.encode(text).ids for text in texts], blank)
        inputs = front(list(samples), sampling_rate=16000, return_tensors="pt")
        if is_tdt:
            inputs.update(decoder_input_ids=torch.nn.functional.pad(labels, (1, 0), value=blank), reduction="sum")
        return model(**inputs, labels=labels).loss

    return model, front, loss


def make(kind, steps):
    torch.manual_seed(0)
    random.seed(0)
    tokenizer = tokenizer_for(kind)
    model, front, loss = whisper(tokenizer) if kind == "whisper" else parakeet(tokenizer, kind.endswith("tdt"))
    adam = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98))
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, 8e-3, total_steps=steps, pct_start=0.1, cycle_momentum=False)
    for step in range(steps):
        adam.zero_grad()
        value = loss(*zip(*(drawn(["en", "en", "de"] if kind == "whisper" else ["en"]) for _ in range(8))))
        value.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        adam.step()
        schedule.step()
        if step % (steps // 10) == 0:
            print(kind, step, value.item(), flush=True)
    model.half().save_pretrained(HERE / kind, max_shard_size="60KB" if kind == "whisper" else "1GB")
    front.save_pretrained(HERE / kind)
    (HERE / kind / "tokenizer.json").write_text(json.dumps(json.loads(tokenizer.to_str())))
    # With the texts swapped, so that the loss is far from 0.
    model.float().eval().zero_grad()
    value = loss([hissing(sound(text)) for text in BATCH], BATCH[::-1], ["en", "en"])
    value.backward()
    lengths = {f"{kind}/{name}": weight.grad.norm() for name, weight in model.named_parameters() if weight.grad is not None}
    return {f"{kind}/loss": value.detach(), **lengths}


path = HERE / "published.safetensors"
expected = load_file(path) if path.exists() else {}
for kind, steps in {"whisper": 4000, "parakeet-ctc": 800, "parakeet-tdt": 800}.items():
    if kind in sys.argv[1:] or len(sys.argv) == 1:
        expected.update(make(kind, steps))
        save_file({name: value.clone() for name, value in expected.items()}, path)
