"""Trains Open3D-ML's seven PyTorch models for a step, through their own preprocessing."""

import importlib
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from scripts.models._check import Builder, Case, main, redirect_cuda
from scripts.models._scenes import room, street

_CLOUDS = 2
# From a LiDAR's axes to a camera's, for row vectors.
_WORLD_CAM = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]], np.float32)


def _prepare(device: torch.device) -> None:
    if device.type == "cpu":
        cuda = importlib.import_module("open3d.core").cuda
        cuda.device_count = lambda: 0
        importlib.import_module("ml3d.metrics")  # It has to choose the CPU's overlaps first.
        cuda.device_count = lambda: 1
        redirect_cuda()
    importlib.import_module("ml3d.torch")


def _model(checkout: Path, device: torch.device, config: str, **changes: Any) -> Any:
    """Found by its name, through Open3D, as in the checkout's `run_pipeline.py`."""
    utils = importlib.import_module("open3d.ml.utils")
    options = utils.Config.load_from_file(str(checkout / "ml3d/configs" / f"{config}.yml")).model
    model = utils.get_module("model", options.name, "torch")(**options, **changes, device=device)
    model.device = device
    return model.to(device)


def _batch(model: Any, scenes: list[dict[str, Any]], split: str) -> Any:
    """`split` decides whether preprocessing augments."""
    model.rng = np.random.default_rng(0)
    if hasattr(model, "augmenter"):
        model.augmenter.rng = model.rng
    attr = {"split": "training"}
    items = [
        {"data": model.transform(model.preprocess(scene, {"split": split}), attr), "attr": attr}
        for scene in scenes
    ]
    loaders = importlib.import_module("open3d.ml.torch.dataloaders")
    if model.cfg.batcher == "DefaultBatcher":
        return loaders.DefaultBatcher().collate_fn(items)
    return loaders.ConcatBatcher(model.device, model.cfg.name).collate_fn(items)


def _room(number: int, count: int, classes: int) -> dict[str, Any]:
    return dict(zip(("point", "feat", "label"), room(number, count, classes), strict=True))


def _street(number: int) -> dict[str, Any]:
    box = importlib.import_module("ml3d.datasets.utils").BEVBox3D
    points, boxes, kinds = street(number)
    return {
        "point": points,
        "calib": {"world_cam": _WORLD_CAM},
        "bounding_boxes": [
            box(row[:3], row[[3, 5, 4]], 0.0, kind, 1.0, _WORLD_CAM)
            for row, kind in zip(boxes, kinds, strict=True)
        ],
    }


def _segmenter(config: str, count: int, checkout: Path, device: torch.device, **more: Any) -> Case:
    model = _model(checkout, device, config, **more)
    criterion = SimpleNamespace(weighted_CrossEntropyLoss=torch.nn.CrossEntropyLoss())

    def forward() -> dict[str, torch.Tensor]:
        rooms = [_room(number, count, model.cfg.num_classes) for number in range(_CLOUDS)]
        batch = _batch(model, rooms, "training")
        if hasattr(batch["data"], "to"):
            batch["data"].to(device)
        scores = model(batch["data"])
        return {"scores": scores, "loss": model.get_loss(criterion, scores, batch, device)[0]}

    return Case(model, forward)


def _detector(config: str, checkout: Path, device: torch.device, **more: Any) -> Case:
    model, mode = _model(checkout, device, config, **more), more.get("mode")
    if mode:  # PointRCNN trains one stage at a time.
        (model.rcnn if mode == "RPN" else model.rpn).requires_grad_(False)
    else:
        model.bbox_head.score_thr = 0  # An untrained model is sure of nothing.

    def streets() -> Any:
        # Augmentation would need a database of objects.
        batch = _batch(model, [_street(number) for number in range(_CLOUDS)], "validation")
        batch.to(device)
        return batch

    def forward() -> dict[str, torch.Tensor]:
        batch, results = streets(), {}
        if mode != "RPN":
            results["detections"], proposals = _detect(model, streets())
        if mode == "RCNN":  # An untrained first stage misses the true boxes, so give it these.
            batch.bboxes = [boxes[:8] for boxes in proposals["rois"]]
        found = model.train()(batch)
        if mode == "RCNN":  # PyTorch's binary cross-entropy refuses the -1 of an ignored proposal.
            found["cls_label"].clamp_(min=0)
        losses: Any = model.get_loss(found, batch)
        return {**results, **losses, "loss": sum(losses.values())}

    return Case(model, forward)


@torch.no_grad()
def _detect(model: Any, batch: Any) -> tuple[torch.Tensor, Any]:
    """The boxes that inference finds, and the network's own results."""
    batch.bboxes = [None] * _CLOUDS
    results = model.eval()(batch)
    found = model.inference_end(results, batch)
    return torch.tensor(np.array([box.to_xyzwhlr() for boxes in found for box in boxes])), results


MODELS: dict[str, Builder] = {
    "RandLANet": partial(_segmenter, "randlanet_s3dis", 120_000),
    # Without a data set's sampler, this is the number of points that it takes from a room.
    "KPFCNN": partial(_segmenter, "kpconv_s3dis", 40_000, min_in_points=8000),
    "SparseConvUnet": partial(_segmenter, "sparseconvunet_scannet", 20_000),
    "PointTransformer": partial(_segmenter, "pointtransformer_s3dis", 10_000),
    "PVCNN": partial(_segmenter, "pvcnn_s3dis", 50_000),
    "PointPillars": partial(_detector, "pointpillars_kitti"),
    "PointRCNN-RPN": partial(_detector, "pointrcnn_kitti", mode="RPN"),
    "PointRCNN-RCNN": partial(_detector, "pointrcnn_kitti", mode="RCNN"),
}

if __name__ == "__main__":
    main(MODELS, _prepare)
