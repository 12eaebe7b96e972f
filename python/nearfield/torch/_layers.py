"""The four convolutions as modules."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import torch

import nearfield as nf
from nearfield._ops.conv import CoordinateMapping, Interpolation
from nearfield.torch._kernel_module import KernelModule
from nearfield.torch._neighborhood import Neighborhood
from nearfield.torch._sizes import count, three_counts
from nearfield.torch._voxel_neighborhood import VoxelNeighborhood


class _Conv(KernelModule):
    _transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int],
        *,
        bias: bool = True,
        normalize: bool = False,
        allow_tf32: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        self.in_channels = count(name, "in_channels", in_channels)
        self.out_channels = count(name, "out_channels", out_channels)
        self.kernel_size = three_counts(name, "kernel_size", kernel_size)
        self.normalize, self.allow_tf32 = normalize, allow_tf32
        self._make_parameters(bias=bias, device=device, dtype=dtype)

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"bias={self.bias is not None}, normalize={self.normalize}"
        )

    def _options(
        self, near: Any, kind: type, neighbors_importance: torch.Tensor | None
    ) -> dict[str, Any]:
        """The arguments that the continuous and the sparse ops have in common."""
        if not isinstance(near, kind):
            raise TypeError(
                f"{type(self).__name__}: neighborhood must be a {kind.__name__}, "
                f"got {type(near).__name__}"
            )
        pairs: Any = near
        return {
            **pairs._arguments(self._transposed, neighbors_importance),
            "filters": self.kernel,
            "normalize": self.normalize,
            "allow_tf32": self.allow_tf32,
        }

    def _add_bias(self, out: torch.Tensor) -> torch.Tensor:
        return out if self.bias is None else (out + self.bias).to(out.dtype)


class _ContinuousConv(_Conv):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sequence[int],
        *,
        bias: bool = True,
        coordinate_mapping: CoordinateMapping = "ball_to_cube_volume_preserving",
        interpolation: Interpolation = "linear",
        align_corners: bool = True,
        normalize: bool = False,
        offset: Sequence[float] | None = None,
        window: Literal["poly6"] | None = None,
        allow_tf32: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            bias=bias,
            normalize=normalize,
            allow_tf32=allow_tf32,
            device=device,
            dtype=dtype,
        )
        for name, value, choices in (
            ("coordinate_mapping", coordinate_mapping, get_args(CoordinateMapping)),
            ("interpolation", interpolation, get_args(Interpolation)),
            ("window", window, (None, "poly6")),
        ):
            if value not in choices:
                raise ValueError(
                    f"{type(self).__name__}: {name} must be one of "
                    f"{', '.join(map(repr, choices))}, got {value!r}"
                )
        self.coordinate_mapping, self.interpolation = coordinate_mapping, interpolation
        self.align_corners, self.window = align_corners, window
        self.offset = None if offset is None else tuple(map(float, offset))

    def forward(
        self,
        features: torch.Tensor,
        neighborhood: Neighborhood,
        *,
        inp_importance: torch.Tensor | None = None,
        out_importance: torch.Tensor | None = None,
        neighbors_importance: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """`neighbors_importance` is in the order of `neighborhood.neighbors`."""
        options = self._options(neighborhood, Neighborhood, neighbors_importance)
        ends = neighborhood._points, neighborhood._centers
        points, out_points = ends[::-1] if self._transposed else ends
        out = (nf.continuous_conv_transpose if self._transposed else nf.continuous_conv)(
            features,
            points=points,
            out_points=out_points,
            extent=neighborhood._extent,
            coordinate_mapping=self.coordinate_mapping,
            interpolation=self.interpolation,
            align_corners=self.align_corners,
            offset=self.offset,
            inp_importance=inp_importance,
            out_importance=out_importance,
            window=self.window,
            **options,
        )
        return self._add_bias(out)


class _SparseConv(_Conv):
    def forward(
        self,
        features: torch.Tensor,
        neighborhood: VoxelNeighborhood,
        *,
        inp_importance: torch.Tensor | None = None,
        out_importance: torch.Tensor | None = None,
        neighbors_importance: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """`neighbors_importance` is in the order of `neighborhood.neighbors`."""
        near = neighborhood
        options = self._options(near, VoxelNeighborhood, neighbors_importance)
        name, inputs = type(self).__name__, near._centers if self._transposed else near._points
        if near.kernel_size != self.kernel_size:
            raise ValueError(
                f"{name}: neighborhood must have kernel_size {self.kernel_size}, "
                f"got {near.kernel_size}"
            )
        if features.shape[:-1] != inputs.shape[:-1]:
            raise ValueError(
                f"{name}: features must have shape {(*inputs.shape[:-1], self.in_channels)} to "
                f"match neighborhood, got {tuple(features.shape)}"
            )
        out = (nf.sparse_conv_transpose if self._transposed else nf.sparse_conv)(
            features,
            inp_importance=inp_importance,
            out_importance=out_importance,
            check=False,
            may_wait=True,
            **options,
        )
        return self._add_bias(out)


class ContinuousConv(_ContinuousConv):
    """`nf.continuous_conv` from a Neighborhood's points to its centres, plus a bias.

    `kernel_size` is one size, or three as z, y, x. The other options are the op's. The parameters
    are `kernel`, [Sz, Sy, Sx, Cin, Cout], and `bias`, [Cout].
    """


class ContinuousConvTranspose(_ContinuousConv):
    """`nf.continuous_conv_transpose` from a Neighborhood's centres to its points, plus a bias.

    Options and parameters are those of ContinuousConv.
    """

    _transposed = True


class SparseConv(_SparseConv):
    """`nf.sparse_conv` from a VoxelNeighborhood's points to its centres, plus a bias.

    On a full grid it is the cross-correlation of `torch.nn.Conv3d`. The parameters are `kernel`,
    [Kz, Ky, Kx, Cin, Cout], and `bias`, [Cout].
    """


class SparseConvTranspose(_SparseConv):
    """`nf.sparse_conv_transpose` from a VoxelNeighborhood's centres to its points, plus a bias.

    Options and parameters are those of SparseConv.
    """

    _transposed = True
