import inspect
from collections.abc import Iterator
from typing import Any

import pytest
import torch
import transformers
from reel_losses.transformers import patch, unpatch
from support import assert_agree, exact
from torch import Tensor

ENCODER = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32, "num_mel_bins": 16,
           "subsampling_conv_channels": 8, "layerdrop": 0.0, "initializer_range": 0.2}


@pytest.fixture(autouse=True)
def _unpatch() -> Iterator[None]:
    yield
    unpatch()


def model_and_inputs(name: str) -> tuple[Any, dict[str, Tensor]]:
    labels = torch.randint(1, 9, (2, 4))
    if name == "Wav2Vec2ForCTC":
        config = transformers.Wav2Vec2Config(
            vocab_size=12, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32, conv_dim=(8, 8),
            conv_stride=(4, 4), conv_kernel=(8, 8), num_conv_pos_embeddings=8, num_conv_pos_embedding_groups=2,
            mask_time_prob=0.0, layerdrop=0.0)
        labels[1, 1] = -100
        inputs = {"input_values": torch.randn(2, 300)}
    elif name == "ParakeetForCTC":
        config = transformers.ParakeetCTCConfig(vocab_size=12, pad_token_id=11, encoder_config=ENCODER)
        labels[1, 2:] = 11
        inputs = {"input_features": torch.randn(2, 90, 16)}
    else:
        padding = 0 if name == "ParakeetForTDT" else 11
        config = getattr(transformers, name).config_class(vocab_size=12, blank_token_id=11, pad_token_id=padding,
                                                          decoder_hidden_size=16, num_decoder_layers=1, encoder_config=ENCODER)
        labels[1, 2:] = padding
        inputs = {"input_features": torch.randn(2, 90, 16),
                  "decoder_input_ids": torch.nn.functional.pad(labels, (1, 0), value=11)}
    mask = torch.ones(next(iter(inputs.values())).shape[:2], dtype=torch.int64)
    mask[1, -30:] = 0
    return getattr(transformers, name)(config), inputs | {"attention_mask": mask, "labels": labels}


def step(model: Any, inputs: dict[str, Tensor]) -> tuple[Any, list[Tensor]]:
    torch.manual_seed(1)
    model.zero_grad()
    output = model(**inputs)
    output.loss.backward()
    return output, exact(output.loss.detach(), torch.cat([x.grad.flatten() for x in model.parameters() if x.grad is not None]))


@pytest.mark.parametrize("name", ["Wav2Vec2ForCTC", "ParakeetForCTC", "ParakeetForRNNT", "ParakeetForTDT"])
def test_a_patched_model_trains_alike(name: str, device: str) -> None:
    if name == "ParakeetForRNNT":
        pytest.importorskip("torchaudio")
    model, inputs = model_and_inputs(name)
    model, inputs = model.to(device).train(), {key: x.to(device) for key, x in inputs.items()}
    signature = inspect.signature(model.forward)
    _, expected = step(model, inputs)
    patch()
    patch()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        output, actual = step(model, inputs)
    assert any(event.name.startswith("reel::") for event in profile.events())
    assert_agree(actual, expected, 1e-4)  # their losses are float32
    assert (output.logits is None) == ("CTC" not in name)
    assert inspect.signature(model.forward) == signature

    with torch.no_grad():
        ours = model.eval()(**inputs, return_dict=False)
        unpatch()
        assert_agree(exact(*ours), exact(*model(**inputs, return_dict=False)), 1e-4)


@pytest.mark.parametrize("change", ["hook", "activation", "loss"])
def test_a_changed_model_keeps_its_objective(change: str) -> None:
    model, inputs = model_and_inputs("ParakeetForTDT")
    if change == "hook":
        model.joint.register_forward_hook(lambda _module, _inputs, output: 2 * output)
    elif change == "activation":
        model.joint.activation = torch.nn.Sigmoid()
    else:
        model.loss_function = lambda **given: given["token_logits"].square().mean()
    _, expected = step(model.train(), inputs)
    patch()
    assert_agree(step(model, inputs)[1], expected, 1e-4)
