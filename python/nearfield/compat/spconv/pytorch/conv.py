"""`spconv.pytorch.conv`."""

import math
from typing import Any

import torch

import nearfield as nf
from nearfield.compat.spconv import constants
from nearfield.compat.spconv.pytorch._window import WindowLayer
from nearfield.compat.spconv.pytorch.core import SparseConvTensor, require
from nearfield.torch._norms import folded


class SparseConvolution(WindowLayer):
    """`weight` is [out, *kernel_size, in]. If `conv1x1`, its numbers are read as [in, out]."""

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Any = 3,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        *,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: Any = None,
        algo: Any = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        window = ndim, kernel_size, stride, padding, dilation
        super().__init__(
            *window,
            indice_key=indice_key,
            algo=algo,
            record_voxel_count=record_voxel_count,
            name=name,
        )
        own = type(self).__name__
        require(groups == 1, f"{own}: groups must be 1, got {groups}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.subm, self.transposed, self.inverse = subm, transposed, inverse
        self.fp32_accum = fp32_accum
        self.conv1x1 = math.prod(self.kernel_size) == 1 and (subm or max(self.stride) == 1)
        require(
            subm or not self.conv1x1 or max(self.padding) == 0,
            f"{own}: padding must be 0 with one cell and stride 1, got {self.padding}",
        )
        self.weight = torch.nn.Parameter(torch.empty(out_channels, *self.kernel_size, in_channels))
        self.bias = torch.nn.Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()
        self._saved_layout = constants.SAVED_WEIGHT_LAYOUT or "KRSC"
        if self._saved_layout not in ("KRSC", "RSCK", "RSKC"):
            raise ValueError(
                f"SPCONV_SAVED_WEIGHT_LAYOUT must be KRSC, RSCK or RSKC, got {self._saved_layout}"
            )
        if self._saved_layout != "KRSC":
            # A hook, since clients replace `_load_from_state_dict` in the base class.
            self._register_load_state_dict_pre_hook(_convert_layout, with_module=True)  # type: ignore[no-untyped-call]

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(math.prod(self.kernel_size) * self.in_channels)
        for parameter in self.parameters(recurse=False):
            torch.nn.init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        channels = f"{self.in_channels}, {self.out_channels}"
        return f"{channels}, {self._window_repr()}, bias={self.bias is not None}"

    def forward(
        self, input: SparseConvTensor, add_input: SparseConvTensor | None = None
    ) -> SparseConvTensor:
        return self._convolve(input, add_input, {"bias": self.bias})

    def _takes_epilogue(self) -> bool:
        return not self.conv1x1 and type(self).forward is SparseConvolution.forward

    def _with_epilogue(self, input: SparseConvTensor, norm: Any, relu: bool) -> SparseConvTensor:
        epilogue = {"bias": self.bias} if norm is None else folded(norm, self.bias)
        return self._convolve(input, None, epilogue | {"negative_slope": 0.0 if relu else None})

    def _convolve(
        self, input: SparseConvTensor, add_input: SparseConvTensor | None, epilogue: dict[str, Any]
    ) -> SparseConvTensor:
        self._check_axes(input)
        features, added = input.features, None if add_input is None else add_input.features
        if features.shape[1] != self.in_channels:
            raise AssertionError(
                f"{type(self).__name__}: input must have {self.in_channels} channels, "
                f"got {features.shape[1]}"
            )
        # The inverse of a strided layer with one cell still has to return to the finer sites.
        if self.conv1x1 and not (self.inverse and input.find_indice_pair(self.indice_key)):
            matrix = self.weight.reshape(self.in_channels, self.out_channels)
            product = torch.nn.functional.linear(features, matrix.T, self.bias)
            return input.replace_feature(
                product if added is None else product + added.to(product.dtype)
            )
        if self.subm:
            kernel_map, out = self._submanifold(input)
        elif self.inverse:
            kernel_map, out = self._inverse(input)
        else:
            kernel_map, out = self._generated(input, transposed=self.transposed)
        return out.replace_feature(
            nf.voxel_conv(
                features,
                self.weight.flatten(1, -2).permute(1, 2, 0),
                kernel_map,
                residual=added,
                allow_tf32=constants.SPCONV_ALLOW_TF32,
                **epilogue,
            )
        )


def _convert_layout(layer: SparseConvolution, state: dict[str, Any], prefix: str, *_: Any) -> None:
    if (weight := state.get(f"{prefix}weight")) is not None:
        out_axis = -1 if layer._saved_layout == "RSCK" else -2
        as_is = layer.conv1x1 and not layer.inverse and weight.numel() == layer.weight.numel()
        state[f"{prefix}weight"] = (
            weight.reshape(layer.weight.shape) if as_is else weight.movedim(out_axis, 0)
        )


class _SubMConv(SparseConvolution):
    _AXES: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Any = None,
        algo: Any = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        sizes = self._AXES, in_channels, out_channels, kernel_size, stride, padding, dilation
        super().__init__(
            *sizes,
            groups,
            bias,
            subm=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            name=name,
        )


class _SparseConv(SparseConvolution):
    _AXES: int
    _TRANSPOSED = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: Any = None,
        algo: Any = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        sizes = self._AXES, in_channels, out_channels, kernel_size, stride, padding, dilation
        super().__init__(
            *sizes,
            groups,
            bias,
            transposed=self._TRANSPOSED,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            record_voxel_count=record_voxel_count,
            name=name,
        )


class _SparseConvTranspose(_SparseConv):
    _TRANSPOSED = True


class _SparseInverseConv(SparseConvolution):
    _AXES: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        indice_key: Any,
        bias: bool = True,
        algo: Any = None,
        fp32_accum: bool | None = None,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
    ) -> None:
        sizes = self._AXES, in_channels, out_channels, kernel_size
        super().__init__(
            *sizes,
            bias=bias,
            inverse=True,
            indice_key=indice_key,
            algo=algo,
            fp32_accum=fp32_accum,
            name=name,
        )


class SubMConv1d(_SubMConv):
    _AXES = 1


class SubMConv2d(_SubMConv):
    _AXES = 2


class SubMConv3d(_SubMConv):
    _AXES = 3


class SubMConv4d(_SubMConv):
    _AXES = 4


class SparseConv1d(_SparseConv):
    _AXES = 1


class SparseConv2d(_SparseConv):
    _AXES = 2


class SparseConv3d(_SparseConv):
    _AXES = 3


class SparseConv4d(_SparseConv):
    _AXES = 4


class SparseConvTranspose1d(_SparseConvTranspose):
    _AXES = 1


class SparseConvTranspose2d(_SparseConvTranspose):
    _AXES = 2


class SparseConvTranspose3d(_SparseConvTranspose):
    _AXES = 3


class SparseConvTranspose4d(_SparseConvTranspose):
    _AXES = 4


class SparseInverseConv1d(_SparseInverseConv):
    _AXES = 1


class SparseInverseConv2d(_SparseInverseConv):
    _AXES = 2


class SparseInverseConv3d(_SparseInverseConv):
    _AXES = 3


class SparseInverseConv4d(_SparseInverseConv):
    _AXES = 4
