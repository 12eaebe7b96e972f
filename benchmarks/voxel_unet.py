"""A U-Net in the shape of MinkUNet34, from the layers of `spconv.pytorch` or of its drop-in."""

from typing import Any

import torch
from torch import nn

from benchmarks.voxel_scenes import CLASSES, DECODER, ENCODER, IN_CHANNELS


class _Block(nn.Module):
    def __init__(self, spconv: Any, before: int, width: int, key: str) -> None:
        super().__init__()
        self.body = spconv.SparseSequential(
            spconv.SubMConv3d(before, width, 3, bias=False, indice_key=key),
            nn.BatchNorm1d(width),
            nn.ReLU(),
            spconv.SubMConv3d(width, width, 3, bias=False, indice_key=key),
            nn.BatchNorm1d(width),
        )
        self.skip: nn.Module = nn.Identity()
        if before != width:
            self.skip = nn.Sequential(nn.Linear(before, width, bias=False), nn.BatchNorm1d(width))

    def forward(self, x: Any) -> Any:
        out = self.body(x)
        return out.replace_feature((out.features + self.skip(x.features)).relu())


class UNet(nn.Module):
    def __init__(self, spconv: Any) -> None:
        super().__init__()

        def unit(conv: Any) -> Any:
            return spconv.SparseSequential(conv, nn.BatchNorm1d(conv.out_channels), nn.ReLU())

        def blocks(before: int, width: int, count: int, level: int) -> list[nn.Module]:
            widths = [before] + [width] * (count - 1)
            return [_Block(spconv, each, width, f"level{level}") for each in widths]

        self.stem = unit(spconv.SubMConv3d(IN_CHANNELS, 32, 3, bias=False, indice_key="level0"))
        self.downs, self.ups, self.merges = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        widths = [32]
        for level, (after, width, count) in enumerate(ENCODER, 1):
            down = spconv.SparseConv3d(widths[-1], after, 2, 2, bias=False, indice_key=f"to{level}")
            self.downs.append(nn.Sequential(unit(down), *blocks(after, width, count, level)))
            widths.append(width)
        before = widths.pop()
        for level, width in zip((3, 2, 1, 0), DECODER, strict=True):
            up = spconv.SparseInverseConv3d(before, width, 2, f"to{level + 1}", bias=False)
            self.ups.append(unit(up))
            self.merges.append(nn.Sequential(*blocks(width + widths[level], width, 2, level)))
            before = width
        self.head = nn.Linear(before, CLASSES, bias=False)

    def forward(self, x: Any) -> Any:
        kept = [self.stem(x)]
        for down in self.downs:
            kept.append(down(kept[-1]))
        x = kept.pop()
        for up, merge in zip(self.ups, self.merges, strict=True):
            x = up(x)
            x = merge(x.replace_feature(torch.cat([x.features, kept.pop().features], 1)))
        return self.head(x.features)
