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


def iou(a, b):
    a, b = _solid(a), _solid(b)
    height = max(min(a[2] + a[5], b[2] + b[5]) - max(a[2], b[2]), 0)
    shared = _shared_area(_corners(a), _corners(b)) * height
    return shared / (np.prod(a[3:6]) + np.prod(b[3:6]) - shared)


def nms(overlaps, scores, threshold):
    kept = []
    for index in np.argsort(-scores, kind="stable"):
        if not (overlaps[kept, index] > threshold).any():
            kept.append(index)
    return np.int64(kept)


def points_in_boxes(points, boxes, nsample):
    indices, counts = np.full((len(boxes), nsample), -1), np.zeros(len(boxes), np.int64)
    for row, (x, y, z, length, width, height, angle) in enumerate(boxes.astype(float)):
        offsets = points - np.array([x, y, z])
        flat = (offsets[:, 0] + 1j * offsets[:, 1]) * cmath.rect(1, -angle)
        above = (abs(flat.real) <= length / 2) & (abs(flat.imag) <= width / 2)
        inside = np.flatnonzero(above & (offsets[:, 2] >= 0) & (offsets[:, 2] <= height))[:nsample]
        if len(inside):
            indices[row], counts[row] = np.resize(inside, nsample), len(inside)
    return indices, counts
