"""Top-down pose inputs and heatmap decoding in NumPy, equal to MMPose's but without importing it.

Shapes: N crops, K joints, heatmaps of H by W cells.
"""

from collections.abc import Sequence

import cv2
import numpy as np

_STENCIL = np.arange(-1, 2)


def compute_input_boxes(
    centers: np.ndarray, scales: np.ndarray, input_size: Sequence[int]
) -> np.ndarray:
    """Return the (N,4) xyxy regions of the crops that the network inputs cover.

    Args:
        centers: (N,2) MMPose's `input_center`.
        scales: (N,2) MMPose's `input_scale`, on whose corners UDP puts the corner pixels' centers.
        input_size: Width and height of the network input.
    """
    extents = scales * input_size / np.subtract(input_size, 1)
    return np.hstack([centers - extents / 2, centers + extents / 2]) + 0.5


def warp_crops(
    crops: Sequence[np.ndarray], input_size: Sequence[int], padding: float, use_udp: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Center each crop on a black network input, as `GetBBoxCenterScale` and `TopdownAffine` do.

    Args:
        crops: N RGB uint8 images.
        input_size: Width and height of the network input.
        padding: Factor by which the input covers more than the crop.
        use_udp: Use the unbiased transform of Huang et al. 2020.

    Returns:
        The inputs (N,height,width,3), and MMPose's `input_center` and `input_scale`, each (N,2).
    """
    sizes = np.array([crop.shape[1::-1] for crop in crops])
    centers = sizes / 2
    scales = padding * (sizes / input_size).max(axis=1, keepdims=True) * input_size
    inputs = np.empty((len(crops), *input_size[::-1], 3), np.uint8)
    for crop, center, scale, target in zip(crops, centers, scales, inputs, strict=True):
        factors = np.subtract(input_size, use_udp) / scale
        matrix = np.column_stack([np.diag(factors), factors * (scale / 2 - center)])
        cv2.warpAffine(crop, matrix, tuple(input_size), target)
    return inputs, centers, scales


def _find_peaks(heatmaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (M,2) x and y, and the (M,) value, of the maximum of each map (M,H,W)."""
    flat = heatmaps.reshape(len(heatmaps), -1)
    rows, columns = np.divmod(flat.argmax(axis=1), heatmaps.shape[2])
    return np.column_stack([columns, rows]), flat.max(axis=1)


def _gather_neighborhoods(maps: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Return the (3,3,M) values around each peak, with the maps' edges repeated."""
    rows = (peaks[:, 1] + _STENCIL[:, None, None]).clip(0, maps.shape[1] - 1)
    columns = (peaks[:, 0] + _STENCIL[:, None]).clip(0, maps.shape[2] - 1)
    return maps[np.arange(len(maps)), rows, columns]


def decode_udp(heatmaps: np.ndarray, blur_kernel_size: int = 11) -> np.ndarray:
    """Decode as `UDPHeatmap` does: one Newton step on the logarithm of the blurred map (DARK).

    Args:
        heatmaps: (N,K,H,W) float32.
        blur_kernel_size: Side of the Gaussian kernel.

    Returns:
        (N,K,3) x and y as fractions of `input_scale`, and the score.
    """
    maps = heatmaps.reshape(-1, *heatmaps.shape[2:])
    peaks, scores = _find_peaks(maps)
    kernel = (blur_kernel_size, blur_kernel_size)
    blurred = np.array(
        [cv2.GaussianBlur(plane, kernel, 0, borderType=cv2.BORDER_CONSTANT) for plane in maps]
    )
    gains = scores / blurred.max(axis=(1, 2)).clip(1e-30)
    values = np.log((_gather_neighborhoods(blurred, peaks) * gains).clip(1e-3, 50)).astype(float)
    (top_left, top, _), (left, center, right), (_, bottom, bottom_right) = values
    dx, dy = (right - left) / 2, (bottom - top) / 2
    dxy = (bottom_right - right - bottom + 2 * center - left - top + top_left) / 2
    hessians = np.array([[right - 2 * center + left, dxy], [dxy, bottom - 2 * center + top]]).T
    hessians += np.finfo(np.float32).eps * np.eye(2)
    steps = np.linalg.solve(hessians, np.column_stack([dx, dy])[..., None])[..., 0]
    positions = (peaks - steps) / np.subtract(maps.shape[:0:-1], 1)
    return np.column_stack([positions, scores]).reshape(*heatmaps.shape[:2], 3)


def decode_msra(heatmaps: np.ndarray) -> np.ndarray:
    """Decode as `MSRAHeatmap` does: a quarter of a cell from the peak toward its higher neighbor.

    Args:
        heatmaps: (N,K,H,W).

    Returns:
        (N,K,3) x and y as fractions of `input_scale`, and the score.
    """
    maps = heatmaps.reshape(-1, *heatmaps.shape[2:])
    peaks, scores = _find_peaks(maps)
    size = np.array(maps.shape[:0:-1])
    (_, top, _), (left, _, right), (_, bottom, _) = _gather_neighborhoods(maps, peaks)
    is_inside = (peaks > 1) & (peaks < size - 1) & (peaks > 0)[:, ::-1]
    positions = peaks + is_inside * np.sign(np.column_stack([right - left, bottom - top])) / 4
    return np.column_stack([positions / size, scores]).reshape(*heatmaps.shape[:2], 3)
