"""`--allow-partial`: paints the missing lower body below a half-body photo, so that later stages see a whole person."""

from dataclasses import replace

import cv2
import numpy as np
from PIL import Image

from exporters.meshes import compute_vertex_normals
from toolkit.body.model import load_body
from toolkit.geometry.camera import Camera
from toolkit.geometry.image import sample_nearest
from toolkit.geometry.raster import rasterise_mesh
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit.kinematics import PosedBody
from toolkit.pipeline.fit.silhouette import compute_limb_weights
from toolkit.pipeline.fit.standing import fit_standing_body
from toolkit.pipeline.preprocess import Layer, Limb, Observation
from toolkit.pipeline.preprocess.body_landmarks import HIPS, transform_landmarks
from toolkit.pipeline.preprocess.photo import Photo
from toolkit.pipeline.preprocess.stage import analyse_photo

_ARMS = [Limb.LEFT_ARM, Limb.RIGHT_ARM]
_HANDS = [Limb.LEFT_HAND, Limb.RIGHT_HAND]
_LEGS = [Limb.LEFT_LEG, Limb.RIGHT_LEG]
_TOPS = [Layer.INNER_TOP, Layer.OUTER_TOP]
_DEFAULT_COLOURS = {Layer.TROUSERS: (62, 74, 98), Layer.SHOES: (52, 42, 38), Layer.SKIN: (200, 160, 135)}  # sRGB
_GARMENT_OFFSETS_M = {Layer.SKIN: 0.0, Layer.TROUSERS: 0.016, Layer.SHOES: 0.01}
_TOP_OFFSET_M = 0.025
_TROUSER_EXTRA_OFFSETS_M = (0.14, 0.33, 0.5, 0.7), (0.016, 0.002, 0.008, 0)  # by height, for a straight leg
# The layers, a cell's width and height in metres, and the standard deviation.
_FOLD_NOISE = (
    ((Layer.TROUSERS,), (0.06, 0.018), 0.035),
    ((Layer.TROUSERS,), (0.025, 0.15), 0.03),
    ((Layer.SKIRT, Layer.COAT_TAIL), (0.03, 0.5), 0.05),
    ((Layer.TROUSERS, Layer.SHOES), (0.003, 0.003), 0.025),
)
# Heights on the mean body, in metres.
_TOP_HEM_HEIGHT = 0.9
_SKIRT_HEM_HEIGHT = 0.42
_SHOE_HEIGHT = 0.085
_MIN_SKIRT_EXTENSION_M = 0.08
_SKIRT_FLARE = 0.07  # horizontal metres per vertical metre, on each side
_CANVAS_MARGIN_M = 0.2
_BORDER_INSET_M = 0.008  # the matte's last rows are unreliable
_SAMPLE_HEIGHT_M = 0.14  # above the cut: the band that decides which garment continues
_MIN_TROUSER_AREA_M2 = 0.005  # less is a labelling error
_MAX_SHIFT_SLOPE = 0.25
_SEAM_FADE_M = 0.35
_MIRROR_FADE_RANGE_M = (0.25, 0.08)
_AMBIENT_LIGHT = 0.7


def complete_lower_body(observation: Observation) -> Observation:
    """Return the observation of a standing person whose visible part is `observation`, with a warning that says so.

    Garments that reach the cut continue below it. Otherwise the person gets dark trousers, and always dark shoes.
    """
    last_row = int(np.flatnonzero((observation.matte >= 0.5).any(axis=1))[-1])
    posed, camera, landmarks = fit_standing_body(observation.landmarks, last_row)
    pixels, depths = camera.project(posed.vertices)
    px_per_metre = camera.focal_px / float(np.median(depths))
    cut_row = last_row - round(_BORDER_INSET_M * px_per_metre)
    margin = round(_CANVAS_MARGIN_M * px_per_metre)
    size = observation.matte.shape[1] + 2 * margin, max(int(pixels[:, 1].max()), last_row) + margin
    rgb, matte, layer, limb = (
        cv2.copyMakeBorder(image[:cut_row], 0, 0, margin, margin, cv2.BORDER_CONSTANT)
        for image in (observation.colour, observation.matte, observation.layer, observation.limb)
    )

    layer[layer == Layer.SHOES] = Layer.TROUSERS
    band = slice(-round(_SAMPLE_HEIGHT_M * px_per_metre), None)
    is_below_hips = bool(landmarks.body[HIPS, 1].mean() < cut_row)
    vertex_layers, skirt_layer = _assign_layers(layer[band], limb[band], is_below_hips=is_below_hips)
    is_arm = np.isin(compute_limb_weights(posed.body.skin).argmax(axis=1), _ARMS)
    vertex_layers[is_arm] = _classify_arms(observation, pixels[is_arm], cut_row + band.start, cut_row)
    new_layer, shading = _render_body(
        posed, vertex_layers, camera.crop_image(-margin, cut_row, size[0], size[1] - cut_row)
    )
    fade_px = _SEAM_FADE_M * px_per_metre if is_below_hips else landmarks.body[HIPS, 1].mean() - cut_row + margin / 2
    new_layer, shading = _align_to_cut([new_layer, shading], matte[-1] >= 0.5, fade_px)
    # A loose top also fills the gaps between the trunk and the arms, down to its hem.
    is_top = np.isin(new_layer, _TOPS).any(axis=1, keepdims=True) & np.isin(layer[-1], _TOPS)
    is_enclosed = (new_layer.cumsum(axis=1) > 0) & (new_layer[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)
    new_layer = np.where((new_layer == Layer.OBJECT) & is_top & is_enclosed, layer[-1], new_layer)
    if skirt_layer is not None:
        hem_row = np.median(pixels[abs(load_body().vertices[:, 1] - _SKIRT_HEM_HEIGHT) < 0.02, 1]) - cut_row
        left, right = np.percentile(np.nonzero(layer[band] == skirt_layer)[1], (1, 99))
        rows, columns = np.indices(new_layer.shape)
        is_skirt = abs(columns - (left + right) / 2) < (right - left) / 2 + _SKIRT_FLARE * rows
        is_skirt &= rows < max(hem_row, _MIN_SKIRT_EXTENSION_M * px_per_metre)
        new_layer[is_skirt] = skirt_layer
        shading[is_skirt] = 1
    shading *= 1 + _generate_folds(new_layer, px_per_metre)
    new_rgb = _paint_layers(new_layer, shading, rgb, layer, px_per_metre)
    new_matte = cv2.GaussianBlur((new_layer != Layer.OBJECT).astype(np.float32), (0, 0), px_per_metre / 1000)

    alpha = Image.fromarray(cv2.convertScaleAbs(np.vstack([matte, new_matte]), alpha=255))
    photo = Photo(Image.fromarray(np.vstack([rgb, new_rgb])), None, None, None)
    whole = analyse_photo(photo, corrected_matte=alpha, corrected=transform_landmarks(landmarks, 1, (margin, 0)))
    layer_image = Image.fromarray(np.vstack([layer, new_layer])).crop(whole.photo_box)
    known_layer = np.asarray(layer_image.resize(whole.matte.shape[::-1], Image.Resampling.NEAREST))
    origin_x, origin_y = (
        np.subtract(whole.crop_origin_xy, (margin, 0)) / observation.crop_scale + observation.crop_origin_xy
    )
    names = [Layer(each).name.lower().replace("_", " ") for each in np.unique(new_layer) if each != Layer.OBJECT]
    warning = f"the photo ends above the feet, so these are invented below its edge: {', '.join(names)}"
    return replace(
        whole,
        layer=np.where((known_layer == Layer.OBJECT) | (whole.matte < 0.5), whole.layer, known_layer),
        photo_size=observation.photo_size,
        crop_origin_xy=(origin_x, origin_y),
        crop_scale=observation.crop_scale * whole.crop_scale,
        warnings=(*observation.warnings, warning),
    )


def _assign_layers(
    band_layer: np.ndarray, band_limb: np.ndarray, *, is_below_hips: bool
) -> tuple[np.ndarray, Layer | None]:
    """Return each body vertex's layer [V], continuing the labels [h, W] above the cut, and any hanging garment's."""

    def find_layer(limbs: list[Limb], candidates: list[Layer]) -> Layer:
        """Return the commonest of `candidates` on `limbs`, or the first if there is none."""
        counts = np.bincount(band_layer[np.isin(band_limb, limbs)], minlength=len(Layer))
        return candidates[int(counts[candidates].argmax())]

    body = load_body()
    heights = body.vertices[:, 1]
    limbs = compute_limb_weights(body.skin).argmax(axis=1)
    hanging = [Layer.SKIRT, Layer.COAT_TAIL] if is_below_hips else []
    lower_layer = find_layer([Limb.TORSO, *_LEGS], [Layer.TROUSERS, *hanging, *([Layer.SKIN] * is_below_hips)])
    leg_layer = Layer.SKIN if lower_layer in (Layer.SKIRT, Layer.SKIN) else Layer.TROUSERS
    layers = np.where(heights > _TOP_HEM_HEIGHT, find_layer([Limb.TORSO], [Layer.TROUSERS, *_TOPS]), leg_layer)
    layers[heights < _SHOE_HEIGHT] = Layer.SHOES
    layers[np.isin(limbs, _HANDS)] = Layer.SKIN
    return layers.astype(np.uint8), lower_layer if lower_layer in hanging else None


def _classify_arms(observation: Observation, arm_pixels: np.ndarray, first_row: int, cut_row: int) -> Layer:
    """Return the layer whose colour is nearest to that at `arm_pixels` [N, 2] just above the cut."""
    pixels = arm_pixels[(arm_pixels[:, 1] > first_row) & (arm_pixels[:, 1] < cut_row)]
    samples = sample_nearest(observation.colour, pixels)[sample_nearest(observation.matte, pixels) >= 0.5]
    colours = {each: observation.colour[observation.layer == each] for each in (Layer.SKIN, *_TOPS)}
    distances = {
        each: np.linalg.norm(np.median(samples, axis=0) - np.median(values, axis=0))
        for each, values in colours.items()
        if len(values) and len(samples)
    }
    return min(distances, key=distances.__getitem__, default=Layer.SKIN)


def _generate_folds(layer: np.ndarray, px_per_metre: float) -> np.ndarray:
    """Return relative changes of brightness [H, W]: creases across trousers, pleats along a skirt, and a weave."""
    rng = np.random.default_rng(0)
    folds = np.zeros(layer.shape, np.float32)
    for layers, size_m, amplitude in _FOLD_NOISE:
        columns, rows = np.ceil(np.divide(layer.shape[::-1], size_m) / px_per_metre).astype(int)
        noise = cv2.resize(rng.normal(0, amplitude, (rows, columns)), layer.shape[::-1], interpolation=cv2.INTER_CUBIC)
        folds += noise * np.isin(layer, layers)
    return folds


def _render_body(posed: PosedBody, vertex_layers: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """Return the layers and the shading [H, W] of the body, thickened by its garments."""
    triangles = posed.body.triangles
    vertices = posed.vertices
    normals = compute_vertex_normals(vertices, triangles)
    offsets = np.array([_GARMENT_OFFSETS_M.get(layer, _TOP_OFFSET_M) for layer in Layer])[vertex_layers]
    offsets += (vertex_layers == Layer.TROUSERS) * np.interp(posed.body.vertices[:, 1], *_TROUSER_EXTRA_OFFSETS_M)
    fragments = rasterise_mesh(vertices + offsets[:, None] * normals, triangles, camera)
    used_layers = np.unique(vertex_layers)
    attributes = fragments.interpolate_values(
        triangles, np.column_stack([vertex_layers[:, None] == used_layers, normals[:, 2]])
    )
    shading = _AMBIENT_LIGHT + (1 - _AMBIENT_LIGHT) * attributes[..., -1].clip(0) * np.float32(1.2)
    return used_layers[attributes[..., :-1].argmax(axis=2)] * fragments.covered, shading


def _align_to_cut(images: list[np.ndarray], is_person: np.ndarray, fade_px: float) -> list[np.ndarray]:
    """Shift the pixels of `images` sideways, so that the first's top row has the edges of the row `is_person` [W]."""
    source, target = (
        np.flatnonzero(np.diff(row, prepend=False, append=False)) for row in (images[0][0] > 0, is_person)
    )
    if not len(source) or not len(target):
        return images
    if len(source) != len(target) or abs(source - target).max() > _MAX_SHIFT_SLOPE * fade_px:
        source, target = source[[0, -1]], target[[0, -1]]
    columns, rows = np.meshgrid(*(np.arange(size, dtype=np.float32) for size in images[0].shape[::-1]))
    shifts = np.interp(
        columns[0], target, (source - target).clip(-_MAX_SHIFT_SLOPE * fade_px, _MAX_SHIFT_SLOPE * fade_px)
    ) * smoothstep(rows, fade_px, 0)
    return [cv2.remap(image, (columns + shifts).astype(np.float32), rows, cv2.INTER_NEAREST) for image in images]


def _paint_layers(
    new_layer: np.ndarray, shading: np.ndarray, rgb: np.ndarray, layer: np.ndarray, px_per_metre: float
) -> np.ndarray:
    """Return colours for `new_layer`: the photo `rgb` mirrored at the cut, fading to each layer's median colour."""
    colours = np.zeros((len(Layer), 3))
    for each in np.unique(new_layer):
        samples = rgb[layer == each]
        is_sampled = len(samples) > (each == Layer.TROUSERS) * _MIN_TROUSER_AREA_M2 * px_per_metre**2
        colours[each] = np.median(samples, axis=0) if is_sampled else _DEFAULT_COLOURS.get(each, 0)
    painted = colours[new_layer] * shading[..., None]
    rows = np.arange(len(new_layer))
    mirrored_rows = (len(rgb) - 1 - rows).clip(0)
    is_same = (layer[mirrored_rows] == new_layer).astype(np.float32)
    weights = is_same * smoothstep(cv2.GaussianBlur(is_same, (0, 0), px_per_metre / 100), 0.5, 1)
    weights = weights * smoothstep(rows[:, None] / px_per_metre, *_MIRROR_FADE_RANGE_M)
    return cv2.convertScaleAbs(painted + weights[..., None] * (rgb[mirrored_rows] - painted))
