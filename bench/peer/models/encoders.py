"""A vision transformer, and BERT with its masked-language head."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .attention import SelfAttention

PATCH = 16


class Layer(nn.Module):
    def __init__(self, width: int, dropout: float, norm_first: bool) -> None:
        super().__init__()
        self.self_attn = SelfAttention(width, width // 64, dropout)
        self.linear1, self.linear2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.drop = nn.Dropout(dropout)
        self.norm_first = norm_first

    def feed(self, x: Tensor) -> Tensor:
        return self.drop(self.linear2(self.drop(F.gelu(self.linear1(x)))))

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        if self.norm_first:
            x = x + self.drop(self.self_attn(self.norm1(x), mask))
            return x + self.feed(self.norm2(x))
        x = self.norm1(x + self.drop(self.self_attn(x, mask)))
        return self.norm2(x + self.feed(x))


class Encoder(nn.Module):
    def __init__(self, width: int, depth: int, dropout: float, norm_first: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(width, dropout, norm_first) for _ in range(depth))

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            x = layer(x, mask)
        return x


class Vit(nn.Module):
    def __init__(self, width: int, depth: int, side: int, classes: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, PATCH, PATCH)
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn((side // PATCH) ** 2 + 1, width))
        self.encoder = Encoder(width, depth, 0.0, norm_first=True)
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, classes)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        first = self.class_token.expand(len(images), -1, -1)
        x = torch.cat([first, self.patches(images).flatten(2).transpose(1, 2)], 1) + self.positions
        return F.cross_entropy(self.head(self.norm(self.encoder(x)[:, 0])), labels)


class Bert(nn.Module):
    def __init__(self, width: int, depth: int, words: int, context: int, dropout: float = 0.1) -> None:
        super().__init__()
        self.tokens = nn.Embedding(words, width)
        nn.init.normal_(self.tokens.weight, std=0.02)
        self.positions = nn.Parameter(0.02 * torch.randn(context, width))
        self.front = nn.Sequential(nn.LayerNorm(width), nn.Dropout(dropout))
        self.encoder = Encoder(width, depth, dropout, norm_first=False)
        self.transform = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width))
        self.word_bias = nn.Parameter(torch.zeros(words))

    def forward(self, ids: Tensor, mask: Tensor, labels: Tensor) -> Tensor:
        x = self.encoder(self.front(self.tokens(ids) + self.positions), mask[:, None, None])
        logits = F.linear(self.transform(x), self.tokens.weight, self.word_bias)
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten())
