"""Trains OpenPCDet's detectors for a step, through their own preprocessing, and runs inference."""

import contextlib
import importlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scripts.models._check import Builder, Case, main, redirect_cuda
from scripts.models._scenes import street

_CLOUDS = 2


def _prepare(device: torch.device) -> None:
    if device.type == "cpu":
        redirect_cuda()


def _scene(dataset: Any, number: int) -> Any:
    points, boxes, kinds = street(number)
    columns = len(dataset.point_feature_encoder.src_feature_list)
    names = [kind if kind in dataset.class_names else dataset.class_names[0] for kind in kinds]
    return dataset.prepare_data(
        {
            "points": np.pad(points, ((0, 0), (0, columns - 4))),
            "gt_boxes": np.pad(boxes, ((0, 0), (0, 1))).astype("f4"),
            "gt_names": np.array(names),
        }
    )


def _proposals(batch: dict[str, Any]) -> dict[str, Any]:
    """Near the true boxes, which an untrained first stage misses."""
    truth = batch["gt_boxes"].repeat(1, 8, 1)
    rois = truth[..., :7] + 0.05 * torch.randn(truth.shape[1], 7).to(truth)
    labels = {"roi_labels": truth[..., 7].long(), "has_class_labels": True}
    return {"rois": rois, "roi_scores": torch.ones_like(rois[..., 0]), **labels}


def detector(config: str, checkout: Path, device: torch.device, propose: bool = True) -> Case:
    """A second stage trains on given proposals. Without `propose`, inference takes them too."""
    models, datasets, settings = (
        importlib.import_module(f"pcdet.{name}") for name in ("models", "datasets", "config")
    )
    with contextlib.chdir(checkout / "tools"):
        options = settings.cfg_from_yaml_file(f"cfgs/{config}.yaml", settings.EasyDict())
    options.DATA_CONFIG.DATA_AUGMENTOR.DISABLE_AUG_LIST = ["gt_sampling"]  # It needs a database.
    options.MODEL.POST_PROCESSING.SCORE_THRESH = 0  # An untrained model is sure of nothing.
    targets = options.MODEL.get("ROI_HEAD", {}).get("TARGET_CONFIG", {})
    if targets.get("CLS_SCORE_TYPE") == "cls":
        # PyTorch's binary cross-entropy refuses the -1 of a proposal between the two thresholds.
        targets.CLS_BG_THRESH = targets.CLS_FG_THRESH
    dataset = datasets.DatasetTemplate(options.DATA_CONFIG, options.CLASS_NAMES, root_path=Path())
    model = models.build_network(options.MODEL, len(options.CLASS_NAMES), dataset).to(device)
    batch = dataset.collate_batch([_scene(dataset, number) for number in range(_CLOUDS)])
    models.load_data_to_gpu(batch)
    given = _proposals(batch) if "ROI_HEAD" in options.MODEL else {}
    if not propose:
        model.dense_head.register_forward_hook(lambda _, __, found: found | given)

    def fresh() -> dict[str, Any]:
        return {name: x.clone() if isinstance(x, torch.Tensor) else x for name, x in batch.items()}

    def infer() -> dict[str, torch.Tensor]:
        found = model(inner := fresh())[0]
        results = {"detections": torch.cat([cloud["pred_boxes"] for cloud in found])}
        return results | {name: inner[name] for name in ("spatial_features",) if name in inner}

    return Case(model, lambda: {"loss": model(fresh() | given)[0]["loss"]}, infer)


MODELS: dict[str, Builder] = {
    "PointPillars": partial(detector, "kitti_models/pointpillar"),
    "SECOND": partial(detector, "kitti_models/second"),
    "CenterPoint": partial(detector, "waymo_models/centerpoint"),
    "PV-RCNN": partial(detector, "kitti_models/pv_rcnn"),
    "PointRCNN": partial(detector, "kitti_models/pointrcnn"),
    "Part-A2": partial(detector, "kitti_models/PartA2"),
    "Voxel-R-CNN": partial(detector, "kitti_models/voxel_rcnn_car"),
    "PV-RCNN++": partial(detector, "waymo_models/pv_rcnn_plusplus", propose=False),
    "DSVT": partial(detector, "waymo_models/dsvt_pillar"),
}

if __name__ == "__main__":
    main(MODELS, _prepare)
