"""Finds objects in depth: what stands on a surface, or is held toward the camera."""

import cv2
import numpy as np

from cl_perception.arrays import Floats, Mask, Pixels
from cl_perception.boxes import Box
from cl_perception.errors import InputError
from cl_perception.scene.camera import Camera
from cl_perception.scene.clusters import find_clusters
from cl_perception.scene.regions import Box3D, Frame, Region
from cl_perception.scene.surfaces import Surface, find_surfaces, noise_m

GRID_CELLS = 320 * 240
FARTHEST_M = 3.0
SMALLEST_M, LARGEST_M = 0.03, 0.6
HELD_WITHIN_M = 1.0
HELD_DEPTH_M = 0.15  # behind its nearest point, a held object becomes the arm
_FEWEST_CELLS = 24
_RESTING_M = 0.06
_CLEARANCE = 1.8  # times the noise
_FLOOR_BELOW_M = 0.3
_LEVEL_CAMERA = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]], np.float32)
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def check_aligned(depth_m: Floats, image: Pixels) -> None:
    (rows, columns), (height, width) = depth_m.shape, image.shape[:2]
    if abs(columns / rows / (width / height) - 1) > 0.02:
        raise InputError(f"The depth ({columns}x{rows}) is not aligned to the colour image ({width}x{height}).")


def find_in_depth(frame: Frame) -> list[Region]:
    assert frame.depth_m is not None
    height, width = frame.image.shape[:2]
    cell_px = max(1.0, (height * width / GRID_CELLS) ** 0.5)
    camera = frame.camera or Camera.typical(frame.image)
    points = camera.points(_on_grid(frame.depth_m, (round(width / cell_px), round(height / cell_px))), cell_px)
    surfaces = find_surfaces(points, cell_px / camera.fx)
    supports = [_Support(surface, points) for surface in _supporting(surfaces)]
    loose = (points[..., 2] > 0) & (points[..., 2] < FARTHEST_M)
    for surface in surfaces:
        loose &= ~surface.cells
    clear = loose.copy()
    for support in supports:
        clear &= np.abs(support.surface.heights_m(points)) > _CLEARANCE * support.surface.roughness * noise_m(points[..., 2])

    regions = []
    axes = supports[0].surface.axes if supports else _LEVEL_CAMERA
    for window, cells in find_clusters(points, loose, clear, cell_px / camera.fx, axes[:2].T):
        cloud = points[window.slices][cells]
        if len(cloud) < _FEWEST_CELLS:
            continue
        support = next((support for support in supports if support.carries(cloud)), None)
        if support is None:
            nearest_m = np.quantile(cloud[:, 2], 0.02)
            cells = cells & (points[window.slices][..., 2] < nearest_m + HELD_DEPTH_M)
            cloud = points[window.slices][cells]
            if nearest_m > HELD_WITHIN_M or not _stands_out(window, cells, points[..., 2]):
                continue
        box_3d = _upright_box(cloud, support.surface.axes if support else axes, support and -support.surface.offset_m)
        if SMALLEST_M <= box_3d.size.max() <= LARGEST_M:
            box, mask = _in_pixels(window, cells, cell_px, Box.of(frame.image))
            regions.append(Region(box, "depth", mask, box_3d if frame.camera else None, held=support is None))
    return regions


class _Support:
    def __init__(self, surface: Surface, points: Floats) -> None:
        self.surface = surface
        self._flatten = surface.axes[:2].T
        sparse = surface.cells[::2, ::2]
        self._outline = cv2.convexHull(points[::2, ::2][sparse] @ self._flatten)

    def carries(self, cloud: Floats) -> bool:
        heights = self.surface.heights_m(cloud)
        low = np.quantile(heights, 0.02)
        noise = self.surface.roughness * noise_m(cloud[0, 2])
        inside_m = cv2.pointPolygonTest(self._outline, (cloud.mean(0) @ self._flatten).tolist(), True)
        # An object hides the table behind it, and another object may hide its foot.
        return bool(-2 * noise < low < (3 * _RESTING_M if inside_m > 0 else _RESTING_M) and inside_m > -0.08)


def _on_grid(depth_m: Floats, size: tuple[int, int]) -> Floats:
    """Resampled without mixing near and far, smoothed, and with its pinholes closed."""
    return cv2.medianBlur(cv2.resize(depth_m, size, interpolation=cv2.INTER_NEAREST_EXACT), 3)


def _supporting(surfaces: list[Surface]) -> list[Surface]:
    """The level surfaces, highest first. Below a table that fills more of the view, the floor is none."""
    # The top of the image is up, unless the camera looks straight down on a single surface.
    level = [surface for surface in surfaces if surface.normal[1] < -0.45] or surfaces[:1]
    if not level:
        return []
    up = min(level, key=lambda surface: surface.normal[1] if len(level) > 1 else 0).normal
    level = sorted((surface for surface in level if surface.normal @ up > 0.95), key=lambda surface: surface.offset_m)
    *higher, lowest = level
    is_floor = any(lowest.offset_m - table.offset_m > _FLOOR_BELOW_M and table.cells.sum() > lowest.cells.sum() / 2 for table in higher)
    return higher if is_floor and len(higher) == 1 else level


def _stands_out(window: Box, cells: Mask, depth_m: Floats) -> bool:
    """Whether nearly all that surrounds these cells lies well behind them, as it does for something held up."""
    whole = np.zeros(depth_m.shape, np.uint8)
    whole[window.slices] = cells
    around = depth_m[(cv2.dilate(whole, _NEIGHBOURS, iterations=5) > cv2.dilate(whole, _NEIGHBOURS, iterations=2))]
    behind = (around == 0) | (around > np.median(depth_m[window.slices][cells]) + 0.04)
    middle = Box.of(depth_m).grown(0.7)
    return bool(behind.size and behind.mean() > 0.7 and window.within(middle).area > window.area / 2 and cells.sum() > 0.004 * whole.size)


def _upright_box(cloud: Floats, axes: Floats, resting_at_m: float | None) -> Box3D:
    local = cloud @ axes.T
    (x, y), (length, breadth), degrees = cv2.minAreaRect(np.ascontiguousarray(local[:, :2]))
    if length < breadth:
        length, breadth, degrees = breadth, length, degrees + 90
    bottom, top = np.quantile(local[:, 2], [0.005, 0.995])
    bottom = bottom if resting_at_m is None else resting_at_m
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    rotation = axes.T @ [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]
    return Box3D(axes.T @ [x, y, (bottom + top) / 2], rotation, np.array([length, breadth, top - bottom]))


def _in_pixels(window: Box, cells: Mask, cell_px: float, image: Box) -> tuple[Box, Mask]:
    """With its holes filled, and one cell wider, since edges are where depth fails."""
    padded = np.ascontiguousarray(cv2.morphologyEx(np.pad(cells, 4).view(np.uint8), cv2.MORPH_CLOSE, _DISC)[3:-3, 3:-3])
    outlines, _ = cv2.findContours(padded, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    filled = cv2.dilate(cv2.drawContours(padded, outlines, -1, [255], cv2.FILLED), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    place = Box(*(round(cell_px * n) for n in (window.x - 1, window.y - 1, window.width + 2, window.height + 2)))
    mask = cv2.resize(filled, (place.width, place.height)) > 127
    box = Box.around(mask).moved(place.x, place.y).within(image)
    return box, mask[box.moved(-place.x, -place.y).slices]
