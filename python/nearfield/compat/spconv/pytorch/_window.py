"""What convolutions and pooling share: a kernel's window, and maps that are stored by key."""

import math
from typing import Any, NoReturn

import torch

import nearfield as nf
from nearfield.compat.spconv.pytorch.core import IndiceData, SparseConvTensor, require
from nearfield.compat.spconv.pytorch.modules import SparseModule
from nearfield.torch._maps import is_forward_only, promise_outputs
from nearfield.torch._sizes import per_axis


class WindowLayer(SparseModule):
    """Each way to a map gives it with a copy of the tensor that is on the map's outputs."""

    max_num_voxels_during_training: torch.Tensor

    def __init__(
        self,
        ndim: int,
        kernel_size: Any,
        stride: Any,
        padding: Any,
        dilation: Any,
        *,
        indice_key: Any,
        algo: Any,
        record_voxel_count: bool,
        name: str | None,
    ) -> None:
        super().__init__(name)
        own = type(self).__name__
        try:
            self.kernel_size = list(per_axis(own, "kernel_size", kernel_size, ndim))
            self.stride = list(per_axis(own, "stride", stride, ndim))
            self.padding = list(per_axis(own, "padding", padding, ndim, 0))
            self.dilation = list(per_axis(own, "dilation", dilation, ndim))
        except ValueError as error:
            raise AssertionError(str(error)) from None
        self.ndim, self.indice_key, self.algo = ndim, indice_key, algo
        self.record_voxel_count = record_voxel_count
        if record_voxel_count:
            self.register_buffer(
                "max_num_voxels_during_training", torch.zeros(1, dtype=torch.int32)
            )

    def get_max_num_voxels(self) -> torch.Tensor | None:
        return self.max_num_voxels_during_training if self.record_voxel_count else None

    def _window_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"

    def _check_axes(self, x: SparseConvTensor) -> None:
        if not isinstance(x, SparseConvTensor) or x.indices.shape[1] != 1 + self.ndim:
            raise AssertionError(
                f"{type(self).__name__}: input must have {self.ndim} axes, in a SparseConvTensor"
            )

    def _submanifold(self, x: SparseConvTensor) -> tuple[nf.KernelMap, SparseConvTensor]:
        if (stored := x.find_indice_pair(self.indice_key)) is not None:
            if not stored.is_subm:
                raise AssertionError(
                    f"{type(self).__name__}: indice_key {self.indice_key!r} is not a submanifold's"
                )
            if self.dilation != stored.dilation:
                self._refuse("dilation", self.dilation, stored.dilation)
            self._require_fit(x, stored)
            if not stored.kernel_map.forward_only or is_forward_only():
                return stored.kernel_map, x
        if math.prod(self.kernel_size) % 2 == 0:
            raise RuntimeError(
                f"{type(self).__name__}: kernel_size must be odd, got {self.kernel_size}"
            )
        grid = x._grid()
        kernel_map = nf.submanifold_map(
            x.indices,
            kernel_size=self.kernel_size,
            dilation=self.dilation,
            forward_only=is_forward_only(),
            check=x._checked is not x.indices,
            **grid,
        )
        return kernel_map, self._store(x, kernel_map, x.indices, grid["shape"], is_subm=True)

    def _generated(
        self, x: SparseConvTensor, *, transposed: bool = False
    ) -> tuple[nf.KernelMap, SparseConvTensor]:
        name = type(self).__name__
        require(
            x.find_indice_pair(self.indice_key) is None,
            f"{name}: indice_key {self.indice_key!r} is taken, and only a SubMConv may share one",
        )
        try:
            kernel_map: Any = (nf.transposed_map if transposed else nf.strided_map)(
                x.indices,
                kernel_size=self.kernel_size,
                stride=self.stride,
                padding=self.padding,
                dilation=self.dilation,
                forward_only=self.indice_key is None and is_forward_only(),
                **x._grid(),
            )
        except ValueError as error:
            if "must leave a grid of outputs" not in str(error):
                raise
            raise RuntimeError(f"{name}: {error}") from None
        promise_outputs(kernel_map, training=self.training)
        if self.record_voxel_count:
            self.max_num_voxels_during_training.clamp_(min=kernel_map.num_outputs)
        shape = list(kernel_map.shape)
        return kernel_map, self._store(x, kernel_map, kernel_map.coordinates, shape, is_subm=False)

    def _inverse(self, x: SparseConvTensor) -> tuple[nf.KernelMap, SparseConvTensor]:
        stored = x.find_indice_pair(self.indice_key)
        if stored is None or stored.is_subm:
            raise AssertionError(
                f"{type(self).__name__}: indice_key {self.indice_key!r} must be that of an earlier "
                "strided, transposed or pooling layer"
            )
        self._require_fit(x, stored)
        out = x.shadow_copy()
        out.indices = out._checked = stored.indices
        out.spatial_shape = list(stored.spatial_shape)
        return stored.kernel_map.inverse(), out

    def _store(
        self,
        x: SparseConvTensor,
        kernel_map: nf.KernelMap,
        indices: torch.Tensor,
        shape: list[int],
        *,
        is_subm: bool,
    ) -> SparseConvTensor:
        out = x.shadow_copy()
        out.indices, out._checked, out.spatial_shape = indices, indices, list(shape)
        out.indice_dict = dict(x.indice_dict)
        if self.indice_key is not None:
            ends = x.indices, indices, x._grid()["shape"], shape
            stored = IndiceData(kernel_map, *ends, self.kernel_size, self.dilation, is_subm)
            out.indice_dict[self.indice_key] = stored
        return out

    def _require_fit(self, x: SparseConvTensor, stored: IndiceData) -> None:
        """The tensor has to be on the outputs of the stored map."""
        if self.kernel_size != stored.ksize:
            self._refuse("kernel_size", self.kernel_size, stored.ksize)
        if list(x.spatial_shape) != stored.out_spatial_shape:
            self._refuse("spatial_shape", x.spatial_shape, stored.out_spatial_shape)
        rows = stored.kernel_map.num_outputs
        if x.indices is not stored.out_indices and x.indices.shape[0] != rows:
            self._refuse("the number of rows", x.indices.shape[0], rows)

    def _refuse(self, what: str, found: Any, expected: Any) -> NoReturn:
        raise ValueError(
            f"{type(self).__name__}: {what} must be {expected} to match indice_key "
            f"{self.indice_key!r}, got {found}"
        )
