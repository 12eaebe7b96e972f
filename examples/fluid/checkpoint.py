"""The state of a training run, as tensors and numbers under "network", "optimizer" and "step"."""

import pickle
from pathlib import Path

import torch


def save(path: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer, step: int) -> None:
    # An interrupted write must not cost the last checkpoint.
    partial = path.with_name(f"{path.name}.partial")
    state = {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
    torch.save(state, partial)
    partial.replace(path)


def restore(path: Path, network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> int:
    """Returns the number of steps done."""
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
        return int(state["step"])
    except (OSError, EOFError, LookupError, RuntimeError, pickle.UnpicklingError) as error:
        message = f"{path} is no checkpoint of a network of this --width: {error}"
        raise SystemExit(message) from None
