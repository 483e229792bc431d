"""Makes the wav2vec2 and Parakeet models of `transformers` use Reel's losses."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.models.parakeet.modeling_parakeet import ParakeetRNNTOutput

from ._native import Error
from .torch import ctc_loss, tdt_loss, transducer_loss_from_joiner

__all__ = ["patch", "unpatch"]

Arguments = dict[str, Any]
Forward = Callable[..., Any]

_ACTIVATIONS = {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}
_originals: dict[Any, Forward] = {}


def _with_ctc(model: Any, forward: Forward, labels: Tensor, arguments: Arguments) -> Any:
    output = forward(model, **arguments, return_dict=True)
    logits, config = output.logits, model.config
    mask = arguments.get("attention_mask")
    if mask is None:
        frames = torch.full(logits.shape[:1], logits.shape[1], device=logits.device)
    elif isinstance(model, transformers.ParakeetForCTC):
        frames = model._get_subsampling_output_length(mask.sum(-1))
    else:
        frames = model._get_feat_extract_output_lengths(mask.sum(-1)).long()
    is_padding = (labels < 0) | (labels == config.pad_token_id)
    targets = labels.gather(1, is_padding.to(torch.uint8).argsort(dim=1, stable=True))
    loss = ctc_loss(logits.transpose(0, 1), targets, frames, (~is_padding).sum(-1), config.pad_token_id,
                    config.ctc_loss_reduction, config.ctc_zero_infinity, from_logits=True)
    return type(output)(loss=loss, **output)


def _reduced(losses: Tensor, lengths: Tensor, reduction: str) -> Tensor:
    """By NeMo's names."""
    if reduction == "mean_volume":
        return losses.sum() / lengths.sum()
    if reduction == "mean":
        return (losses / lengths).mean()
    if reduction == "mean_batch":
        return losses.mean()
    if reduction == "sum":
        return losses.sum()
    if reduction != "none":
        raise Error(f"the reduction is '{reduction}', not 'mean_volume', 'mean_batch', 'mean', 'sum' or 'none'")
    return losses


def _has_plain_joint(model: Any) -> bool:
    """One with an adapter, a hook or a replaced part computes more than its weights say."""
    joint = model.joint
    is_hooked = any(part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part) for part in joint.modules())
    return (not is_hooked and type(joint).__module__ == ParakeetRNNTOutput.__module__ and type(joint.head) is torch.nn.Linear
            and type(joint.activation) is _ACTIVATIONS.get(model.config.hidden_act))


def _with_transducer(model: Any, forward: Forward, labels: Tensor, arguments: Arguments) -> Any:
    config, head = model.config, model.joint.head
    is_tdt = isinstance(model, transformers.ParakeetForTDT)
    durations = config.durations if is_tdt else ()
    sigma = arguments.pop("sigma", 0.0) * is_tdt
    reduction = arguments.pop("reduction", "mean" if is_tdt else "mean_volume")
    decoding = {name: arguments.pop(name, None) for name in ("decoder_input_ids", "decoder_cache", "use_decoder_cache")}
    encoder = arguments.pop("encoder_outputs", None) or model.get_audio_features(**arguments)
    encoded = encoder.pooler_output
    labels = labels.to(encoded.device)
    lengths = (labels != (config.pad_token_id if is_tdt else config.blank_token_id)).sum(-1)
    batch = labels, encoder.attention_mask.sum(-1), lengths
    has_cache = decoding["decoder_cache"] is not None or decoding["use_decoder_cache"]
    if model.training and _has_plain_joint(model) and not has_cache:
        losses = transducer_loss_from_joiner(encoded, model.decoder(decoding["decoder_input_ids"]), head.weight, head.bias,
                                             *batch, config.blank_token_id, "none", durations=durations,
                                             activation=config.hidden_act, sigma=sigma)
        output = {name: encoder.get(name) for name in ("last_hidden_state", "pooler_output", "hidden_states", "attentions")}
    else:
        output = forward(model, encoder_outputs=encoder, **decoding, return_dict=True)
        logits = output["logits"].reshape(*encoded.shape[:2], labels.shape[1] + 1, -1)
        losses = tdt_loss(logits, *batch, durations, config.blank_token_id, "none", sigma=sigma)
    return ParakeetRNNTOutput(loss=_reduced(losses, lengths, reduction), **output)


def _replacement(forward: Forward, with_loss: Callable[[Any, Forward, Tensor, Arguments], Any]) -> Forward:
    names = list(inspect.signature(forward).parameters)[1:]

    @functools.wraps(forward)
    def replaced(model: Any, *args: Any, **kwargs: Any) -> Any:
        arguments = dict(zip(names, args)) | kwargs
        labels = arguments.pop("labels", None)
        if labels is None or hasattr(model, "_loss_function"):  # which a user has set
            return forward(model, *args, **kwargs)
        return_dict = arguments.pop("return_dict", None)
        output = with_loss(model, forward, labels, arguments)
        return output if (model.config.return_dict if return_dict is None else return_dict) else output.to_tuple()

    return replaced


def patch() -> None:
    """Changes `Wav2Vec2ForCTC`, `ParakeetForCTC`, `ParakeetForRNNT` and `ParakeetForTDT`, and so every such model.

    A transducer that is given labels in training mode no longer computes its logits, and returns None for them.
    """
    for model, with_loss in ((transformers.Wav2Vec2ForCTC, _with_ctc), (transformers.ParakeetForCTC, _with_ctc),
                             (transformers.ParakeetForRNNT, _with_transducer), (transformers.ParakeetForTDT, _with_transducer)):
        model.forward = _replacement(_originals.setdefault(model, model.forward), with_loss)


def unpatch() -> None:
    while _originals:
        model, forward = _originals.popitem()
        model.forward = forward
