"""The convolution layers, with the original's `state_dict` and order of initialisation.

A call leaves behind what clients read: `nns` or `nns_inp`, `_avg_neighbors`, `_conv_values`,
`_conv_output` and `_dense_output`.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from nearfield._runtime.tracing import tracer_of
from nearfield.compat.open3d._conv_ops import convolve, invert_neighbors_list
from nearfield.compat.open3d._plain_layers import FixedRadiusSearch, RadiusSearch
from nearfield.compat.open3d._search_ops import SearchResult
from nearfield.compat.open3d.classes import RaggedTensor

_Function: TypeAlias = Callable[[Tensor], Any]
_Length: TypeAlias = float | Tensor
_Rows: TypeAlias = Tensor | RaggedTensor


def _small_uniform(kernel: Tensor) -> Tensor:
    return nn.init.uniform_(kernel, -0.05, 0.05)


def _off() -> Tensor:
    return torch.empty(0, device="cpu")


class _Conv(nn.Module):
    offset: Tensor

    def _set_up(self, given: dict[str, Any], default_offset: float) -> None:
        """Keeps the constructor's arguments, and makes the parameters."""
        for name, value in given.items():
            if name not in ("self", "offset", "kwargs", "__class__"):
                setattr(self, name, value)
        offset = [default_offset] * 3 if given["offset"] is None else given["offset"]
        self.register_buffer("offset", torch.as_tensor(offset, dtype=torch.float32))
        channels = given["in_channels"], given["filters"]
        if given.get("use_dense_layer_for_center"):
            self.dense = nn.Linear(*channels, bias=False)
            given["dense_kernel_initializer"](self.dense.weight)
        self.kernel = nn.Parameter(torch.empty(*given["kernel_size"], *channels))
        given["kernel_initializer"](self.kernel)
        if given["use_bias"]:
            self.bias = nn.Parameter(torch.empty(given["filters"]))
            given["bias_initializer"](self.bias)

    def _convolve(self, op: str, own_list: bool, **values: Any) -> Any:
        rows = values["neighbors_row_splits"].shape[0] - 1
        self._avg_neighbors = values["neighbors_index"].shape[0] / torch.sym_max(rows, 1)
        self._conv_values = values | {"filters": self.kernel, "offset": self.offset}
        self._conv_values |= {"normalize": self.normalize, "allow_tf32": self.allow_tf32}
        self._conv_output = convolve(op, self._conv_values, own_list=own_list)
        return self._conv_output

    def _finish(self, out: Tensor) -> Any:
        out = out + self.bias if self.use_bias else out
        activation: Any = self.activation
        return out if activation is None else activation(out)


class ContinuousConv(_Conv):
    """`activation(conv + dense(inp_features) + bias)` over the points within half an extent."""

    radius_search_metric: str
    window_function: _Function | None

    def __init__(
        self,
        in_channels: int,
        filters: int,
        kernel_size: Sequence[int],
        activation: _Function | None = None,
        use_bias: bool = True,
        kernel_initializer: _Function = _small_uniform,
        bias_initializer: _Function = nn.init.zeros_,
        align_corners: bool = True,
        coordinate_mapping: str = "ball_to_cube_radial",
        interpolation: str = "linear",
        normalize: bool = True,
        radius_search_ignore_query_points: bool = False,
        radius_search_metric: str = "L2",
        offset: Any = None,
        window_function: _Function | None = None,
        use_dense_layer_for_center: bool = False,
        dense_kernel_initializer: _Function = nn.init.xavier_uniform_,
        allow_tf32: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        self._set_up(locals(), 0)
        windowed = window_function is not None
        search = radius_search_metric, radius_search_ignore_query_points, windowed
        self.fixed_radius_search = FixedRadiusSearch(*search)
        self.radius_search = RadiusSearch(*search, normalize_distances=windowed)

    def forward(
        self,
        inp_features: Tensor,
        inp_positions: Tensor,
        out_positions: Tensor,
        extents: float | Tensor,
        inp_importance: Tensor | None = None,
        fixed_radius_search_hash_table: Any = None,
        user_neighbors_index: Tensor | None = None,
        user_neighbors_row_splits: Tensor | None = None,
        user_neighbors_importance: Tensor | None = None,
    ) -> Any:
        if not isinstance(extents, Tensor):
            extents = torch.tensor(extents, dtype=inp_positions.dtype, device="cpu")
        indices, splits = user_neighbors_index, user_neighbors_row_splits
        weights = user_neighbors_importance
        own_list = indices is None or splits is None
        if own_list:
            weights = self._search(inp_positions, out_positions, extents.detach() / 2)
            indices, splits, _ = self.nns
        out = self._convolve(
            "continuous_conv",
            own_list,
            out_positions=out_positions,
            extents=extents.reshape(-1, 1) if extents.ndim < 2 else extents,
            inp_positions=inp_positions,
            inp_features=inp_features,
            inp_importance=_off() if inp_importance is None else inp_importance,
            neighbors_index=indices,
            neighbors_row_splits=splits,
            neighbors_importance=_off() if weights is None else weights,
            align_corners=self.align_corners,
            coordinate_mapping=self.coordinate_mapping,
            interpolation=self.interpolation,
        )
        if self.use_dense_layer_for_center:
            self._dense_output = self.dense(inp_features)
            out = out + self._dense_output
        return self._finish(out)

    def _search(self, points: Tensor, queries: Tensor, radii: Tensor) -> Any:
        """Sets `nns`, and returns the window's weights."""
        if radii.ndim > 1:
            raise RuntimeError(
                "ContinuousConv: extents must be a number or have shape (num_outputs,), got "
                f"{tuple(radii.shape)}"
            )
        self.nns: SearchResult
        limit: float | Tensor = 1.0
        if radii.ndim == 0:
            self.nns = self.fixed_radius_search(points, queries, radii)
            limit = radii.square() if self.radius_search_metric == "L2" else radii
            limit = limit.to(points.device) if tracer_of(radii) else float(limit)
        else:
            per_query = radii.to(queries).expand(queries.shape[0])
            self.nns = self.radius_search(points, queries, per_query)
        window = self.window_function
        return None if window is None else window(self.nns.neighbors_distance / limit)


class _VoxelConv(_Conv):
    """A continuous convolution that reads the nearest cell of an unmapped filter."""

    kernel_size: Sequence[int]

    def __init__(
        self,
        in_channels: int,
        filters: int,
        kernel_size: Sequence[int],
        activation: _Function | None = None,
        use_bias: bool = True,
        kernel_initializer: _Function = _small_uniform,
        bias_initializer: _Function = nn.init.zeros_,
        normalize: bool = False,
        offset: Any = None,
        allow_tf32: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        if len(kernel_size) != 3 or len(set(kernel_size)) != 1:
            raise RuntimeError(
                f"{type(self).__name__}: kernel_size must be three equal sizes, got {kernel_size}"
            )
        self._set_up(locals(), 0 if kernel_size[0] % 2 else -0.5)
        self.fixed_radius_search = FixedRadiusSearch("Linf")

    def _edge(self, features: _Rows, inputs: _Rows, outputs: _Rows, size: _Length) -> _Length:
        """The voxel size, rounded as the positions are."""
        name = type(self).__name__
        if isinstance(features, RaggedTensor) and not (
            isinstance(inputs, RaggedTensor) and isinstance(outputs, RaggedTensor)
        ):
            raise RuntimeError(f"{name}: positions must be RaggedTensors if inp_features is one")
        edge = torch.as_tensor(size, dtype=torch.promote_types(inputs.dtype, torch.float32))
        if edge.ndim != 0:
            raise RuntimeError(
                f"{name}: voxel_size must be a number, got shape {tuple(edge.shape)}"
            )
        return edge.detach() if tracer_of(edge) else edge.item()

    def _search(self, points: _Rows, centres: _Rows, edge: _Length) -> Any:
        shift = self.offset.to(centres.device) * edge
        return self.fixed_radius_search(points, centres - shift, 0.51 * self.kernel_size[0] * edge)

    def _run(
        self, op: str, features: _Rows, inputs: _Rows, outputs: _Rows, edge: _Length, **values: Any
    ) -> Any:
        extent = self.kernel_size[0] * edge
        if not isinstance(extent, Tensor):
            extent = torch.tensor(extent, dtype=torch.float64, device="cpu")
        out = self._convolve(
            op,
            True,
            out_positions=_values(outputs),
            extents=extent.reshape(1, 1),
            inp_positions=_values(inputs),
            inp_features=_values(features),
            neighbors_importance=_off(),
            align_corners=False,
            coordinate_mapping="identity",
            interpolation="nearest_neighbor",
            **values,
        )
        out = self._finish(out)
        ragged = isinstance(features, RaggedTensor) and isinstance(outputs, RaggedTensor)
        return outputs._with(out) if ragged else out  # type: ignore[union-attr]


class SparseConv(_VoxelConv):
    """`activation(conv + bias)` over the K x K x K voxels around each output."""

    def forward(
        self,
        inp_features: _Rows,
        inp_positions: _Rows,
        out_positions: _Rows,
        voxel_size: float | Tensor,
        inp_importance: Tensor | None = None,
        fixed_radius_search_hash_table: Any = None,
    ) -> Any:
        sets = inp_features, inp_positions, out_positions
        edge = self._edge(*sets, voxel_size)
        self.nns = self._search(inp_positions, out_positions, edge)
        return self._run(
            "continuous_conv",
            *sets,
            edge,
            inp_importance=_off() if inp_importance is None else _values(inp_importance),
            neighbors_index=self.nns.neighbors_index,
            neighbors_row_splits=self.nns.neighbors_row_splits,
        )


class SparseConvTranspose(_VoxelConv):
    """The same with the filter around each input."""

    def forward(
        self,
        inp_features: _Rows,
        inp_positions: _Rows,
        out_positions: _Rows,
        voxel_size: float | Tensor,
        out_importance: Tensor | None = None,
        fixed_radius_search_hash_table: Any = None,
    ) -> Any:
        sets = inp_features, inp_positions, out_positions
        edge = self._edge(*sets, voxel_size)
        self.nns_inp = indices, splits, nothing = self._search(out_positions, inp_positions, edge)
        by_output = invert_neighbors_list(_values(out_positions).shape[0], indices, splits, nothing)
        return self._run(
            "continuous_conv_transpose",
            *sets,
            edge,
            out_importance=_off() if out_importance is None else _values(out_importance),
            inp_neighbors_index=indices,
            inp_neighbors_importance_sum=_off(),
            inp_neighbors_row_splits=splits,
            neighbors_index=by_output.neighbors_index,
            neighbors_row_splits=by_output.neighbors_row_splits,
        )


def _values(rows: _Rows) -> Tensor:
    return rows.values if isinstance(rows, RaggedTensor) else rows
