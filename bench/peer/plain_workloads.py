"""Training steps of other kinds of model, for which Reel's side is written plainly and not tuned."""

import torch
from models.convnext import ConvNext
from models.encoders import Bert, Vit
from models.moe import Moe
from models.t5 import T5
from models.unet import UNet
from torch import Tensor, nn
from workloads import target_lengths

PlainStep = tuple[nn.Module, list[Tensor]]  # A model, and the arguments from which it gives the loss.


def images(batch: int, side: int) -> Tensor:
    return torch.randn(batch, 3, side, side).to(memory_format=torch.channels_last)


def vit(gpu: bool) -> PlainStep:
    width, batch, side = (1024, 128, 224) if gpu else (256, 12, 128)
    return Vit(width, 4, side, 1000), [images(batch, side), torch.randint(1000, (batch,))]


def t5(gpu: bool) -> PlainStep:
    width, words, batch, source, target = (1024, 32128, 48, 512, 128) if gpu else (256, 4096, 8, 128, 32)
    return T5(width, 2, words), [torch.randint(words, (batch, length)) for length in (source, target, target)]


def unet(gpu: bool) -> PlainStep:
    width, batch, side = (128, 64, 64) if gpu else (32, 8, 32)
    return UNet(width), [images(batch, side), 1000 * torch.rand(batch), images(batch, side)]


def convnext(gpu: bool) -> PlainStep:
    width, batch, side = (128, 128, 224) if gpu else (48, 12, 96)
    return ConvNext(width, 2, 1000), [images(batch, side), torch.randint(1000, (batch,))]


def moe(gpu: bool) -> PlainStep:
    width, words, context = (1024, 8192, 1024) if gpu else (128, 2048, 128)
    return Moe(width, 2, 8, words, context), list(torch.randint(words, (2, 16, context)))


def bert(gpu: bool) -> PlainStep:
    """Half to all of each sample is in use, and 15% of that is to be predicted."""
    words = 30522
    width, batch, context = (768, 48, 512) if gpu else (128, 4, 96)
    ids, answers = torch.randint(words, (2, batch, context))
    mask = torch.arange(context) < target_lengths(batch, context)[:, None]
    labels = torch.where(mask & (torch.rand(batch, context) < 0.15), answers, -100)
    return Bert(width, 4, words, context), [ids, mask, labels]


PLAIN_STEPS = {build.__name__: build for build in (vit, t5, unet, convnext, moe, bert)}


def make_plain_step(name: str, device: str) -> PlainStep:
    model, batch = PLAIN_STEPS[name](device == "cuda")
    return model.to(device, memory_format=torch.channels_last), [tensor.to(device) for tensor in batch]
