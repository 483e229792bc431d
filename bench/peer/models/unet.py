"""A diffusion U-Net of three levels, which predicts the noise in an image."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .attention import SelfAttention


def norm_and_conv(before: int, after: int) -> nn.Module:
    return nn.Sequential(nn.GroupNorm(32, before), nn.SiLU(), nn.Conv2d(before, after, 3, padding=1))


class Block(nn.Module):
    def __init__(self, before: int, after: int, time_width: int) -> None:
        super().__init__()
        self.first, self.second = norm_and_conv(before, after), norm_and_conv(after, after)
        self.time = nn.Linear(time_width, after)
        self.skip = nn.Identity() if before == after else nn.Conv2d(before, after, 1)

    def forward(self, x: Tensor, when: Tensor) -> Tensor:
        return self.second(self.first(x) + self.time(when)[:, :, None, None]) + self.skip(x)


class UNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        one, two, four = width, 2 * width, 4 * width
        self.time = nn.Sequential(nn.Linear(one, four), nn.SiLU(), nn.Linear(four, four), nn.SiLU())
        self.stem = nn.Conv2d(3, one, 3, padding=1)
        self.down = nn.ModuleList(Block(a, b, four) for a, b in ((one, one), (one, two), (two, four)))
        self.shrink = nn.ModuleList(nn.Conv2d(c, c, 3, 2, 1) for c in (one, two))
        self.norm, self.attention = nn.GroupNorm(32, four), SelfAttention(four, four // 64)
        self.middle = Block(four, four, four)
        self.up = nn.ModuleList(Block(a + b, b, four) for a, b in ((four, four), (four, two), (two, one)))
        self.grow = nn.ModuleList(
            nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(c, c, 3, padding=1)) for c in (four, two)
        )
        self.head = norm_and_conv(one, 3)

    def forward(self, noisy: Tensor, steps: Tensor, noise: Tensor) -> Tensor:
        angles = steps[:, None] * 10000 ** torch.linspace(0, -1, self.width // 2, dtype=steps.dtype, device=steps.device)
        when = self.time(torch.cat([angles.sin(), angles.cos()], 1))
        x, skips = self.stem(noisy), []
        for i, block in enumerate(self.down):
            x = block(x if i == 0 else self.shrink[i - 1](x), when)
            skips.append(x)
        mixed = self.attention(self.norm(x).flatten(2).transpose(1, 2))
        x = self.middle(x + mixed.transpose(1, 2).reshape(x.shape), when)
        for i, block in enumerate(self.up):
            x = block(torch.cat([x if i == 0 else self.grow[i - 1](x), skips.pop()], 1), when)
        return F.mse_loss(self.head(x), noise)
