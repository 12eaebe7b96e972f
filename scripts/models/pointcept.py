"""Trains Pointcept's SpUNet and Point Transformers for a step, through their own preprocessing."""

import importlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scripts.models._check import Builder, Case, main, redirect_cuda
from scripts.models._scenes import room

_CLOUDS = 2


def _prepare(device: torch.device) -> None:
    if device.type == "cpu":
        redirect_cuda()


def segmenter(config: str, checkout: Path, device: torch.device, **backbone: Any) -> Case:
    models, datasets, settings = (
        importlib.import_module(f"pointcept.{name}")
        for name in ("models", "datasets", "utils.config")
    )
    options = settings.Config.fromfile(str(checkout / f"configs/scannet/semseg-{config}-0-base.py"))
    options.model.backbone.update(backbone)
    model = models.build_model(options.model).to(device)
    transform = datasets.transform.Compose(options.data.train.transform)
    # A GPU takes rooms of the real size.
    count, size = (200_000, (4, 3, 2.5)) if device.type == "cuda" else (12_000, (1.2, 1, 0.8))
    items = []
    for number in range(_CLOUDS):
        coord, color, segment = room(number, count, options.data.num_classes, size)
        normal = coord / np.linalg.norm(coord, axis=1, keepdims=True)
        items.append(
            transform({"coord": coord, "color": color, "normal": normal, "segment": segment})
        )
    batch = {name: x.to(device) for name, x in datasets.collate_fn(items).items()}

    return Case(
        model,
        lambda: {"loss": model(dict(batch))["loss"]},
        lambda: {"scores": model(dict(batch))["seg_logits"]},
    )


MODELS: dict[str, Builder] = {
    "SpUNet": partial(segmenter, "spunet-v1m1"),
    "PTv1": partial(segmenter, "pt-v1"),
    "PTv2": partial(segmenter, "pt-v2m2"),
    "PTv3": partial(segmenter, "pt-v3m1", enable_flash=False),
}

if __name__ == "__main__":
    main(MODELS, _prepare)
