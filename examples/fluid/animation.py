"""Draws a rollout from the side, coloured by speed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.figure import Figure
from physics import TIME_STEP
from scenes import Vectors


def write_gif(path: Path, frames: Sequence[tuple[Vectors, Vectors]], walls: Vectors) -> None:
    width, height, _ = walls.max(axis=0)
    figure = Figure(figsize=(6, 6 * height / width + 0.3), layout="constrained")
    axes = figure.add_subplot(xlim=(0, width), ylim=(0, height), aspect=1, xticks=[], yticks=[])
    # About the speed of a fall from the top of the water.
    fastest = np.sqrt(2 * 9.81 * frames[0][0][:, 1].max())
    dots = axes.scatter([], [], c=[], s=(18 / width) ** 2, vmin=0, vmax=fastest, linewidths=0)
    writer = PillowWriter(fps=round(1 / TIME_STEP))
    with writer.saving(figure, str(path), dpi=80):
        for step, (positions, velocities) in enumerate(frames):
            far_first = np.argsort(positions[:, 2])
            dots.set_offsets(positions[far_first, :2])
            dots.set_array(np.linalg.norm(velocities[far_first], axis=1))
            axes.set_title(f"{step * TIME_STEP:.2f} s")
            writer.grab_frame()
