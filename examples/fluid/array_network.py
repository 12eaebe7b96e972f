"""The fluid network with its search and convolutions on any device, and the rest in NumPy."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from physics import EXTENT, advance
from scenes import Scene, Vectors

import nearfield as nf


class ArrayNetwork:
    def __init__(self, weights: Mapping[str, Any], device: str) -> None:
        self._weights, self._device = weights, device
        self._kernels = {key: self._put(weights[key]) for key in weights if key.endswith(".kernel")}

    def rollout(self, scene: Scene) -> Iterator[tuple[Vectors, Vectors]]:
        """Positions and velocities after each step, without end."""
        walls, state = self._put(scene.walls), (scene.positions, scene.velocities)
        while True:
            state = advance(
                *state,
                self._weights["gravity"],
                lambda points, falling: self._correction(points, falling, walls, scene.normals),
            )
            yield state

    def _correction(
        self, positions: Vectors, falling: Vectors, walls: Any, normals: Vectors
    ) -> Any:
        points = self._put(positions)
        options: dict[str, Any] = {"exclude_coincident": True, "return_distances": False}
        fluid = points, points, nf.radius_search(points, radius=EXTENT / 2, **options)
        obstacles = walls, points, nf.radius_search(walls, points, radius=EXTENT / 2, **options)
        features = np.pad(falling, ((0, 0), (1, 0)), constant_values=1)
        parts = [
            self._conv("conv0_obstacle", normals, obstacles),
            self._conv("conv0_fluid", features, fluid),
            self._dense("dense0_fluid", features),
        ]

        def layer(number: int, hidden: Vectors) -> Any:
            active = np.maximum(hidden, 0)
            return self._conv(f"conv{number}", active, fluid) + self._dense(
                f"dense{number}", active
            )

        hidden = layer(1, np.concatenate(parts, axis=1))
        return layer(3, layer(2, hidden) + hidden)

    def _conv(self, name: str, features: Vectors, pairs: tuple[Any, Any, nf.Neighbors]) -> Any:
        kernel = self._kernels[f"{name}.kernel"]
        out = nf.continuous_conv(self._put(features), kernel, *pairs, extent=EXTENT, window="poly6")
        return out.numpy() + self._weights[f"{name}.bias"]

    def _dense(self, name: str, features: Vectors) -> Any:
        return features @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _put(self, array: Vectors) -> nf.Tensor:
        return nf.asarray(array, device=self._device)
