"""T5 without dropout."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6)


def buckets(ahead: Tensor, causal: bool) -> Tensor:
    """Of 32: short distances have one each, and the others share by their logarithm, up to 128."""
    distance = (-ahead).clamp(min=0) if causal else ahead.abs()
    exact = 16 if causal else 8
    steps = torch.log2(distance.clamp(min=exact) / exact) * (exact / math.log2(128 / exact))
    bucket = torch.where(distance < exact, distance, (exact + steps.long()).clamp(max=2 * exact - 1))
    return bucket if causal else bucket + 16 * (ahead > 0)


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.o_proj = (nn.Linear(width, width, bias=False) for _ in range(4))

    def forward(self, x: Tensor, memory: Tensor, bias: Tensor | None = None) -> Tensor:
        projected = self.q_proj(x), self.k_proj(memory), self.v_proj(memory)
        q, k, v = (part.unflatten(2, (-1, 64)).transpose(1, 2) for part in projected)
        return self.o_proj(F.scaled_dot_product_attention(q, k, v, bias, scale=1.0).transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, width: int, decoder: bool) -> None:
        super().__init__()
        self.norm, self.attention = Norm(width), Attention(width)
        if decoder:
            self.cross_norm, self.cross = Norm(width), Attention(width)
        self.mlp = nn.Sequential(
            Norm(width), nn.Linear(width, 4 * width, bias=False), nn.ReLU(), nn.Linear(4 * width, width, bias=False)
        )

    def forward(self, x: Tensor, bias: Tensor, memory: Tensor | None) -> Tensor:
        normed = self.norm(x)
        x = x + self.attention(normed, normed, bias)
        if memory is not None:
            x = x + self.cross(self.cross_norm(x), memory)
        return x + self.mlp(x)


class Stack(nn.Module):
    def __init__(self, width: int, depth: int, decoder: bool) -> None:
        super().__init__()
        self.relative = nn.Embedding(32, width // 64)
        self.blocks = nn.ModuleList(Block(width, decoder) for _ in range(depth))
        self.norm = Norm(width)

    def forward(self, x: Tensor, memory: Tensor | None = None) -> Tensor:
        places = torch.arange(x.size(1), device=x.device)
        ahead, causal = places - places[:, None], memory is not None
        bias = self.relative(buckets(ahead, causal)).permute(2, 0, 1)[None]
        if causal:
            bias = bias.masked_fill(ahead > 0, -math.inf)
        bias = bias.contiguous()  # The fused kernels take no other.
        for block in self.blocks:
            x = block(x, bias, memory)
        return self.norm(x)


class T5(nn.Module):
    def __init__(self, width: int, depth: int, words: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(words, width)
        self.encoder, self.decoder = Stack(width, depth, False), Stack(width, depth, True)

    def forward(self, source: Tensor, target: Tensor, labels: Tensor) -> Tensor:
        x = self.decoder(self.tokens(target), self.encoder(self.tokens(source)))
        logits = F.linear(x / math.sqrt(x.size(-1)), self.tokens.weight)
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten())
