"""Fine-tunes language models with reel-example-finetune, and compares the results with `transformers`.

    python tests/export/check_language.py build/bin [MODEL...]

A model is a name on the hub, or a key of TINY for one with random weights. By default it takes all of those.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

LLAMA = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
ROPE = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64}
TINY = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4},
    "llama": LLAMA | {"head_dim": 16, "rope_parameters": ROPE},
    "mistral": LLAMA | {"sliding_window": 5},
    "qwen2": LLAMA | {"tie_word_embeddings": True},
}
TEXTS = ["The tide went out, and the boats lay on their sides in the mud.",
         "Zürich liegt am See.\nEs regnet dort <|endoftext|> oft.", "Nobody came back for them until the spring."]


def tiny(kind, folder):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, vocab_size=50257, bos_token_id=50256, eos_token_id=50256, **TINY[kind])
    model = AutoModelForCausalLM.from_config(config)
    for weight in model.parameters():
        weight.data += torch.randn_like(weight) * 0.2
    model.bfloat16().save_pretrained(folder, max_shard_size="3MB")
    AutoTokenizer.from_pretrained("distilbert/distilgpt2").save_pretrained(folder)
    return folder


def load(name):
    model, report = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
    assert not report["missing_keys"], report
    return model.eval()


def mean_loss(model, tokenizer):
    """Each text is on its own here, and all are packed into one row in Reel."""
    total = count = 0
    for text in TEXTS:
        ids = torch.tensor([[model.config.bos_token_id, *tokenizer.encode(text).ids, model.config.eos_token_id]])
        total += model(ids, labels=ids).loss.item() * (ids.numel() - 1)
        count += ids.numel() - 1
    return total / count


def check(programs, name, flags, work):
    source = tiny(name, work / "source") if name in TINY else name
    tokenizer = AutoTokenizer.from_pretrained(source if name not in TINY else "distilbert/distilgpt2").backend_tokenizer
    tokenizer.post_processor = None
    (work / "text").write_bytes(("\n \n".join(TEXTS) + "\n").replace("\n", "\r\n").encode("utf-8-sig"))
    command = [programs / "reel-example-finetune", source, work / "text", "--out", work / "out", "--steps", "20", "--batch", "1",
               "--prompt", "The tide", "--device", "cpu", "--json", *flags, *(["--lr", "0.01"] if name in TINY else [])]
    ours = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)
    before, tuned = mean_loss(load(source), tokenizer), load(work / "out")
    after = mean_loss(tuned, tokenizer)
    prompt = torch.tensor([[tuned.config.bos_token_id, *tokenizer.encode("The tide").ids]])
    sample = tokenizer.decode(tuned.generate(prompt, max_new_tokens=40, do_sample=False)[0].tolist())
    print(f"{name} {' '.join(flags)}: loss {ours['first_loss']:.5f}, and {before:.5f} in transformers; then {after:.5f}")
    assert abs(ours["first_loss"] - before) < 1e-4 * before
    assert after < ours["loss"] < before
    assert ours["sample"] == sample, (ours["sample"], sample)
    assert AutoTokenizer.from_pretrained(work / "out")("The tide").input_ids


transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
for model_name in sys.argv[2:] or TINY:
    for extra in ([], ["--lora", "4"]):
        with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
            check(Path(sys.argv[1]), model_name, extra, Path(scratch))
