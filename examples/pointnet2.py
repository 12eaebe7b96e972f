"""Trains a small PointNet++ to tell generated shapes apart, and reports its held-out accuracy."""

import argparse
import itertools
import math
import time

import torch
from torch import Tensor, nn
from torch.nn import functional

import nearfield as nf

SHAPES = ["sphere", "cube", "cylinder", "cone", "torus", "octahedron"]


def surface(shape: str, size: int) -> Tensor:
    direction = functional.normalize(torch.randn(size, 3), dim=1)
    ring = functional.normalize(direction[:, :2], dim=1)
    u = torch.rand(size, 1)
    match shape:
        case "cube":
            return direction / direction.abs().amax(1, keepdim=True)
        case "octahedron":
            return direction / direction.abs().sum(1, keepdim=True)
        case "cylinder":
            return torch.cat([ring, 2 * u - 1], 1)
        case "cone":
            return torch.cat([ring * u.sqrt(), 1 - 2 * u.sqrt()], 1)
        case "torus":
            angle = 2 * math.pi * u
            return torch.cat([ring * (1 + 0.4 * angle.cos()), 0.4 * angle.sin()], 1)
    return direction


def make_clouds(count: int, size: int = 512) -> tuple[Tensor, Tensor]:
    """Stretched, turned at random and noisy, in the unit ball."""
    labels = torch.arange(count) % len(SHAPES)
    clouds = torch.stack([surface(SHAPES[label], size) for label in labels])
    rotations, _ = torch.linalg.qr(torch.randn(count, 3, 3))
    clouds = (clouds * (0.8 + 0.4 * torch.rand(count, 1, 3))) @ rotations
    clouds /= clouds.norm(dim=2).amax(1)[:, None, None]
    return clouds + 0.01 * torch.randn_like(clouds), labels


class Perceptron(nn.Sequential):
    """On the last axis."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        for before, after in itertools.pairwise(widths):
            self.extend(nn.Sequential(nn.Linear(before, after), nn.BatchNorm1d(after), nn.ReLU()))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, -2)).unflatten(0, x.shape[:-1])


class SetAbstraction(nn.Module):
    """Picks centers, and sums up the ball around each in one feature vector."""

    def __init__(self, num_centers: int, radius: float, *widths: int) -> None:
        super().__init__()
        self.num_centers, self.radius = num_centers, radius
        self.perceptron = Perceptron(widths[0] + 3, *widths[1:])

    def forward(self, points: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        centers = nf.gather(points, nf.farthest_point_sample(points, self.num_centers))
        balls = nf.ball_query(points, centers, radius=self.radius, nsample=16)
        offsets = (nf.gather(points, balls) - centers[:, :, None]) / self.radius
        grouped = torch.cat([offsets, nf.gather(features, balls)], -1)
        return centers, self.perceptron(grouped).max(2).values


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = SetAbstraction(64, 0.35, 1, 16, 32)
        self.coarse = SetAbstraction(16, 0.7, 32, 32, 64)
        self.whole = Perceptron(64, 128)
        self.head = nn.Sequential(Perceptron(128, 64), nn.Linear(64, len(SHAPES)))

    def forward(self, points: Tensor) -> Tensor:
        _, features = self.coarse(*self.fine(points, points.norm(dim=2, keepdim=True)))
        return self.head(self.whole(features).max(1).values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--steps", type=int, default=1000, help="batches (default: %(default)s)")
    args = parser.parse_args()
    if args.steps < 1:
        parser.error(f"--steps must be at least 1, got {args.steps}")

    torch.manual_seed(0)
    held_out = [x.to(args.device) for x in make_clouds(600)]
    clouds, labels = (x.to(args.device) for x in make_clouds(3000))
    model = Classifier().to(args.device)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)
    start = time.perf_counter()
    for step in range(1, args.steps + 1):
        batch = torch.randint(len(clouds), (32,))
        loss = functional.cross_entropy(model(clouds[batch]), labels[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}/{args.steps}: loss {loss.item():.3f}", flush=True)

    with torch.no_grad():
        accuracy = (model.eval()(held_out[0]).argmax(1) == held_out[1]).float().mean()
    print(f"trained in {time.perf_counter() - start:.0f} s on {args.device}")
    print(f"held-out accuracy: {accuracy:.1%} of {len(held_out[1])} clouds, {len(SHAPES)} classes")


if __name__ == "__main__":
    main()
