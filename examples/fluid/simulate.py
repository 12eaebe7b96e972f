"""Runs the fluid network on a dam break, and writes an animation of it."""

import argparse
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from arguments import positive, read_weights
from array_network import ArrayNetwork
from progress import show_progress
from scenes import Scene, Vectors, dam_break

import nearfield as nf


def rollout(
    weights: Mapping[str, Any], scene: Scene, device: str
) -> Iterator[tuple[Vectors, Vectors]]:
    """With PyTorch where it has the device."""
    if device.startswith("sycl"):
        return ArrayNetwork(weights, device).rollout(scene)
    from torch_network import FluidNetwork

    return FluidNetwork.from_weights(weights).to(device).rollout(scene)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("weights", type=read_weights, help="the network's weights, as .npz")
    parser.add_argument("--device", default="cpu", choices=nf.devices(), help="where to run")
    parser.add_argument("--steps", type=positive, default=100, help="of 0.02 s each")
    parser.add_argument(
        "--block", type=positive, nargs=3, default=(10, 16, 10), help="particles along x, y and z"
    )
    parser.add_argument("--out", type=Path, default=Path("dam-break.gif"), help="the animation")
    parser.add_argument("--no-animation", action="store_true", help="only time the steps")
    args = parser.parse_args(argv)
    if not args.no_animation and not (args.out.suffix == ".gif" and args.out.parent.is_dir()):
        parser.error(f"--out must be a .gif file in a folder that exists, got {args.out}")

    scene = dam_break(args.block)
    states = rollout(args.weights, scene, args.device)
    frames, seconds = [(scene.positions, scene.velocities)], []
    for step in range(args.steps):
        start = time.perf_counter()
        state = next(states)
        seconds.append(time.perf_counter() - start)
        if not args.no_animation:
            frames.append(state)
        show_progress("simulating", step + 1, args.steps)
    print(
        f"{len(scene.positions)} particles and {len(scene.walls)} wall points on {args.device}: "
        f"a median of {1e3 * statistics.median(seconds):.2f} ms a step, "
        "with both searches and a copy of the state to the host"
    )
    if not args.no_animation:
        from animation import write_gif

        write_gif(args.out, frames, scene.walls)
        print(f"Wrote {args.out}")


if __name__ == "__main__":
    main()
