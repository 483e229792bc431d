"""Writes two tiny wav2vec2 folders with random weights, one of each layout, and what transformers makes of a sound.

    python tests/golden/make_wav2vec2.py

Each folder's expected.safetensors has 16-bit samples and their logits.
"""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import Wav2Vec2Config, Wav2Vec2FeatureExtractor, Wav2Vec2ForCTC

LAYOUTS = {
    "group": ({}, ["<pad>", "<unk>", "|", "A", "B", "'"]),
    "layer": (
        {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True, "pad_token_id": 5},
        ["a", "é", "|", "b", "[UNK]", "[PAD]"],
    ),
}

for name, (layout, tokens) in LAYOUTS.items():
    torch.manual_seed(0)
    config = Wav2Vec2Config(
        vocab_size=6, hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=24,
        conv_dim=[8, 8, 8], conv_kernel=[10, 8, 4], conv_stride=[5, 8, 4],
        num_conv_pos_embeddings=6, num_conv_pos_embedding_groups=2, **layout,
    )
    model = Wav2Vec2ForCTC(config).eval()
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    folder = Path(__file__).parent / f"wav2vec2-{name}"
    model.save_pretrained(folder)
    extractor = Wav2Vec2FeatureExtractor()
    extractor.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}) + "\n")
    samples = torch.randint(-9000, 12000, (3001,), dtype=torch.int16)
    heard = extractor((samples / 32768).numpy(), sampling_rate=16000, return_tensors="pt").input_values
    save_file({"samples": samples, "logits": model(heard).logits[0].detach()}, folder / "expected.safetensors")
