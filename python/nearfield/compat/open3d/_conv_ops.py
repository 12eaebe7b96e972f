"""The four convolutions. A tensor of length 0 is off. Only filters and features get gradients."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

import nearfield as nf
from nearfield._runtime.tracing import tracer_of
from nearfield.compat._errors import raising, require_rank
from nearfield.compat._scripting import scriptable
from nearfield.compat.open3d._arguments import is_readable


class InvertedList(NamedTuple):
    neighbors_index: Tensor
    neighbors_row_splits: Tensor
    neighbors_attributes: Tensor


def continuous_conv(
    filters: Tensor,
    out_positions: Tensor,
    extents: Tensor,
    offset: Tensor,
    inp_positions: Tensor,
    inp_features: Tensor,
    inp_importance: Tensor,
    neighbors_index: Tensor,
    neighbors_importance: Tensor,
    neighbors_row_splits: Tensor,
    align_corners: bool = False,
    coordinate_mapping: str = "ball_to_cube_radial",
    normalize: bool = False,
    interpolation: str = "linear",
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
) -> Tensor:
    """See `nf.continuous_conv`."""
    return convolve("continuous_conv", locals())


def continuous_conv_transpose(
    filters: Tensor,
    out_positions: Tensor,
    out_importance: Tensor,
    extents: Tensor,
    offset: Tensor,
    inp_positions: Tensor,
    inp_features: Tensor,
    inp_neighbors_index: Tensor,
    inp_neighbors_importance_sum: Tensor,
    inp_neighbors_row_splits: Tensor,
    neighbors_index: Tensor,
    neighbors_importance: Tensor,
    neighbors_row_splits: Tensor,
    align_corners: bool = False,
    coordinate_mapping: str = "ball_to_cube_radial",
    normalize: bool = False,
    interpolation: str = "linear",
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
) -> Tensor:
    """See `nf.continuous_conv_transpose`."""
    return convolve("continuous_conv_transpose", locals())


def sparse_conv(
    filters: Tensor,
    inp_features: Tensor,
    inp_importance: Tensor,
    neighbors_index: Tensor,
    neighbors_kernel_index: Tensor,
    neighbors_importance: Tensor,
    neighbors_row_splits: Tensor,
    normalize: bool = False,
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
) -> Tensor:
    """See `nf.sparse_conv`."""
    return convolve("sparse_conv", locals())


def sparse_conv_transpose(
    filters: Tensor,
    out_importance: Tensor,
    inp_features: Tensor,
    inp_neighbors_index: Tensor,
    inp_neighbors_importance_sum: Tensor,
    inp_neighbors_row_splits: Tensor,
    neighbors_index: Tensor,
    neighbors_kernel_index: Tensor,
    neighbors_importance: Tensor,
    neighbors_row_splits: Tensor,
    normalize: bool = False,
    max_temp_mem_MB: int = 64,
    allow_tf32: bool = False,
) -> Tensor:
    """See `nf.sparse_conv_transpose`."""
    return convolve("sparse_conv_transpose", locals())


@scriptable("open3d")
@raising(RuntimeError)
def invert_neighbors_list(
    num_points: int,
    inp_neighbors_index: Tensor,
    inp_neighbors_row_splits: Tensor,
    inp_neighbors_attributes: Tensor,
) -> InvertedList:
    """Group the pairs by point, in their old order. Attributes travel with their pairs."""
    op, attributes = "invert_neighbors_list", inp_neighbors_attributes
    require_rank(
        op,
        1,
        inp_neighbors_index=inp_neighbors_index,
        inp_neighbors_row_splits=inp_neighbors_row_splits,
    )
    if attributes.shape[:1] not in ((0,), inp_neighbors_index.shape):
        raise ValueError(
            f"{op}: inp_neighbors_attributes must have 0 or {len(inp_neighbors_index)} rows, got "
            f"the invalid shape {tuple(attributes.shape)}"
        )
    pairs = nf.Neighbors(inp_neighbors_index, inp_neighbors_row_splits)
    found, order = pairs.transpose(num_points, return_order=True)
    moved = nf.index_get(attributes.detach(), order[: attributes.shape[0]], check=False)
    return InvertedList(found.indices, found.splits, moved)


def _is_off(tensor: Tensor) -> bool:
    """A traced length that depends on the data is that of a list, which is on even if empty."""
    if tracer_of(tensor):
        # This import is slow, and a tracer has paid for it.
        from torch.fx.experimental.symbolic_shapes import statically_known_true

        return statically_known_true(tensor.numel() == 0)
    return tensor.numel() == 0


@raising(RuntimeError)
def convolve(op: str, given: dict[str, Any], *, own_list: bool = False) -> Tensor:
    """`given` holds the arguments of `op`. A list from a layer's own search needs no check."""
    features = given["inp_features"]
    require_rank(op, 2, inp_features=features)

    def moved(name: str) -> Tensor:
        tensor: Tensor = given[name]
        return tensor.detach().to(features.device)

    def optional(name: str) -> Tensor | None:
        return moved(name) if name in given and not _is_off(given[name]) else None

    options: dict[str, Any] = {
        name: optional(name)
        for name in ("inp_importance", "out_importance", "neighbors_importance")
    }
    options |= {"normalize": given["normalize"], "allow_tf32": given["allow_tf32"]}
    if op.endswith("transpose") and given["normalize"]:
        if options["neighbors_importance"] is None:
            totals: Tensor | None = moved("inp_neighbors_row_splits").diff()
        else:
            totals = optional("inp_neighbors_importance_sum")
        if totals is not None:
            wide = totals.to(torch.promote_types(features.dtype, torch.float32))
            options |= {"normalize": False, "inp_importance": 1 / wide.where(wide != 0, 1)}

    if op.startswith("sparse"):
        options["kernel_index"] = moved("neighbors_kernel_index")
    else:
        extents, offset = given["extents"], given["offset"]
        require_rank(op, 2, extents=extents)
        one_extent = is_readable(extents) and extents.numel() == 1
        options |= {
            "points": given["inp_positions"].detach(),
            "out_points": given["out_positions"].detach(),
            "extent": extents.item() if one_extent else moved("extents"),
            **{key: given[key] for key in ("coordinate_mapping", "interpolation", "align_corners")},
        }
        if not given["align_corners"]:
            options["offset"] = offset.tolist() if is_readable(offset) else moved("offset")
    indices, splits = moved("neighbors_index"), moved("neighbors_row_splits")
    neighbors = nf.Neighbors(indices, splits, check=not own_list)
    out: Tensor = getattr(nf, op)(features, given["filters"], neighbors=neighbors, **options)
    return out
