"""Reading features through the indices of a search. An index of -1 reads zeros."""

from typing import Any

import torch

import nearfield as nf
from nearfield.compat._errors import raising, require_rank
from nearfield.compat._stacked import splits_of
from nearfield.compat.pointops._search import Found, Optional, ball_query, knn_query

__all__ = [
    "aggregation",
    "attention_fusion_step",
    "attention_relation_step",
    "ball_query_and_group",
    "grouping",
    "grouping2",
    "interpolation",
    "interpolation2",
    "knn_query_and_group",
    "query_and_group",
    "subtraction",
]


def _wide(values: torch.Tensor) -> torch.Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))


@raising(RuntimeError)
def grouping2(input: torch.Tensor, idx: torch.Tensor) -> torch.Tensor:
    """[M, K, C], in at least float32."""
    require_rank("grouping", 2, input=input, idx=idx)
    return nf.gather(_wide(input), idx)  # type: ignore[no-any-return]


def grouping(
    idx: torch.Tensor,
    feat: torch.Tensor,
    xyz: torch.Tensor,
    new_xyz: Optional = None,
    with_xyz: bool = False,
) -> torch.Tensor:
    """[M, K, C], or `with_xyz` the offsets from the centres in front of that."""
    features = grouping2(feat, idx)
    if not with_xyz:
        return features
    offsets = grouping2(xyz, idx) - (xyz if new_xyz is None else new_xyz)[:, None]
    return torch.cat([offsets.where(idx[..., None] >= 0, 0), features], -1)


@raising(RuntimeError)
def interpolation(
    xyz: torch.Tensor,
    new_xyz: torch.Tensor,
    feat: torch.Tensor,
    offset: torch.Tensor,
    new_offset: torch.Tensor,
    k: int = 3,
) -> torch.Tensor:
    """[M, C]: the mean of the k nearest points' features, weighted by inverse distance."""
    require_rank("interpolation", 2, feat=feat)
    idx, distances = knn_query(k, xyz, offset, new_xyz, new_offset)
    weights = (1 / (distances + 1e-8)).where(idx >= 0, 0)
    return nf.interpolate(_wide(feat), idx, weights / weights.sum(1, keepdim=True))  # type: ignore[no-any-return]


interpolation2 = interpolation


def _require(op: str, **needed: Any) -> None:
    for name, value in needed.items():
        if value is None:
            raise AssertionError(f"{op}: {name} must be given unless idx is")


def knn_query_and_group(
    feat: torch.Tensor,
    xyz: torch.Tensor,
    offset: Any = None,
    new_xyz: Optional = None,
    new_offset: Optional = None,
    idx: Optional = None,
    nsample: Any = None,
    with_xyz: bool = False,
) -> Found:
    if idx is None:
        _require("knn_query_and_group", nsample=nsample, offset=offset)
        idx, _ = knn_query(nsample, xyz, offset, new_xyz, new_offset)
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def ball_query_and_group(
    feat: torch.Tensor,
    xyz: torch.Tensor,
    offset: Any = None,
    new_xyz: Optional = None,
    new_offset: Optional = None,
    idx: Optional = None,
    max_radio: Any = None,
    min_radio: float = 0,
    nsample: Any = None,
    with_xyz: bool = False,
) -> Found:
    if idx is None:
        _require(
            "ball_query_and_group",
            nsample=nsample,
            offset=offset,
            max_radio=max_radio,
            min_radio=min_radio,
        )
        idx, _ = ball_query(nsample, max_radio, min_radio, xyz, offset, new_xyz, new_offset)
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def query_and_group(
    nsample: int,
    xyz: torch.Tensor,
    new_xyz: Optional,
    feat: torch.Tensor,
    idx: Optional,
    offset: torch.Tensor,
    new_offset: Optional,
    dilation: int = 0,
    with_feat: bool = True,
    with_xyz: bool = True,
) -> Any:
    """Groups every (dilation + 1)th neighbour, or closer ones where a cloud has too few."""
    if idx is None:
        reach = (nsample - 1) * (dilation + 1)
        near, _ = knn_query(reach + 1, xyz, offset, new_xyz, new_offset)
        last = (splits_of(offset, xyz).diff() - 1).clamp(0, reach)
        columns = last[:, None] * torch.arange(nsample, device=xyz.device) // max(nsample - 1, 1)
        ends = offset if new_xyz is None or new_offset is None else new_offset
        idx = near.gather(
            1,
            nf.segment_expand(
                columns, splits=splits_of(ends, xyz), num_rows=len(near), check=False
            ),
        )
    return (grouping(idx, feat, xyz, new_xyz, with_xyz), idx) if with_feat else idx


def subtraction(input1: torch.Tensor, input2: torch.Tensor, idx: torch.Tensor) -> torch.Tensor:
    """[N, K, C]: each row of `input1` minus its neighbours in `input2`."""
    return input1[:, None] - grouping2(input2, idx)


def aggregation(
    input: torch.Tensor, position: torch.Tensor, weight: torch.Tensor, idx: torch.Tensor
) -> torch.Tensor:
    """[N, C]: the weighted sum of neighbour plus position. Weights repeat along channels."""
    channels, given = input.shape[1], weight.shape[2]
    weights = weight.repeat(1, 1, -(-channels // given))[..., :channels]
    return ((grouping2(input, idx) + position) * weights).sum(1)


def _heads(op: str, values: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    require_rank(op, 3, values=values)
    return nf.gather(_wide(values).flatten(1), index).unflatten(1, values.shape[1:])  # type: ignore[no-any-return]


@raising(RuntimeError)
def attention_relation_step(
    query: torch.Tensor,
    key: torch.Tensor,
    weight: torch.Tensor,
    index_target: torch.Tensor,
    index_refer: torch.Tensor,
) -> torch.Tensor:
    """[M, G]: the weighted dot product of each pair, for each head."""
    op = "attention_relation_step"
    return (_heads(op, query, index_target) * _heads(op, key, index_refer) * weight).sum(2)


@raising(RuntimeError)
def attention_fusion_step(
    weight: torch.Tensor, value: torch.Tensor, index_target: torch.Tensor, index_refer: torch.Tensor
) -> torch.Tensor:
    """[N, G, C]: the weighted sum of the values that each target refers to."""
    terms = weight[..., None] * _heads("attention_fusion_step", value, index_refer)
    return nf.segment_reduce(terms, ids=index_target, num_segments=len(value))  # type: ignore[no-any-return]
