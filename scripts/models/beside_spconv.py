"""Runs a model on the spconv drop-in and on spconv itself, with the same weights and input.

It prints how far the results and gradients are apart, and the time of a training step. Start it
with `python`, where spconv is installed. Each library gets a process of its own.
"""

import argparse
import functools
import importlib
import multiprocessing
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

import nearfield.compat
from benchmarks.timing import time_call
from scripts.models import _check, openpcdet, pointcept

_MODELS = pointcept.MODELS | openpcdet.MODELS
_OTHERS = ("torch_scatter", "torch_cluster", "pointops", "pcdet", "open3d")
# Of the norm. Rounding flips some ReLUs, which changes gradients far more than results.
_TOLERANCES = {"gradients": 2e-2}
_TOLERANCE = 1e-4


def _measure(args: argparse.Namespace, library: str, folder: Path) -> None:
    """The first library's weights and each one's findings go into the folder."""
    nearfield.compat.install(*_OTHERS, *["spconv"] * (library == "nearfield"))
    sys.path.insert(0, str(args.checkout))
    device = torch.device(args.device)
    if device.type == "cpu":
        _check.redirect_cuda()
        torch.set_num_threads(1)  # spconv's CPU build is wrong on more.
        if library == "spconv":  # Its backward pass would ask for a CUDA stream.
            ops: Any = importlib.import_module("spconv.pytorch.ops")
            ops.get_current_stream = lambda: 0
    _check.seed()
    case = _MODELS[args.model](args.checkout, device)
    if not (weights := folder / "weights").exists():
        torch.save(case.model.state_dict(), weights)
    case.model.load_state_dict(torch.load(weights))
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        results, gradients = _check.step(case)
    results["gradients"] = torch.cat([x.flatten() for x in gradients.values()])
    results.pop("detections", None)  # An untrained model's scores are nearly tied.
    torch.save(results, folder / library)

    def train(autocast: bool) -> None:
        case.model.zero_grad()
        with torch.autocast(device.type, enabled=autocast):
            loss = case.forward()["loss"]
        torch.autograd.backward(loss)

    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    for name in ["float32", "autocast"][: 1 + args.autocast]:
        timing, _ = time_call(functools.partial(train, name == "autocast"), wait, args.repeat)
        print(f"{args.model} on {library}, {name}: {timing.median_ms:.1f} ms a step", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=lambda name: Path(name).resolve())
    parser.add_argument("model", choices=_MODELS)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--autocast", action="store_true", help="also time a step under autocast")
    parser.add_argument("--repeat", type=int, default=21)
    args = parser.parse_args()
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for library in ("spconv", "nearfield"):
            context = multiprocessing.get_context("spawn")
            process = context.Process(target=_measure, args=(args, library, Path(folder)))
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(f"{args.model} failed on {library}")
            found.append(torch.load(Path(folder) / library, "cpu"))
    apart = {name: float((found[1][name] - x).norm() / x.norm()) for name, x in found[0].items()}
    print("apart, relative to the norm:", ", ".join(f"{k} {x:.1e}" for k, x in apart.items()))
    sys.exit(any(not x <= _TOLERANCES.get(name, _TOLERANCE) for name, x in apart.items()))


if __name__ == "__main__":
    main()
