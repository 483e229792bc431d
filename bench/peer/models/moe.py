"""A language model whose feed-forward blocks are mixtures of experts."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .attention import SelfAttention


class Experts(nn.Module):
    """Each token goes to two experts. An expert has `room` times an even share of slots, which first
    choices fill first. What does not fit goes to a spare slot, whose result is 0."""

    def __init__(self, width: int, count: int, room: float) -> None:
        super().__init__()
        self.router = nn.Linear(width, count, bias=False)
        self.widen = nn.Parameter(torch.randn(count, width, 4 * width) / width**0.5)
        self.narrow = nn.Parameter(torch.randn(count, 4 * width, width) / (4 * width) ** 0.5)
        self.room = room

    def forward(self, x: Tensor) -> Tensor:
        count = len(self.widen)
        capacity = int(self.room * 2 * len(x)) // count
        spare = count * capacity
        gates, chosen = self.router(x).softmax(-1).topk(2)
        expert = chosen.T.flatten()
        queues = (expert == torch.arange(count, device=x.device)[:, None]).cumsum(1)
        place = queues.gather(0, expert[None])[0] - 1
        slot = torch.where(place < capacity, expert * capacity + place, spare)

        slots = x.new_zeros(spare + 1, x.size(1)).index_copy(0, slot, x.repeat(2, 1))
        inputs = slots[:spare].unflatten(0, (count, capacity))
        outputs = (F.gelu(inputs @ self.widen) @ self.narrow).flatten(0, 1)
        answers = F.pad(outputs, (0, 0, 0, 1)).index_select(0, slot).unflatten(0, (2, -1))
        return (answers * gates.T[..., None]).sum(0)


class Block(nn.Module):
    def __init__(self, width: int, count: int, room: float) -> None:
        super().__init__()
        self.norm1, self.attention = nn.LayerNorm(width), SelfAttention(width, width // 64)
        self.norm2, self.experts = nn.LayerNorm(width), Experts(width, count, room)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.norm1(x), causal=True)
        return x + self.experts(self.norm2(x).flatten(0, 1)).view(x.shape)


class Moe(nn.Module):
    def __init__(self, width: int, depth: int, experts: int, words: int, context: int, room: float = 1.25) -> None:
        super().__init__()
        self.tokens = nn.Embedding(words, width)
        self.positions = nn.Parameter(0.02 * torch.randn(context, width))
        self.blocks = nn.Sequential(*(Block(width, experts, room) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, words, bias=False)

    def forward(self, ids: Tensor, labels: Tensor) -> Tensor:
        logits = self.head(self.norm(self.blocks(self.tokens(ids) + self.positions)))
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten())
