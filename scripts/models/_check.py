"""Takes one training step of each model twice, and checks what comes out."""

import argparse
import contextlib
import copy
import os
import random
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

# Of the largest value, and only for a model in which PyTorch reports an op of its own as random.
_TOLERANCE = 1e-4


class Case(NamedTuple):
    model: torch.nn.Module
    # Runs the model in training mode. It gives "loss" among other results.
    forward: Callable[[], Mapping[str, torch.Tensor]]
    # Runs it in `eval()` mode, without gradients.
    infer: Callable[[], Mapping[str, torch.Tensor]] = dict


Builder = Callable[[Path, torch.device], Case]


def main(builders: Mapping[str, Builder], prepare: Callable[[torch.device], None]) -> None:
    """`prepare` runs once, when the checkout can be imported."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--models", nargs="+", choices=builders, default=list(builders))
    args = parser.parse_args()
    checkout, device = args.checkout.resolve(), torch.device(args.device)
    if not checkout.is_dir():
        parser.error(f"{checkout} is not a folder")
    sys.path.insert(0, str(checkout))
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True, warn_only=True)
    failed = []
    # Some models write files into the working directory.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        prepare(device)
        for name in args.models:
            start = time.perf_counter()
            try:
                seed()
                verdict = check(builders[name](checkout, device))
            except Exception:
                traceback.print_exc()
                verdict = "FAILED"
                failed.append(name)
            print(
                f"{name} on {device}: {verdict} ({time.perf_counter() - start:.1f} s)", flush=True
            )
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


def seed() -> None:
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002 - the models draw from the global generator
    torch.manual_seed(0)


def redirect_cuda() -> None:
    """Keeps on the CPU what a model's own code sends to a GPU."""
    for owner, name, value in (
        (torch.Tensor, "cuda", lambda self, *_, **__: self),
        (torch.cuda, "FloatTensor", torch.FloatTensor),
        (torch.cuda, "IntTensor", torch.IntTensor),
    ):
        setattr(owner, name, value)


def check(case: Case) -> str:
    """Everything must be finite and repeatable. Results and matrices' gradients must not be 0."""
    state = copy.deepcopy(case.model.state_dict())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results, gradients = step(case)
        case.model.load_state_dict(state)
        again, gradients_again = step(case)
    for name, value in (results | gradients).items():
        if not value.isfinite().all():
            raise AssertionError(f"{name} is not finite")
        # A bias in front of a normalisation rightly has no gradient.
        if (name in results or value.ndim > 1) and not value.any():
            raise AssertionError(f"{name} is zero")
    difference = max(
        *(_difference([value], [again[name]]) for name, value in results.items()),
        _difference(list(gradients.values()), list(gradients_again.values())),
    )
    random_ops = any("does not have a deterministic" in str(entry.message) for entry in caught)
    if not difference <= _TOLERANCE * random_ops:
        raise AssertionError(f"a second step differs by {difference:.1e} of the largest value")
    repeats = f"repeats to {difference:.0e}" if difference else "repeats exactly"
    return f"loss {float(results['loss']):.6f}, {len(gradients)} gradients, {repeats}"


def step(case: Case) -> tuple[dict[str, torch.Tensor], dict[str, torch.Tensor]]:
    """The results of inference and of training, and the gradients."""
    seed()
    case.model.eval()
    with torch.no_grad():
        results = {**case.infer()}
    case.model.train().zero_grad()
    results |= case.forward()
    torch.autograd.backward(results["loss"])
    gradients = {
        f"the gradient of {name}": torch.zeros_like(value) if value.grad is None else value.grad
        for name, value in case.model.named_parameters()
        if value.requires_grad
    }
    return {name: value.detach() for name, value in results.items()}, gradients


def _difference(first: list[torch.Tensor], second: list[torch.Tensor]) -> float:
    one, other = (torch.cat([x.flatten() for x in part]).double() for part in (first, second))
    if one.shape != other.shape:
        return torch.inf
    return float((one - other).abs().nan_to_num(torch.inf).max() / one.abs().max())
