"""Writes the loss of each model of bench/peer at a small size, in float64 and without dropout, with a
projection of each weight's gradient.

    python tests/golden/make_twins.py
"""

import math
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
import transformers as hub
from safetensors.torch import save_file

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent.parent / "bench" / "peer"))
import workloads  # noqa: E402
from hub_workloads import UNMASKED  # noqa: E402
from models import convnext, encoders, moe, t5, unet  # noqa: E402

IDS = (torch.arange(12) * 5 % 11).view(2, 6)
LABELS = torch.tensor([3, 7])


def wave(shape, phase=0):
    i = torch.arange(math.prod(shape), dtype=torch.float64)
    return torch.sin(i * i * 0.001 + i * 1.3 + phase).view(shape)


def phase_of(name):
    phase = 0
    for letter in name.encode():
        phase = (phase * 31 + letter) % 10007
    return phase


def results(model, loss):
    """A weight that is frozen or unused counts as having a gradient of 0."""
    weights = dict(sorted(model.double().named_parameters()))
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    for name, w in weights.items():
        values = wave(w.shape, phase_of(name))
        w.data = 0.5 + 0.2 * values if w.dim() == 1 else values / math.sqrt(w[0].numel())
    model.zero_grad()
    value = loss(model)
    value.backward()
    projections = [0 if w.grad is None else (w.grad * wave(w.shape, 0.5)).sum().item() for w in weights.values()]
    return torch.tensor([value.item(), *projections], dtype=torch.float64)


def classify(logits, labels):
    return F.cross_entropy(logits.flatten(0, -2), labels.flatten())


def transcribe(logits, frames=None):
    targets, frames = torch.tensor([[1, 2, 2], [3, 1, 1]]), frames or [logits.size(1)] * 2
    return F.ctc_loss(logits.transpose(0, 1).log_softmax(-1), targets, frames, [3, 2], reduction="sum")


def images(side, phase=0):
    return wave((2, side, side, 3), phase).movedim(-1, 1)


def basic_twins():
    mels = workloads.MELS
    return {
        "mlp": results(workloads.make_step("mlp", "cpu", False).model, lambda m: classify(m(wave((2, 784))), LABELS)),
        "bilstm": results(workloads.BiLstm(4, 2, 5), lambda m: transcribe(m(wave((2, 12, mels))))),
        "conformer": results(workloads.Conformer(8, 2, 5), lambda m: transcribe(m(wave((2, 24, mels))))),
        "gpt": results(workloads.Gpt(128, 2, 11, 6), lambda m: classify(m(IDS), IDS.flip(1))),
        "resnet18": results(workloads.resnet18(), lambda m: classify(m(images(33)), LABELS)),
    }


def plain_twins():
    mask, target = torch.arange(6) < torch.tensor([[6], [4]]), IDS.repeat(1, 4)
    cases = {
        "vit": (encoders.Vit(128, 2, 32, 9), images(32), LABELS),
        "convnext": (convnext.ConvNext(4, 2, 9), images(32), LABELS),
        "unet": (unet.UNet(32), images(8), torch.tensor([3, 700]).double(), images(8, 1)),
        "bert": (encoders.Bert(128, 2, 11, 6, 0.0), IDS, mask, torch.where(mask & (IDS % 2 == 0), IDS.flip(1), -100)),
        "t5": (t5.T5(128, 2, 11), IDS.repeat(1, 7), target, target.flip(1)),
        "moe": (moe.Moe(128, 2, 4, 11, 6, 0.75), IDS, IDS.flip(1)),
    }
    return {name: results(model, lambda m, batch=batch: m(*batch)) for name, (model, *batch) in cases.items()}


def llama():
    model = hub.LlamaForCausalLM(hub.LlamaConfig(
        hidden_size=32, intermediate_size=128, num_hidden_layers=2, num_attention_heads=8, num_key_value_heads=2,
        vocab_size=11, tie_word_embeddings=True, use_cache=False, attn_implementation=UNMASKED,
    ))
    return {"llama": results(model, lambda m: classify(m(input_ids=IDS).logits, IDS.flip(1)))}


def whisper():
    model = hub.WhisperForConditionalGeneration(hub.WhisperConfig(
        vocab_size=11, num_mel_bins=5, d_model=16, encoder_layers=2, encoder_attention_heads=2, encoder_ffn_dim=24,
        decoder_layers=3, decoder_attention_heads=4, decoder_ffn_dim=20, max_source_positions=7,
        max_target_positions=9, pad_token_id=10, bos_token_id=10, eos_token_id=10, decoder_start_token_id=9,
        use_cache=False, attn_implementation=UNMASKED,
    ))
    mels = wave((2, 14, 5)).transpose(1, 2)
    return {
        "whisper-positions": model.model.encoder.embed_positions.weight.detach().clone(),
        "whisper": results(model, lambda m: classify(m(input_features=mels, decoder_input_ids=IDS).logits, IDS.flip(1))),
    }


def wav2vec2():
    model = hub.Wav2Vec2ForCTC(hub.Wav2Vec2Config(
        vocab_size=5, conv_dim=[4, 6, 8], conv_kernel=[10, 8, 3], conv_stride=[5, 8, 2], hidden_size=16,
        num_hidden_layers=2, num_attention_heads=2, intermediate_size=24, num_conv_pos_embeddings=6,
        num_conv_pos_embedding_groups=2, attention_dropout=0.0, layerdrop=0.0, apply_spec_augment=False,
        attn_implementation=UNMASKED,
    ))
    model.freeze_feature_encoder()
    # Reel holds this weight whole, and not as a size and a direction.
    torch.nn.utils.parametrize.remove_parametrizations(model.wav2vec2.encoder.pos_conv_embed.conv, "weight")
    return {"wav2vec2": results(model, lambda m: transcribe(m(wave((2, 800))).logits))}


def parakeet():
    """In training, `transformers` lets padding into the batch's statistics, so that case is an evaluation."""
    model = hub.ParakeetForCTC(hub.ParakeetCTCConfig(vocab_size=5, pad_token_id=4, encoder_config={
        "num_mel_bins": 16, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2,
        "intermediate_size": 24, "subsampling_conv_channels": 3,
        "dropout": 0.0, "attention_dropout": 0.0, "activation_dropout": 0.0, "layerdrop": 0.0,
    }))
    mels, mask = wave((2, 70, 16)), torch.arange(70) < torch.tensor([[70], [41]])
    padded = mels * mask[..., None]
    return {
        "parakeet": results(model, lambda m: transcribe(m(mels).logits)),
        "parakeet-padded": results(model.eval(), lambda m: transcribe(m(padded, attention_mask=mask).logits, [9, 6])),
    }


def main():
    save_file(basic_twins() | plain_twins() | llama() | whisper() | wav2vec2() | parakeet(), HERE / "twins.safetensors")


if __name__ == "__main__":
    main()
