"""Features on voxels, with the kernel maps that layers have made of those."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import torch

import nearfield as nf
from nearfield._frameworks.torch import FRAMEWORK
from nearfield._kernel_map import home_stream_of
from nearfield._runtime.tracing import tracer_of
from nearfield.torch._dense import to_dense
from nearfield.torch._maps import is_forward_only
from nearfield.torch._pytrees import register_pytree

_NAME = "SparseVoxels"
_TRACED = -1
_NO_PATH: tuple[Any, ...] = ()


class Kernel(NamedTuple):
    """The options of a strided or transposed map."""

    kernel_size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    capacity: int | None


def _scope_of(coordinates: torch.Tensor) -> int:
    """The trace or the CUDA graph that a call is now a part of, or zero."""
    if not isinstance(coordinates, torch.Tensor) or tracer_of(coordinates) is not None:
        return _TRACED  # A pytree may be rebuilt with leaves of any type.
    return FRAMEWORK.place(coordinates).context.capture_id() if coordinates.is_cuda else 0


class _Sites:
    """Coordinates that nothing else holds, and their maps."""

    def __init__(
        self, coordinates: Any, shape: Sequence[int] | None, batch_size: int | None, check: bool
    ) -> None:
        self.coordinates, self.shape, self.batch_size = coordinates, shape, batch_size
        self.check = check
        self.scope, self.home = _scope_of(coordinates), home_stream_of(coordinates)
        self.maps: dict[Any, Any] = {}
        # The caller's coordinates and the kernels that led here. These say which voxels they are.
        self.root, self.path = coordinates, _NO_PATH

    def here(self) -> "_Sites":
        """These, or a copy without maps if new ones would outlive their trace or their graph."""
        scope = _scope_of(self.coordinates)
        if scope != _TRACED and self.home is not None:
            self.home.lend(self.coordinates)
        if scope == self.scope:
            return self
        other = _Sites(self.coordinates, self.shape, self.batch_size, self.check)
        other.root, other.path = self.root, self.path
        return other if scope else self.maps.setdefault("untraced", other)

    def _grid(self) -> dict[str, Any]:
        return {"shape": self.shape, "batch_size": self.batch_size, "check": self.check}

    def submanifold(self, kernel_size: tuple[int, ...], dilation: tuple[int, ...]) -> nf.KernelMap:
        key, forward_only = (kernel_size, dilation), is_forward_only()
        if key not in self.maps or (self.maps[key].forward_only and not forward_only):
            self.maps[key] = nf.submanifold_map(
                self.coordinates,
                kernel_size=kernel_size,
                dilation=dilation,
                forward_only=forward_only,
                **self._grid(),
            )
        return self.maps[key]  # type: ignore[no-any-return]

    def generated(self, transposed: bool, kernel: Kernel) -> "tuple[nf.KernelMap, _Sites]":
        key = (transposed, *kernel)
        if key not in self.maps:
            make = nf.transposed_map if transposed else nf.strided_map
            options: dict[str, Any] = dict(zip(Kernel._fields, kernel, strict=True))
            made = make(self.coordinates, **options, **self._grid())
            after = _Sites(made.coordinates, made.shape, self.batch_size, False)
            after.root, after.path = self.root, (*self.path, key)
            self.maps[key] = made, after
        return self.maps[key]  # type: ignore[no-any-return]


class Step(NamedTuple):
    """How a layer has led to new voxels. Sites do not refer back, so that they form no cycle."""

    before: _Sites
    kernel_size: tuple[int, ...]
    kernel_map: nf.KernelMap


class History(NamedTuple):
    steps: tuple[Step, ...] = ()  # that no inverse layer has undone
    #: Those of all maps on the way, each once, with the path to its outputs.
    overflows: tuple[tuple[Any, torch.Tensor], ...] = ()

    def with_overflows(self, others: Sequence[tuple[Any, Any]]) -> "History":
        known = [path for path, _ in self.overflows]
        new = [(path, count) for path, count in others if count is not None and path not in known]
        return History(self.steps, (*self.overflows, *new))


class SparseVoxels:
    """Features on voxels: what the voxel layers take and give.

    It owns a copy of the coordinates, and keeps the kernel maps that layers make of them. So layers
    on the same voxels share a map without a key, and no map can meet other voxels. Any streams may
    use it.

    Args:
        features: [N, C].
        coordinates: [N, 1 + D] int32: a batch index and a position, as for `nf.submanifold_map`.
        shape: The grid, to which strided and transposed layers crop their results.
        batch_size: The number of batch items.
        check: Check the coordinates against those two, for a wait on a GPU with each map.
    """

    def __init__(
        self,
        features: torch.Tensor,
        coordinates: torch.Tensor,
        *,
        shape: Sequence[int] | None = None,
        batch_size: int | None = None,
        check: bool = True,
    ) -> None:
        if not isinstance(coordinates, torch.Tensor) or coordinates.dtype != torch.int32:
            found = getattr(coordinates, "dtype", type(coordinates).__name__)
            raise TypeError(f"{_NAME}: coordinates must be an int32 tensor, got {found}")
        if coordinates.ndim != 2:
            raise ValueError(
                f"{_NAME}: coordinates must have shape (N, 1 + D), got {tuple(coordinates.shape)}"
            )
        own = coordinates.clone(memory_format=torch.contiguous_format)
        self._sites = _Sites(own, None if shape is None else tuple(shape), batch_size, check)
        self._features = self._checked(features)
        self._history = History()

    @classmethod
    def _on(cls, features: torch.Tensor, sites: _Sites, history: History) -> Self:
        self = object.__new__(cls)
        self._features, self._sites, self._history = features, sites, history
        return self

    def _checked(self, features: torch.Tensor) -> torch.Tensor:
        rows = self._sites.coordinates.shape[0]
        if not isinstance(features, torch.Tensor):
            raise TypeError(f"{_NAME}: features must be a tensor, got {type(features).__name__}")
        if features.ndim != 2 or features.shape[0] != rows:
            raise ValueError(
                f"{_NAME}: features must have shape ({rows}, C) to match coordinates, "
                f"got {tuple(features.shape)}"
            )
        return features

    @property
    def features(self) -> torch.Tensor:
        return self._features

    @property
    def coordinates(self) -> torch.Tensor:
        """A copy of the coordinates."""
        return self._sites.here().coordinates.clone()  # type: ignore[no-any-return]

    @property
    def shape(self) -> Sequence[int] | None:
        return self._sites.shape

    @property
    def batch_size(self) -> int | None:
        return self._sites.batch_size

    @property
    def overflow(self) -> torch.Tensor:
        """0-d int64: the sites that layers with a `capacity` have dropped on the way to these."""
        count = self._overflow
        return self._features.new_zeros((), dtype=torch.int64) if count is None else count.clone()

    def with_features(self, features: torch.Tensor) -> Self:
        """The same voxels and maps with other features, of any width."""
        return self._on(self._checked(features), self._sites, self._history)

    def apply(self, function: Callable[[torch.Tensor], torch.Tensor]) -> Self:
        """`with_features(function(features))`, for a norm, an activation or a linear layer."""
        return self.with_features(function(self._features))

    def join(self, other: "SparseVoxels") -> Self:
        """These channels, and then those of `other`, which is on the same voxels."""
        history = merged(self._history, self._sites, other, f"{_NAME}.join: other")
        return self._on(torch.cat([self._features, other._features], 1), self._sites, history)

    def __add__(self, other: "SparseVoxels") -> Self:
        history = merged(self._history, self._sites, other, f"{_NAME}: a term")
        return self._on(self._features + other._features, self._sites, history)

    def dense(self) -> torch.Tensor:
        """[B, C, *shape], with zeros at empty sites, and the lowest of several rows on one site."""
        sites = self._sites.here()
        if sites.shape is None or sites.batch_size is None:
            raise ValueError(f"{_NAME}: dense needs a shape and a batch_size")
        grid = to_dense(
            self._features, sites.coordinates, sites.shape, sites.batch_size, check=sites.check
        )
        return grid.movedim(-1, 1)

    def __repr__(self) -> str:
        rows, channels = self._features.shape
        return f"{_NAME}(voxels={rows}, channels={channels}, shape={self.shape})"

    # Pickles and exported programs store these, and neither the maps nor the way back.
    _FIELDS = ("_features", "_overflow", "_coordinates", "shape", "batch_size", "_check")

    @property
    def _overflow(self) -> torch.Tensor | None:
        counts = [count for _, count in self._history.overflows]
        return sum(counts[1:], counts[0]) if counts else None

    @property
    def _coordinates(self) -> torch.Tensor:
        return self._sites.coordinates  # type: ignore[no-any-return]

    @property
    def _check(self) -> bool:
        return self._sites.check

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> Self:
        features, overflow, *of_sites = (fields[name] for name in cls._FIELDS)
        return cls._on(
            features, _Sites(*of_sites), History().with_overflows([(_NO_PATH, overflow)])
        )

    def __copy__(self) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        self._sites.here()
        return {name: getattr(self, name) for name in self._FIELDS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self._of(state)))


def merged(history: History, sites: _Sites, other: SparseVoxels, label: str) -> History:
    """That of a result on these sites, to which `other` contributes."""
    if not isinstance(other, SparseVoxels):
        raise TypeError(f"{label} must be SparseVoxels, got {type(other).__name__}")
    if other._sites.root is not sites.root or other._sites.path != sites.path:
        raise ValueError(
            f"{label} must be on the same voxels, which layers with the same kernel or "
            "with_features give, got others"
        )
    return history.with_overflows(other._history.overflows)


register_pytree(SparseVoxels, f"nearfield.torch.{_NAME}", SparseVoxels._FIELDS, SparseVoxels._of)
