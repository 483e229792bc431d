"""ConvNeXt, with the same number of blocks in each of its four stages."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.depthwise = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.scale = nn.Parameter(torch.full((width,), 1e-6))

    def forward(self, x: Tensor) -> Tensor:
        return x + (self.scale * self.mlp(self.depthwise(x).movedim(1, -1))).movedim(-1, 1)


class ConvNext(nn.Module):
    def __init__(self, width: int, depth: int, classes: int) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, width, 4, 4), ChannelNorm(width))
        for channels in (width, 2 * width, 4 * width, 8 * width):
            if channels > width:
                self.body.extend([ChannelNorm(channels // 2), nn.Conv2d(channels // 2, channels, 2, 2)])
            self.body.extend(Block(channels) for _ in range(depth))
        self.head = nn.Sequential(nn.LayerNorm(8 * width), nn.Linear(8 * width, classes))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self.head(self.body(images).mean((2, 3))), labels)
