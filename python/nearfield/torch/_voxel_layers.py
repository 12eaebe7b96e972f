"""Convolutions and pooling on SparseVoxels."""

from typing import Any, Literal

import torch

import nearfield as nf
from nearfield._ops.kernel_maps import Sizes
from nearfield.torch._kernel_module import KernelModule
from nearfield.torch._maps import promise_outputs
from nearfield.torch._norms import folded, is_affine
from nearfield.torch._sizes import count, per_axis
from nearfield.torch._sparse_voxels import History, Kernel, SparseVoxels, Step, _Sites, merged

#: A map, its outputs, and how layers have led to those.
_Route = tuple[nf.KernelMap, _Sites, History]


class _VoxelLayer(torch.nn.Module):
    def __init__(self, kernel_size: Sizes, axes: int) -> None:
        super().__init__()
        name = type(self).__name__
        self.kernel_size = per_axis(name, "kernel_size", kernel_size, count(name, "axes", axes))

    def _sites_of(self, voxels: SparseVoxels) -> _Sites:
        name = type(self).__name__
        if not isinstance(voxels, SparseVoxels):
            raise TypeError(f"{name}: voxels must be SparseVoxels, got {type(voxels).__name__}")
        if (axes := voxels._coordinates.shape[1] - 1) != len(self.kernel_size):
            raise ValueError(
                f"{name}: voxels must have {len(self.kernel_size)} axes, got {axes}; "
                f"make the layer with axes={axes}"
            )
        return voxels._sites.here()

    def _window_repr(self) -> str:
        return f"kernel_size={self.kernel_size}"


class _Resampling(_VoxelLayer):
    """A layer with outputs of its own."""

    _transposed = False

    def _set_window(
        self, stride: Sizes | None, padding: Sizes, dilation: Sizes, capacity: int | None
    ) -> None:
        name, axes = type(self).__name__, len(self.kernel_size)
        self.stride = self.kernel_size if stride is None else per_axis(name, "stride", stride, axes)
        self.padding = per_axis(name, "padding", padding, axes, 0)
        self.dilation = per_axis(name, "dilation", dilation, axes)
        self.capacity = None if capacity is None else count(name, "capacity", capacity, 0)

    def _route(self, voxels: SparseVoxels) -> _Route:
        before = self._sites_of(voxels)
        kernel = Kernel(self.kernel_size, self.stride, self.padding, self.dilation, self.capacity)
        kernel_map, after = before.generated(self._transposed, kernel)
        promise_outputs(kernel_map, training=self.training)
        steps, overflows = voxels._history.with_overflows([(after.path, kernel_map.overflow)])
        step = Step(before, self.kernel_size, kernel_map)
        return kernel_map, after, History((*steps, step), overflows)

    def _window_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class _VoxelConv(_VoxelLayer, KernelModule):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        *,
        axes: int = 3,
        bias: bool = True,
        allow_tf32: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(kernel_size, axes)
        self.in_channels = count(type(self).__name__, "in_channels", in_channels)
        self.out_channels = count(type(self).__name__, "out_channels", out_channels)
        self.allow_tf32 = allow_tf32
        self._make_parameters(bias=bias, device=device, dtype=dtype)

    def extra_repr(self) -> str:
        window = self._window_repr()
        return f"{self.in_channels}, {self.out_channels}, {window}, bias={self.bias is not None}"

    def _route(self, voxels: SparseVoxels) -> _Route:
        raise NotImplementedError

    def forward(
        self,
        voxels: SparseVoxels,
        *,
        norm: torch.nn.Module | None = None,
        residual: SparseVoxels | None = None,
        negative_slope: float | None = None,
    ) -> SparseVoxels:
        """`leaky_relu(norm(convolution) + residual, negative_slope)`, with each step optional.

        It is all one kernel if there is no norm, or if that is a `BatchNorm1d` in `eval()` mode.
        """
        kernel_map, sites, history = self._route(voxels)
        added = None
        if residual is not None:
            history = merged(history, sites, residual, f"{type(self).__name__}: residual")
            added = residual.features
        operands = voxels.features, self.kernel.flatten(0, -3), kernel_map
        if norm is None or is_affine(norm):
            epilogue = {"bias": self.bias} if norm is None else folded(norm, self.bias)
            out = nf.voxel_conv(
                *operands,
                residual=added,
                negative_slope=negative_slope,
                allow_tf32=self.allow_tf32,
                **epilogue,
            )
        else:
            out = norm(nf.voxel_conv(*operands, bias=self.bias, allow_tf32=self.allow_tf32))
            out = _activated(out if added is None else out + added.to(out.dtype), negative_slope)
        return SparseVoxels._on(out, sites, history)


def _activated(features: torch.Tensor, slope: float | None) -> torch.Tensor:
    if slope is None:
        return features
    return features.relu() if slope == 0 else torch.nn.functional.leaky_relu(features, slope)


class SubmanifoldConv(_VoxelConv):
    """A convolution that keeps its voxels, by `nf.submanifold_map` and `nf.voxel_conv`.

    `kernel_size` and `dilation` are one number, or one for each of the `axes` in the order of the
    coordinates. The parameters are `kernel`, [*kernel_size, Cin, Cout], and `bias`, [Cout].
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes = 3,
        *,
        dilation: Sizes = 1,
        axes: int = 3,
        bias: bool = True,
        allow_tf32: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        options = {"bias": bias, "allow_tf32": allow_tf32, "device": device, "dtype": dtype}
        super().__init__(in_channels, out_channels, kernel_size, axes=axes, **options)
        if any(size % 2 == 0 for size in self.kernel_size):
            raise ValueError(f"SubmanifoldConv: kernel_size must be odd, got {self.kernel_size}")
        self.dilation = per_axis("SubmanifoldConv", "dilation", dilation, axes)

    def _route(self, voxels: SparseVoxels) -> _Route:
        sites = self._sites_of(voxels)
        return sites.submanifold(self.kernel_size, self.dilation), sites, voxels._history


class _ResamplingConv(_Resampling, _VoxelConv):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        *,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        capacity: int | None = None,
        axes: int = 3,
        bias: bool = True,
        allow_tf32: bool = False,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        options = {"bias": bias, "allow_tf32": allow_tf32, "device": device, "dtype": dtype}
        super().__init__(in_channels, out_channels, kernel_size, axes=axes, **options)
        self._set_window(stride, padding, dilation, capacity)


class StridedConv(_ResamplingConv):
    """A convolution onto every site that it reaches, by `nf.strided_map`.

    The stride is by default the kernel's size. Parameters are those of SubmanifoldConv.
    """


class TransposedConv(_ResamplingConv):
    """A generative transposed convolution, by `nf.transposed_map`. Options are StridedConv's."""

    _transposed = True


class InverseConv(_VoxelConv):
    """A convolution back to the voxels that the last strided, transposed or pooling layer left.

    It uses that layer's pairs, and so needs its `kernel_size`. Several undo several such layers.
    """

    def _route(self, voxels: SparseVoxels) -> _Route:
        self._sites_of(voxels)
        steps, overflows = voxels._history
        if not steps:
            raise ValueError(
                "InverseConv: voxels must come from a strided, transposed or pooling layer"
            )
        before, kernel_size, kernel_map = steps[-1]
        if kernel_size != self.kernel_size:
            raise ValueError(
                f"InverseConv: voxels must come from a layer with kernel_size {self.kernel_size}, "
                f"got {kernel_size}"
            )
        return kernel_map.inverse(), before, History(steps[:-1], overflows)


class _Pool(_Resampling):
    _reduce: Literal["max", "mean"]

    def __init__(
        self,
        kernel_size: Sizes,
        *,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        capacity: int | None = None,
        axes: int = 3,
    ) -> None:
        super().__init__(kernel_size, axes)
        self._set_window(stride, padding, dilation, capacity)

    def extra_repr(self) -> str:
        return self._window_repr()

    def forward(self, voxels: SparseVoxels) -> SparseVoxels:
        kernel_map, sites, history = self._route(voxels)
        pooled = nf.kernel_pool(voxels.features, kernel_map, reduce=self._reduce)
        return SparseVoxels._on(pooled, sites, history)


class MaxPool(_Pool):
    """The maximum over the voxels in each window. Options are StridedConv's."""

    _reduce = "max"


class AvgPool(_Pool):
    """The mean over the voxels in each window, in which empty sites do not count."""

    _reduce = "mean"


class PerVoxel(torch.nn.Sequential):
    """Applies modules that take [N, C], such as norms and activations, to SparseVoxels."""

    def forward(self, voxels: SparseVoxels) -> SparseVoxels:
        return voxels.with_features(super().forward(voxels.features))  # type: ignore[no-untyped-call]
