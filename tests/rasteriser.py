"""Triangles into pixels by the rules of WebGPU, in doubles, for triangles in front of the eye."""

import operator

import numpy as np

DEPTH_TESTS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "always": lambda new, old: np.ones_like(new, bool),
}
BLENDS = {
    "replace": lambda new, old: new,
    "add": lambda new, old: new + old,
    "source_over": lambda new, old: (
        np.dstack([new[..., :3] * new[..., 3:], new[..., 3]]) + old * (1 - new[..., 3:])
    ),
}


def rasterise(size, positions, colours, depth_test="less", blend="replace", cull="none"):
    """The picture, and the pixels that lie too near an edge or another surface to be sure of."""
    width, height = size
    picture, depths = np.zeros((height, width, 4)), np.ones((height, width))
    doubtful = np.zeros((height, width), bool)
    x, y = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    for clip, colour in zip(positions.reshape(-1, 3, 4), colours.reshape(-1, 3, 4), strict=True):
        ndc = clip[:, :3] / clip[:, 3:]
        corners = np.stack([(1 + ndc[:, 0]) * width / 2, (1 - ndc[:, 1]) * height / 2, np.ones(3)])
        if cull == ("front" if np.linalg.det(corners) < 0 else "back"):
            continue
        inverse = np.linalg.inv(corners)
        weights = np.dstack([x, y, np.ones_like(x)]) @ inverse.T
        distance = (weights / np.hypot(inverse[:, 0], inverse[:, 1])).min(axis=2)
        depth, perspective = weights @ ndc[:, 2], weights / clip[:, 3]
        shaded = perspective @ colour / perspective.sum(axis=2, keepdims=True)
        doubtful |= (abs(distance) < 0.1) | (distance > 0) & (abs(depth - depths) < 2e-3)
        kept = (distance > 0) & DEPTH_TESTS[depth_test](depth, depths)
        picture[kept], depths[kept] = BLENDS[blend](shaded, picture)[kept], depth[kept]
    return picture, doubtful
