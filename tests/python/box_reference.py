"""Rotated boxes in float64, by clipping one polygon against the edges of the other."""

import cmath

import numpy as np


def _solid(box):
    box = [float(number) for number in box]
    return box if len(box) == 7 else [*box[:2], 0, *box[2:4], 1, box[4]]


def _corners(box):
    x, y, _, length, width, _, angle = box
    signs = (1, 1), (-1, 1), (-1, -1), (1, -1)
    return [
        complex(x, y) + complex(a * length, b * width) * cmath.rect(0.5, angle) for a, b in signs
    ]


def _edges(polygon):
    return zip(polygon, polygon[1:] + polygon[:1], strict=True)


def _cross(a, b):
    return (a.conjugate() * b).imag


def _shared_area(polygon, window):
    for start, end in _edges(window):
        clipped = []
        for a, b in _edges(polygon):
            side_a, side_b = _cross(end - start, a - start), _cross(end - start, b - start)
            if side_a >= 0:
                clipped.append(a)
            if side_a * side_b < 0:
                clipped.append(a + (b - a) * side_a / (side_a - side_b))
        polygon = clipped
    return sum(_cross(a, b) for a, b in _edges(polygon)) / 2


def intersection(a, b):
    a, b = _solid(a), _solid(b)
    height = max(min(a[2] + a[5], b[2] + b[5]) - max(a[2], b[2]), 0)
    return _shared_area(_corners(a), _corners(b)) * height


def iou(a, b):
    a, b, shared = _solid(a), _solid(b), intersection(a, b)
    return shared / (np.prod(a[3:6]) + np.prod(b[3:6]) - shared)


def nms(overlaps, scores, threshold):
    kept = []
    for index in np.argsort(-scores, kind="stable"):
        if not (overlaps[kept, index] > threshold).any():
            kept.append(index)
    return np.int64(kept)


def contents(points, box, margin=0):
    """The points in a box, and their places as shares of its sizes."""
    x, y, z, length, width, height, angle = box.astype(float)
    offsets = points - np.array([x, y, z])
    flat = (offsets[:, 0] + 1j * offsets[:, 1]) * cmath.rect(1, -angle)
    above = (abs(flat.real) <= length / 2 + margin) & (abs(flat.imag) <= width / 2 + margin)
    inside = np.flatnonzero(above & (offsets[:, 2] >= 0) & (offsets[:, 2] <= height))
    shares = np.c_[flat.real / length + 0.5, flat.imag / width + 0.5, offsets[:, 2] / height]
    return inside, shares[inside]


def points_in_boxes(points, boxes, nsample):
    indices, counts = np.full((len(boxes), nsample), -1), np.zeros(len(boxes), np.int64)
    for row, box in enumerate(boxes):
        if len(inside := contents(points, box)[0][:nsample]):
            indices[row], counts[row] = np.resize(inside, nsample), len(inside)
    return indices, counts


def box_cells(points, boxes, grid, margin=0):
    """Rows of point and cell."""
    pairs = []
    for row, box in enumerate(boxes):
        inside, shares = contents(points, box, margin)
        cells = np.ravel_multi_index((shares * grid).astype(int).T, grid, mode="clip")
        pairs.append(np.c_[inside, row * np.prod(grid) + cells])
    return np.concatenate(pairs)
