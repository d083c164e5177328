"""What surrounds a person in a photo: the camera, the lights, the background and the sensor."""

from dataclasses import replace

import cv2
import numpy as np

from toolkit.datasets.people.appearance import sample_colour, sample_noise, sample_pattern
from toolkit.datasets.people.textures import TextureLibrary, sample_crop
from toolkit.datasets.rendering import DirectionalLight, Lighting
from toolkit.datasets.sampling import RandomSampler
from toolkit.geometry.camera import Camera

Size = tuple[int, int]  # width and height in pixels

PHOTO_SIZE = (384, 512)
_AIM_ITERATIONS = 3


def sample_camera(
    points: np.ndarray, rng: RandomSampler, *, active: bool, size: Size = PHOTO_SIZE, fill: float = 0.88
) -> Camera:
    """Return a camera aimed at `points` [N, 3], which span `fill` of its image's width or height.

    An `active` person is more often seen from the side.
    """
    uniform = rng.uniform
    views = {rng.normal(0, 10): 5.5 - 2 * active, rng.normal(0, 35): 3, uniform(-100, 100): 1 + 1.5 * active}
    azimuth = np.radians(rng.sample_weighted(views | {rng.normal(180, 30): 1.1}))
    distance = rng.log_uniform(2.3, 7) if rng.sample_bernoulli(0.85) else rng.log_uniform(1.6, 12)
    height = uniform(0.7, 1.7) if rng.sample_bernoulli(0.88) else uniform(0.3, 2.1)
    target = (points.min(axis=0) + points.max(axis=0)) / 2
    eye = target[0] + distance * np.sin(azimuth), height, target[2] + distance * np.cos(azimuth)
    roll = np.eye(4)
    roll[:2, :3] = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 1.5 if rng.sample_bernoulli(0.9) else 20), 1)
    for _ in range(_AIM_ITERATIONS):
        camera = Camera.from_look_at(eye, target, focal_px=1, width=size[0], height=size[1])
        camera = replace(camera, world_to_camera=roll @ camera.world_to_camera)
        rays = camera.project(points)[0] - np.divide(size, 2)
        target = target + distance * (rays.min(axis=0) + rays.max(axis=0)) / 2 @ camera.world_to_camera[:2, :3]
    return replace(camera, focal_px=float(fill * (size / np.ptp(rays, axis=0)).min()))


def sample_lighting(camera: Camera, rng: RandomSampler) -> Lighting:
    """Return hard sunlight under a blue sky, a key light with a fill, or soft light."""
    uniform = rng.uniform
    right, _, forward = camera.world_to_camera[:3, :3]
    exposure = rng.log_uniform(0.75, 1.4)

    def sample_light_colour(intensity: float, warmth: float = 0.0) -> tuple[float, float, float]:
        warmth += rng.normal(0, 0.07)
        intensity *= exposure
        return intensity * (1 + warmth), intensity, intensity * (1 - warmth)

    def sample_direction(azimuth_std: float, max_height: float = 1.3) -> tuple[float, float, float]:
        azimuth = rng.normal(0, azimuth_std)
        x, _, z = np.sin(azimuth) * right - np.cos(azimuth) * forward
        return float(x), uniform(0.1, max_height), float(z)

    kind = rng.sample_weighted({"sun": 3, "key": 4.5, "soft": 2.5})
    if kind == "sun":
        warmth = uniform(0, 0.22)
        key = DirectionalLight(sample_direction(1.1, 2), sample_light_colour(uniform(0.9, 1.6), warmth), 0.005)
        ambient = sample_light_colour(uniform(0.08, 0.35), -warmth)
    else:
        intensity = uniform(0.12, 0.55) if kind == "key" else uniform(0.55, 1)
        softness = rng.log_uniform(0.01, 0.08) if rng.sample_bernoulli(0.75) else None
        key = DirectionalLight(sample_direction(0.8), sample_light_colour(1.1 - intensity), softness)
        ambient = sample_light_colour(intensity)
    fill = DirectionalLight(sample_direction(1.7), sample_light_colour(0.45 * uniform() ** 2))
    return Lighting((key, fill), ambient, uniform(0.35, 0.85), 0.15 * uniform() ** 3)


def sample_background(
    size: Size, floor_row: int, worn_colour: np.ndarray, textures: TextureLibrary, rng: RandomSampler
) -> np.ndarray:
    """Return float32 sRGB [H, W, 3]. Some backgrounds are in the person's `worn_colour` [3], the hardest case."""
    shape = (*size[::-1], 3)
    kind = rng.sample_weighted({"plain": 1.8, "panorama": 4.5, "studio": 2.2, "room": 0.8, "clutter": 1.2})
    if kind == "plain":
        return np.full(shape, rng.sample_weighted({1.0: 4, rng.uniform(0.85, 1): 2, 0.5: 0.7, 0.0: 0.4}), np.float32)
    if kind == "panorama":
        return sample_crop(textures.panoramas, size, rng) * np.float32(rng.uniform(0.7, 1.4))
    pale_colour = np.float32(0.3) * sample_colour(rng) + np.float32(rng.uniform(0.5, 0.7))
    wall_colour = (worn_colour, pale_colour, sample_colour(rng))[rng.sample_weighted({0: 1.5, 1: 3, 2: 3})]
    image: np.ndarray = np.empty(shape, np.uint8)
    cv2.rectangle(image, (0, 0), size, _to_drawing_colour(wall_colour), -1)
    horizon = int(np.clip(floor_row - rng.uniform(15, 150), 1, size[1] - 2))
    if kind != "studio":
        if rng.sample_bernoulli(0.5):
            image[:] = _sample_surface(size, wall_colour, rng)
        for _ in range(rng.integers(0, 5) if kind == "room" else rng.integers(8, 50)):
            _draw_clutter(image, rng)
        image[horizon:] = _sample_surface(size, (sample_colour(rng) + sample_colour(rng)) / 2, rng)[horizon:]
    elif rng.sample_bernoulli(0.5):
        image[horizon:] = _to_drawing_colour(wall_colour * np.float32(rng.uniform(0.8, 1.1)))
    image = cv2.GaussianBlur(image, (0, 0), rng.log_uniform(0.4, 3))
    falloff = 1 + rng.uniform(0.01, 0.12) * rng.standard_normal((3, 3), np.float32)
    return image * cv2.cvtColor(cv2.resize(falloff / 255, size, interpolation=cv2.INTER_CUBIC), cv2.COLOR_GRAY2RGB)


def cast_shadows(points: np.ndarray, camera: Camera, lighting: Lighting, rng: RandomSampler) -> np.ndarray:
    """Return the fraction of light [H, W] that reaches the floor under `points` [N, 3], and perhaps a wall behind."""
    to_light = np.array(lighting.lights[0].direction if lighting.lights else (0.0, 1.0, 0.0))
    shadows = []  # the shadow's points, and its blur in pixels
    if rng.sample_bernoulli(0.75):
        shadows.append((points[points[:, 1] < 0.25] * (1, 0, 1), rng.uniform(1.5, 4)))
    if rng.sample_bernoulli(0.45):
        shadows.append((points - points[:, 1:2] * to_light / max(to_light[1], 0.7), rng.uniform(0.5, 4)))
    if rng.sample_bernoulli(0.2):
        offset = rng.normal(0, 0.2) * camera.world_to_camera[0, :3] + 0.4 * camera.world_to_camera[2, :3]
        shadows.append((points + offset, rng.uniform(0.5, 5)))
    coarse_camera = camera.scale_image(0.25)
    light = np.ones((coarse_camera.height, coarse_camera.width), np.float32)
    for shadow_points, blur_px in shadows:
        pixels, depths = coarse_camera.project(shadow_points)
        x, y = pixels[(depths > 0.1) & ((pixels >= 0) & (pixels < light.shape[::-1])).all(axis=1)].astype(int).T
        mask = np.zeros_like(light)
        mask[y, x] = rng.uniform(0.15, 0.7)
        light *= 1 - cv2.GaussianBlur(cv2.dilate(mask, np.ones((3, 3))), (0, 0), blur_px)
    return cv2.resize(light, (camera.width, camera.height))


def simulate_sensor(image: np.ndarray, rng: RandomSampler) -> bytes:
    """Encode a float sRGB image [H, W, 3] as a JPEG file, blurred or sharpened, with noise."""
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.2))
    blur = rng.sample_weighted({0.0: 4, rng.uniform(0.3, 1): 3, -rng.uniform(0.2, 0.8): 3})
    image = cv2.addWeighted(image, 255 * (1 - blur), blurred, 255 * blur, 0)
    if rng.sample_bernoulli(0.5):
        noise = rng.standard_normal(image.shape[:2], np.float32) * np.float32(rng.uniform(0.5, 4))
        image = cv2.add(image, cv2.cvtColor(noise, cv2.COLOR_GRAY2RGB))
    bgr = cv2.cvtColor(image.clip(0, 255).astype(np.uint8), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 98))))[1].tobytes()


def _to_drawing_colour(colour: np.ndarray) -> list[float]:
    return (colour * 255).clip(0, 255).tolist()


def _sample_surface(size: Size, colour: np.ndarray, rng: RandomSampler) -> np.ndarray:
    """Return a patterned or mottled uint8 image, in perspective."""
    if rng.sample_bernoulli(0.4):
        tile = colour + (sample_pattern(rng, colour) - colour) * np.float32(rng.uniform(0.15, 1))
    else:
        noise = np.sum([sample_noise(rng, (n, n * rng.sample_item((1, 1, 3)))) for n in (3, 10, 40)], axis=0)
        tile = colour * (1 + rng.uniform(0.02, 0.2) * noise[..., None])
    warp = np.diag([*[rng.log_uniform(0.25, 1.3)] * 2, 1]) + rng.normal(0, [[0.03], [0.03], [2e-4]], (3, 3))
    warp[2, 2] = 1
    pixels = (tile * 255).clip(0, 255).astype(np.uint8)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(pixels, warp, size, flags=flags, borderMode=cv2.BORDER_WRAP)


def _draw_clutter(image: np.ndarray, rng: RandomSampler) -> None:
    """Draw a box, a pole, a blob or a bush."""
    x, y = rng.integers(-30, image.shape[1::-1]).tolist()
    width = int(rng.log_uniform(6, 170))
    height = int(rng.log_uniform(6, 320))
    colour = sample_colour(rng)
    kind = rng.sample_weighted({"box": 4, "pole": 2, "blob": 1.5, "bush": 1})
    if kind == "box":
        cv2.rectangle(image, (x, y), (x + width, y + height), _to_drawing_colour(colour), rng.sample_item((-1, -1, 3)))
    elif kind == "pole":
        end = x + int(rng.normal(0, 70)), y + height
        cv2.line(image, (x, y), end, _to_drawing_colour(colour), width // 12 + 1, cv2.LINE_AA)
    elif kind == "blob":
        cv2.ellipse(
            image, (x, y), (width // 2, height // 3), rng.uniform(0, 180), 0, 360, _to_drawing_colour(colour), -1
        )
    else:
        for leaf in rng.normal((x, y), width / 3, (80, 2)).astype(int).tolist():
            cv2.circle(image, leaf, 2 + width // 40, _to_drawing_colour(colour * rng.uniform(0.4, 1.4)), -1)
