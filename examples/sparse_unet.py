"""Trains a sparse U-Net on the classes of a LAS or LAZ scan, and writes its prediction back.

The scan is cut into square blocks. A quarter of them is held out of training, and scores are those
of the points there. The output is the input with one more dimension, `predicted_class`.
"""

import argparse
import math
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

import nearfield as nf
from nearfield import torch as nft

BLOCK_VOXELS = 64  # along the edge of a block


class Unit(nn.Module):
    """A convolution, a batch norm and a ReLU. In `eval()` mode they run as one kernel."""

    def __init__(self, conv: nft.SubmanifoldConv | nft.StridedConv | nft.InverseConv) -> None:
        super().__init__()
        self.conv, self.norm = conv, nn.BatchNorm1d(conv.out_channels)

    def forward(
        self, x: nft.SparseVoxels, residual: nft.SparseVoxels | None = None
    ) -> nft.SparseVoxels:
        return self.conv(x, norm=self.norm, residual=residual, negative_slope=0)


class Level(nn.Module):
    """A residual block, and the way through all coarser levels and back."""

    def __init__(self, width: int, *coarser: int) -> None:
        super().__init__()
        self.first = Unit(nft.SubmanifoldConv(width, width, bias=False))
        self.second = Unit(nft.SubmanifoldConv(width, width, bias=False))
        self.below = None
        if coarser:
            down = Unit(nft.StridedConv(width, coarser[0], 2, bias=False))
            up = Unit(nft.InverseConv(coarser[0], width, 2, bias=False))
            self.below = nn.Sequential(down, Level(*coarser), up)
            self.merge = Unit(nft.SubmanifoldConv(2 * width, width, bias=False))

    def forward(self, x: nft.SparseVoxels) -> nft.SparseVoxels:
        x = self.second(self.first(x), residual=x)
        return x if self.below is None else self.merge(x.join(self.below(x)))


class Segmenter(nn.Module):
    """Scores each point from its own features and from those that the U-Net gives its voxel."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        channels += 3  # for a point's place in its voxel
        stem = Unit(nft.SubmanifoldConv(channels, 16, bias=False))
        self.unet = nn.Sequential(stem, Level(16, 32, 48, 64))
        self.head = nn.Sequential(nn.Linear(16 + channels, 32), nn.ReLU(), nn.Linear(32, classes))

    def forward(self, points: Tensor, features: Tensor) -> Tensor:
        features = torch.cat([features, points - points.floor() - 0.5], 1)
        pooled = nf.voxel_pool(points, 1.0, features=features)
        coordinates = functional.pad(pooled.voxels.coordinates, (1, 0))  # one batch item
        voxels = self.unet(nft.SparseVoxels(pooled.features, coordinates))
        context = nf.gather(voxels.features, pooled.voxels.point_voxels)
        return self.head(torch.cat([context, features], 1))


@dataclass
class Scan:
    points: Tensor  # in voxels, and near the origin
    features: Tensor
    labels: Tensor  # positions in `classes`
    classes: Tensor
    blocks: Tensor


def load(cloud: nf.io.PointCloud, voxel_size: float | None, device: str) -> Scan:
    points = torch.as_tensor(cloud.points - cloud.points.min(0), device=device).float()
    if voxel_size is None:  # A voxel on a surface then holds a few points.
        voxel_size = float(nf.knn(points, points[::16], k=5).distances[:, -1].median())
    points /= voxel_size

    def attribute(name: str) -> Tensor:
        return torch.as_tensor(cloud.attributes[name].astype("float32"), device=device)

    intensity, returns = attribute("intensity"), attribute("number_of_returns")
    features = [(intensity - intensity.mean()) / (intensity.std() + 1e-6), returns.log1p()]
    features += [attribute("return_number") == returns, torch.ones_like(returns)]
    classes, labels = attribute("classification").long().unique(return_inverse=True)
    blocks = nf.voxelize(points[:, :2], BLOCK_VOXELS).point_voxels
    return Scan(points, torch.stack(features, 1), labels, classes, blocks)


def train(network: nn.Module, scan: Scan, trained: Tensor, steps: int) -> None:
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    weights = scan.labels.bincount().rsqrt()  # so that rare classes are learnt too
    centers = scan.points[trained, :2]
    for step in range(1, steps + 1):
        # A disc of the training blocks, turned and shifted at random.
        center = centers[torch.randint(len(centers), ())]
        chosen = trained & ((scan.points[:, :2] - center).norm(dim=1) < 1.5 * BLOCK_VOXELS)
        angle = 2 * math.pi * float(torch.rand(()))
        cos, sin = math.cos(angle), math.sin(angle)
        turn = centers.new_tensor([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        points = scan.points[chosen] @ turn + 8 * torch.rand(3).to(turn)
        scores = network(points, scan.features[chosen])
        loss = functional.cross_entropy(scores, scan.labels[chosen], weights)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 50 == 0:
            print(f"step {step}: loss {loss.item():.3f}")


def report(scan: Scan, predicted: Tensor, held_out: Tensor) -> None:
    truth, predicted = scan.labels[held_out], predicted[held_out]
    for label in truth.unique():
        right, found = truth == label, predicted == label
        iou = (right & found).sum() / (right | found).sum()
        print(
            f"class {scan.classes[label]}: {right.float().mean():.1%} of the points, IoU {iou:.1%}"
        )
    print(f"held-out accuracy: {(predicted == truth).float().mean():.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--voxel-size", type=float, help="by default from the points' spacing")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    if options.output.exists():
        parser.error(f"{options.output} exists already")

    torch.manual_seed(0)
    cloud = nf.io.read(options.scan)
    if missing := {"classification", "intensity", "number_of_returns"} - set(cloud.attributes):
        parser.error(f"{options.scan} lacks these dimensions of LAS: {', '.join(sorted(missing))}")
    scan = load(cloud, options.voxel_size, options.device)
    held_out = scan.blocks % 4 == 1
    if len(scan.classes) < 2 or not held_out.any():
        parser.error(f"{options.scan} needs two classes, and over {BLOCK_VOXELS} voxels on a side")

    network = Segmenter(scan.features.shape[1], len(scan.classes)).to(options.device)
    start = time.perf_counter()
    train(network, scan, ~held_out, options.steps)
    print(f"trained in {time.perf_counter() - start:.0f} s")
    with torch.inference_mode():
        predicted = network.eval()(scan.points, scan.features).argmax(1)
    report(scan, predicted, held_out)
    classes = scan.classes[predicted].to("cpu", torch.uint8).numpy()
    nf.io.write(options.output, cloud, {"predicted_class": classes})


if __name__ == "__main__":
    main()
