"""Generated pictures of places: cluttered backdrops, and surfaces with nothing on them.

They come from fixed seeds and belong to the feature recipes: changing one changes what lessons store.
"""

from functools import cache

import cv2
import numpy as np

from cl_perception.arrays import Floats, Pixels

BACKDROP_COUNT = 48
SURFACE_COUNT = 30


@cache
def backdrops(size: int) -> tuple[Pixels, ...]:
    """Clutter to put behind an object, twice `size` across so that each view cuts its own part."""
    rng = np.random.default_rng(1)
    return tuple(_clutter(rng, 2 * size) for _ in range(BACKDROP_COUNT))


def empty_surfaces(size: int) -> list[Pixels]:
    """Bare walls, tables and floors: what a camera sees when it is shown no object."""
    rng = np.random.default_rng(2)
    textures = (_paint, _grain, _planks, _speckle, _tiles)
    return [_surface(rng, textures[i % len(textures)](rng, size)) for i in range(SURFACE_COUNT)]


def _noise(rng: np.random.Generator, rows: int, columns: int, size: int) -> Floats:
    coarse = rng.standard_normal((rows, columns), dtype=np.float32)
    return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)


def _muted_colour(rng: np.random.Generator) -> Floats:
    return (rng.uniform(20, 235) + rng.normal(0, 1, 3) * rng.choice([6, 25, 60])).clip(0, 255)


def _clutter(rng: np.random.Generator, size: int) -> Pixels:
    """Overlapping shapes of all scales, which share the edge statistics of photographs."""
    palette = [_muted_colour(rng) for _ in range(rng.integers(3, 10))]
    canvas = np.full((size, size, 3), palette[0], np.uint8)
    room_angle = rng.uniform(0, 180)
    for radius in np.sort(size * 0.012 / rng.uniform(0.02, 1, rng.integers(10, 400)))[::-1]:
        colour = (palette[rng.integers(len(palette))] * rng.uniform(0.7, 1.2)).clip(0, 255).tolist()
        centre, extent = rng.uniform(0, size, 2), 2 * radius * rng.uniform(0.2, 2, 2)
        shape = (tuple(centre), tuple(extent), room_angle + rng.normal(0, 12))
        if rng.random() < 0.4:
            cv2.ellipse(canvas, shape, colour, -1, cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(canvas, cv2.boxPoints(shape).astype(np.int32), colour, cv2.LINE_AA)
    shading = 1 + 0.15 * _noise(rng, 5, 5, size) + rng.uniform(0, 0.06) * _noise(rng, size // 4, size // 4, size)
    lit = (canvas * shading[..., None]).clip(0, 255).astype(np.uint8)
    return cv2.GaussianBlur(lit, (0, 0), rng.uniform(0.4, 1.6))


def _paint(rng: np.random.Generator, size: int) -> Floats:
    return 0.01 * _noise(rng, 8, 8, size)


def _grain(rng: np.random.Generator, size: int) -> Floats:
    return rng.uniform(0.02, 0.08) * (_noise(rng, size // 2, 4, size) + _noise(rng, size // 8, 3, size))


def _planks(rng: np.random.Generator, size: int) -> Floats:
    boards = np.arange(size) // (size // rng.integers(2, 7))
    return _grain(rng, size) + rng.normal(0, 0.08, boards[-1] + 1).astype(np.float32)[boards, None]


def _speckle(rng: np.random.Generator, size: int) -> Floats:
    cells = size // int(rng.integers(1, 5))
    return rng.uniform(0.03, 0.12) * _noise(rng, cells, cells, size)


def _tiles(rng: np.random.Generator, size: int) -> Floats:
    pitch = size // rng.integers(2, 8)
    joints = (np.arange(size) + rng.integers(pitch)) % pitch < 2
    return _paint(rng, size) - rng.uniform(0.1, 0.4) * (joints[:, None] | joints).astype(np.float32)


def _surface(rng: np.random.Generator, texture: Floats) -> Pixels:
    size = len(texture)
    turn = cv2.getRotationMatrix2D((size / 2, size / 2), rng.choice([0, 90]) + rng.normal(0, 15), 1)
    texture = cv2.warpAffine(texture, turn, (size, size), borderMode=cv2.BORDER_REFLECT)
    light = 1 + texture + 0.06 * _noise(rng, 2, 2, size)
    warmth = rng.uniform(-0.05, 0.3)
    colour = rng.uniform(50, 220) * np.array([1 + warmth / 2, 1, 1 - warmth])
    return (light[..., None] * colour + rng.normal(0, 1.5, (size, size, 3))).clip(0, 255).astype(np.uint8)
