"""The fluid network as a PyTorch module, whose parameters have the published names."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import torch
from physics import EXTENT, advance
from scenes import Scene, Vectors
from torch import Tensor

from nearfield.torch import ContinuousConv, Neighborhood


class FluidNetwork(torch.nn.Module):
    """The published one has a width of 32."""

    gravity: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()

        def conv(in_channels: int, out_channels: int) -> ContinuousConv:
            return ContinuousConv(in_channels, out_channels, 4, window="poly6")

        self.register_buffer("gravity", torch.tensor([0, -9.81, 0]))
        self.conv0_obstacle = conv(3, width)
        self.conv0_fluid, self.dense0_fluid = conv(4, width), torch.nn.Linear(4, width)
        self.conv1, self.dense1 = conv(3 * width, 2 * width), torch.nn.Linear(3 * width, 2 * width)
        self.conv2, self.dense2 = conv(2 * width, 2 * width), torch.nn.Linear(2 * width, 2 * width)
        self.conv3, self.dense3 = conv(2 * width, 3), torch.nn.Linear(2 * width, 3)

    @classmethod
    def from_weights(cls, weights: Mapping[str, Any]) -> Self:
        network = cls(len(weights["conv0_fluid.bias"]))
        # The published file also holds each convolution's offset, which is zero.
        network.load_state_dict({key: torch.tensor(weights[key]) for key in network.state_dict()})
        return network

    def forward(
        self,
        positions: Tensor,
        velocities: Tensor,
        walls: Tensor,
        normals: Tensor,
        capacity: int | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Positions and velocities one time step later.

        With a `capacity` for the pairs of each search, the step can be captured in a CUDA graph.
        """
        search: dict[str, Any] = {"exclude_coincident": True, "capacity": capacity}

        def correction(points: Tensor, falling: Tensor) -> Any:
            fluid = Neighborhood(points, extent=EXTENT, **search)
            obstacles = Neighborhood(walls, points, extent=EXTENT, **search)
            features = torch.nn.functional.pad(falling, (1, 0), value=1.0)
            parts = [
                self.conv0_obstacle(normals, obstacles),
                self.conv0_fluid(features, fluid),
                self.dense0_fluid(features),
            ]

            def layer(conv: torch.nn.Module, dense: torch.nn.Module, hidden: Tensor) -> Any:
                active = hidden.relu()
                return conv(active, fluid) + dense(active)

            hidden = layer(self.conv1, self.dense1, torch.cat(parts, dim=1))
            hidden = layer(self.conv2, self.dense2, hidden) + hidden
            return layer(self.conv3, self.dense3, hidden)

        return advance(positions, velocities, self.gravity, correction)

    def rollout(self, scene: Scene) -> Iterator[tuple[Vectors, Vectors]]:
        """Positions and velocities after each step, without end."""
        positions, velocities, *walls = (torch.tensor(x, device=self.gravity.device) for x in scene)
        while True:
            with torch.no_grad():
                positions, velocities = self(positions, velocities, *walls)
            yield positions.cpu().numpy(), velocities.cpu().numpy()
