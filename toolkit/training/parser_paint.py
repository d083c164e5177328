"""Colour augmentation for the parser: cloth, backgrounds and cameras that the renders lack."""

import cv2
import numpy as np

from toolkit.pipeline.preprocess.observation import Material

CLOTH = (Material.TOP, Material.TROUSERS, Material.SKIRT, Material.SHOES, Material.CARRIED)


def sample_noise_field(shape: tuple[int, ...], cell: float, rng: np.random.Generator, channels: int = 1) -> np.ndarray:
    """Smooth float32 noise of about unit deviation, with features `cell` pixels across."""
    coarse = rng.standard_normal((int(shape[0] / cell) + 2, int(shape[1] / cell) + 2, channels), np.float32)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)


def recolour_garments(rgb: np.ndarray, material: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Dye, crease and pattern the clothes in a uint8 image [H, W, 3], alike or apart; tint and relight the rest."""
    result = rgb.copy()
    groups = [CLOTH[:3]] if rng.random() < 0.4 else [(Material.TOP, Material.SKIRT), (Material.TROUSERS,)]
    for group in (*groups, *((single,) for single in (Material.SKIRT, *CLOTH[3:]) if rng.random() < 0.25)):
        region = cv2.LUT(material, np.isin(np.arange(256), group).view(np.uint8))
        if rng.random() < 0.45 or not region.any():
            continue
        cloth: np.ndarray = result.astype(np.float32)
        if rng.random() < 0.5:
            mean = np.array(cv2.mean(result, region)[:3])
            mixing = np.eye(3)[rng.permutation(3)] * rng.uniform(0.4, 1.3)
            cloth = cv2.transform(cloth, np.column_stack([mixing, _sample_colour(rng) - mixing @ mean]))
        if rng.random() < 0.2:
            print_mask = sample_noise_field(rgb.shape, rng.uniform(2.5, 14), rng) > rng.uniform(0, 1.2)
            cloth[print_mask] = 0.3 * cloth[print_mask] + 0.7 * _sample_colour(rng)
        if rng.random() < 0.7:
            cloth = (cloth + 12) * cv2.merge([_sample_creases(rgb.shape, rng)] * 3) - 12
        cv2.copyTo(cloth.clip(0, 255).astype(np.uint8), region, result)
    for label, tint in ((Material.SKIN, 0.04), (Material.HAIR, 0.12)):
        if rng.random() < 0.5:
            gain = np.exp(rng.normal(0.12, 0.2) + rng.normal(0, tint, 3))
            tinted = cv2.transform(result, np.column_stack([np.diag(gain), np.full(3, rng.uniform(0, 18))]))
            cv2.copyTo(tinted, (material == label).view(np.uint8), result)
    if rng.random() < 0.4:  # hard light: bright patches and deep shade that cross every label
        patches = np.tanh(sample_noise_field(rgb.shape, rng.uniform(20, 70), rng) * rng.uniform(0.5, 3))
        light = np.exp(patches * rng.uniform(0.1, 0.45)) * (material > 0) + (material == 0)
        result = cv2.multiply(result, cv2.merge([light] * 3), dtype=cv2.CV_8U)
    return result


def sample_clutter(rgb: np.ndarray, matte: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A new background for a photo: a backdrop or a heap of shapes, some in the person's colours, with a shadow."""
    height, width = matte.shape
    worn = rgb[::4, ::4][matte[::4, ::4] > 0.9]

    def sample_ink() -> list[float]:
        borrowed = len(worn) and rng.random() < 0.25
        return (worn[rng.integers(len(worn))] + rng.normal(0, 14, 3) if borrowed else _sample_colour(rng)).tolist()

    canvas = np.empty_like(rgb)
    cv2.rectangle(canvas, (0, 0), (width, height), (255, 255, 255) if rng.random() < 0.12 else sample_ink(), -1)
    is_busy = rng.random() < 0.55
    for _ in range(rng.integers(5, 50) if is_busy else 0):
        x, y = int(rng.integers(width)), int(rng.integers(height))
        across, down = np.exp(rng.uniform(0.5, 4.6, 2)).astype(int).tolist()
        if rng.random() < 0.5:
            cv2.ellipse(canvas, (x, y), (across, down), rng.uniform(0, 180), 0, 360, sample_ink(), -1, cv2.LINE_AA)
        else:
            cv2.rectangle(canvas, (x - across, y - down), (x + across, y + down), sample_ink(), -1)
    light = 1 + sample_noise_field(matte.shape, 120, rng) * rng.uniform(0, 0.12)
    if is_busy:
        light += sample_noise_field(matte.shape, rng.uniform(1.5, 8), rng) * rng.uniform(0, 0.2)
    if rng.random() < 0.5:
        offset = np.array([[1, 0, rng.normal(0, 18)], [0, 1, rng.normal(4, 8)]])
        shadow = cv2.blur(cv2.warpAffine(matte, offset, (width, height)), (int(rng.integers(2, 22)),) * 2)
        light *= 1 - shadow * rng.uniform(0.1, 0.55)
    lit = cv2.multiply(canvas, cv2.merge([light] * 3), dtype=cv2.CV_8U)
    return cv2.GaussianBlur(lit, (0, 0), rng.uniform(0.3, 1.6))


def sample_surface(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Boards, paving or drapery in perspective: a uint8 image [H, W, 3] that is easily mistaken for cloth."""
    height, width = shape[:2]
    stretch = np.exp(rng.uniform(0, 3))
    grain = sample_noise_field((int(height / stretch) + 4, width), rng.uniform(1.5, 12), rng)
    light = 1 + cv2.resize(grain, (width, height)) * rng.uniform(0.01, 0.18)
    if rng.random() < 0.5:
        light *= _sample_creases(shape, rng)
    if rng.random() < 0.4:
        light[:, :: rng.integers(8, 40)] *= rng.uniform(0.5, 1)
    turn = np.vstack([cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(0, 180), 1), (0, 0, 1)])
    tilt = np.array([[1, 0, 0], [0, 1, 0], [0, rng.uniform(0, 0.004), 1]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    light = cv2.warpPerspective(light, turn @ tilt, (width, height), flags=flags, borderMode=cv2.BORDER_REFLECT)
    light += sample_noise_field(shape, 90, rng) * rng.uniform(0, 0.15)
    return cv2.merge([cv2.convertScaleAbs(light, alpha=level) for level in _sample_colour(rng)])


def grade_colours(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another camera's saturation, white balance, tone curve and sharpness."""
    saturation = 0 if rng.random() < 0.03 else rng.uniform(0.6, 1.4)
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3) * np.exp(rng.normal(0, 0.05, (3, 1)))
    levels = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.25))
    curve = (levels * rng.uniform(0.85, 1.25) + rng.normal(0, 0.04)).clip(0, 1)
    graded = cv2.LUT(cv2.transform(rgb, mixing), (curve * 255).astype(np.uint8))
    sharpening = rng.uniform(-0.5, 1.2)
    return cv2.addWeighted(graded, 1 + sharpening, cv2.GaussianBlur(graded, (5, 5), 1.1), -sharpening, 0)


def _sample_colour(rng: np.random.Generator) -> np.ndarray:
    """Blacks, whites and muted tones are commoner than pure hues."""
    grey = 255 * rng.beta(0.7, 0.7)
    return (grey + (rng.uniform(0, 255, 3) - grey) * rng.random() ** 1.5).clip(8, 250)


def _sample_creases(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Shading around 1, with sharp valleys that run down or across."""
    stretch = np.exp(rng.normal(0.6, 0.8))
    field = sample_noise_field((max(int(shape[0] / stretch), 8), shape[1]), rng.uniform(6, 22), rng)
    valleys = np.sqrt(np.abs(cv2.resize(field, shape[1::-1])))
    return 1 + (valleys - 0.75) * rng.uniform(0.1, 0.6)
