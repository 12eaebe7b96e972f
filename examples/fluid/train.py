"""Trains a smaller fluid network on dam breaks that a given one simulates.

Under torchrun, the processes share each batch, and get the gradients of a single process.
"""

import argparse
import itertools
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from arguments import positive, read_weights
from checkpoint import restore, save
from physics import OUTPUT_SCALE
from progress import show_progress
from scenes import dam_break
from torch import Tensor, distributed
from torch_network import FluidNetwork

#: The loss follows this many steps, so gradients also pass through the particles' positions.
HORIZON = 2


class Sample(NamedTuple):
    start: tuple[Tensor, Tensor]
    walls: tuple[Tensor, Tensor]
    targets: list[Tensor]


def make_samples(teacher: FluidNetwork, seed: int, num_frames: int) -> list[Sample]:
    """From one dam break, whose size depends on the seed."""
    scene = dam_break(np.random.default_rng(seed).integers((5, 6, 4), (9, 12, 7)).tolist(), seed)
    frames = [scene[:2], *itertools.islice(teacher.rollout(scene), num_frames + HORIZON - 1)]
    put = teacher.gravity.new_tensor
    walls, *states = ((put(first), put(second)) for first, second in (scene[2:], *frames))
    return [
        Sample(states[at], walls, [later[0] for later in states[at + 1 : at + 1 + HORIZON]])
        for at in range(num_frames)
    ]


class Loss(torch.nn.Module):
    """The mean distance from the targets, in the units of the network's output."""

    def __init__(self, network: FluidNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, samples: Sequence[Sample]) -> Tensor:
        distances = []
        for state, walls, targets in samples:
            for target in targets:
                state = self.network(*state, *walls)
                distances.append((state[0] - target).norm(dim=1).mean())
        return torch.stack(distances).mean() / OUTPUT_SCALE


def train(args: argparse.Namespace, device: torch.device, rank: int, world_size: int) -> None:
    torch.manual_seed(0)
    student = FluidNetwork(args.width).to(device)
    optimizer = torch.optim.Adam(student.parameters(), lr=args.rate)
    first_step = restore(args.checkpoint, student, optimizer) if args.resume else 0

    teacher = FluidNetwork.from_weights(args.weights).to(device)
    held_out, samples = make_samples(teacher, 0, args.frames)[::4], []
    for seed in range(1, args.scenes + 1):
        samples += make_samples(teacher, seed, args.frames)
        if rank == 0:
            show_progress("simulating", seed, args.scenes)

    loss = Loss(student)
    shared_loss = torch.nn.parallel.DistributedDataParallel(loss) if world_size > 1 else loss

    def report(step: int) -> None:
        if rank == 0:
            with torch.no_grad():
                print(f"held-out loss after {step} steps: {loss(held_out):.4f}", flush=True)

    report(first_step)
    for step in range(first_step + 1, args.steps + 1):
        batch = np.random.default_rng(step).integers(len(samples), size=args.batch)
        optimizer.zero_grad()
        value = shared_loss([samples[i] for i in batch[rank::world_size]])
        value.backward()
        optimizer.step()
        if rank != 0:
            continue
        show_progress("training", step, args.steps, f"loss {value.item():.4f}")
        if step % 50 == 0 or step == args.steps:
            save(args.checkpoint, student, optimizer, step)
    report(max(first_step, args.steps))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("weights", type=read_weights, help="the teacher's weights, as .npz")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"], help="where to run")
    parser.add_argument("--width", type=positive, default=8, help="the published network has 32")
    parser.add_argument("--scenes", type=positive, default=4, help="dam breaks to train on")
    parser.add_argument("--frames", type=positive, default=40, help="of each dam break")
    parser.add_argument("--steps", type=positive, default=300, help="of the optimiser")
    parser.add_argument("--batch", type=positive, default=4, help="over all processes")
    parser.add_argument("--rate", type=float, default=3e-3, help="the learning rate")
    parser.add_argument("--checkpoint", type=Path, default=Path("fluid.pt"), help="file to write")
    parser.add_argument("--resume", action="store_true", help="go on from the checkpoint")
    args = parser.parse_args(argv)
    rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if args.batch % world_size:
        parser.error(f"--batch must be a multiple of the {world_size} processes, got {args.batch}")
    if args.checkpoint.is_dir() or not args.checkpoint.parent.is_dir():
        parser.error(f"--checkpoint must be a file in a folder that exists, got {args.checkpoint}")
    if not 0 < args.rate < math.inf:
        parser.error(f"--rate must be positive and finite, got {args.rate}")
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda: PyTorch finds no CUDA device")

    # The dense layers are tiny, and PyTorch's idle threads would take cores from the convolutions.
    torch.set_num_threads(1)
    device = torch.device(args.device)
    if args.device == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if world_size > 1:
        distributed.init_process_group("nccl" if args.device == "cuda" else "gloo")
    try:
        train(args, device, rank, world_size)
    finally:
        if world_size > 1:
            distributed.destroy_process_group()


if __name__ == "__main__":
    main()
