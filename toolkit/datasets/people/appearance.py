"""Colours, patterns, prints and creases, mapped onto people by each point's rest position."""

import colorsys
import string
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from toolkit.body.skeleton import JOINT_INDEX
from toolkit.datasets.people.person import Fabric, LabelledMesh, Person
from toolkit.datasets.people.textures import NORMAL_MAP_Y_SIGN, TextureLibrary, read_rgb, sample_crop
from toolkit.datasets.rendering import sample_texture
from toolkit.datasets.sampling import RandomSampler

TILE_SIZE = 128
_HAIR_COLOURS = {
    (0.07, 0.06, 0.06): 4,
    (0.2, 0.13, 0.09): 3.5,
    (0.4, 0.26, 0.16): 2,
    (0.76, 0.62, 0.42): 2,
    (0.55, 0.25, 0.12): 0.7,
    (0.68, 0.67, 0.65): 0.7,
}
_PATTERN_PROBABILITIES = {
    Fabric.SHIRT: 0.33,
    Fabric.SKIRT: 0.35,
    Fabric.JACKET: 0.15,
    Fabric.BAG: 0.4,
    Fabric.HAT: 0.25,
}
_UNCOLOURED_FABRICS = (Fabric.SKIN, Fabric.EYES, Fabric.PHOTOGRAPHIC)
_CREASE_VARIANT_COUNT = 16


@dataclass(frozen=True)
class FabricMaterial:
    """A repeating tile, modulated by the luminance of the mesh's own texture."""

    tile: np.ndarray  # float32 [H, W, 3], sRGB
    tile_metres: float
    modulation: float  # 0..1

    def compute_albedo(self, own_albedo: np.ndarray, rest_positions: np.ndarray) -> np.ndarray:
        luminance = own_albedo @ np.full(3, 1 / 3, np.float32) + 0.06
        gain = 1 + self.modulation * ((luminance / np.median(luminance[::7])).clip(0.45, 1.5) - 1)
        return (
            sample_texture(self.tile, _project_to_cloth(rest_positions) / np.float32(self.tile_metres)) * gain[:, None]
        )


class Appearance:
    """One random colouring of a person."""

    def __init__(self, person: Person, textures: TextureLibrary, rng: RandomSampler) -> None:
        uniform = rng.uniform
        self._eye = person.eye
        self._chest_y = person.joint_to_world[JOINT_INDEX["Spine2"], 1, 3]
        self.colours = {fabric: sample_colour(rng) for fabric in Fabric}
        if rng.sample_bernoulli(0.2):  # one colour from head to foot, where only shape tells garments apart
            for fabric in (Fabric.TROUSERS, Fabric.JACKET, Fabric.SKIRT):
                self.colours[fabric] = self.colours[Fabric.SHIRT] * np.float32(uniform(0.9, 1.02))
        if rng.sample_bernoulli(0.96):
            self.colours[Fabric.HAIR] = np.array(rng.sample_weighted(_HAIR_COLOURS), np.float32) * uniform(0.75, 1.2)
        if rng.sample_bernoulli(0.7):
            self.colours[Fabric.FRAME] *= 0.15
        coloured = [fabric for fabric in Fabric if fabric not in _UNCOLOURED_FABRICS]
        self._materials = {fabric: self._sample_material(fabric, textures, rng) for fabric in coloured}
        self._keeps_texture = {
            fabric for fabric in coloured if rng.sample_bernoulli(0.7 if fabric is Fabric.SHOES else 0.35)
        }
        self._keeps_texture -= {
            Fabric.HAIR,
            person.skirt.fabric if person.skirt else None,
        }  # a bodice matches its skirt
        self._skin_tint = (uniform(0.85, 1.17) * rng.normal((1, 1, 1), (0.015, 0.015, 0.03))).astype(np.float32)
        self._skin_desaturation = 0.3 * uniform() ** 1.5
        self._chest_print = _sample_chest_print(textures, rng) if rng.sample_bernoulli(0.3) else None
        self._print_metres = uniform(0.12, 0.32)
        self._stubble = uniform(0.1, 0.5) if not person.feminine and rng.sample_bernoulli(0.4) else 0.0
        self._crease_tile = _make_crease_tile(int(rng.integers(_CREASE_VARIANT_COUNT)))
        self._crease_offset = uniform(0, 1, 2).astype(np.float32)
        self._crease_strength = uniform(0.05, 0.9) ** 2
        self._normal_map = read_rgb(rng.sample_item(textures.garment_normal_maps))
        self._normal_map_strength = uniform(0.2, 1.5)

    def compute_albedo(self, piece: LabelledMesh, own_albedo: np.ndarray, rest_positions: np.ndarray) -> np.ndarray:
        """Return the sRGB colour [N, 3] of points on `piece`, from their texture's colour and position, both [N, 3]."""
        if piece.fabric is Fabric.PHOTOGRAPHIC:
            return own_albedo
        if piece.fabric is Fabric.EYES:
            return own_albedo * 0.8
        if piece.fabric is Fabric.SKIN:
            skin = (own_albedo + self._skin_desaturation * (own_albedo[:, :1] * 1.05 - own_albedo)) * self._skin_tint
            return self._add_facial_hair(skin, rest_positions)
        albedo = own_albedo
        if piece.mesh.texture.size <= 3 or piece.fabric not in self._keeps_texture:
            albedo = self._materials[piece.fabric].compute_albedo(own_albedo, rest_positions)
        if piece.fabric is Fabric.SHIRT and self._chest_print is not None:
            uvs = (rest_positions[:, :2] - (0, self._chest_y)) / (self._print_metres, -self._print_metres) + 0.5
            front = np.flatnonzero((rest_positions[:, 2] > 0.03) & (abs(uvs - 0.5).max(axis=1) < 0.49))
            ink = sample_texture(self._chest_print, uvs[front])
            albedo[front] = albedo[front] * (1 - ink[:, 3:]) + ink[:, :3]
        return albedo

    def compute_crease_tilts(self, rest_positions: np.ndarray) -> np.ndarray:
        """Return the tilt [N, 2] along x and y that folds and seams, too fine for the mesh, give cloth's normals."""
        uvs = _project_to_cloth(rest_positions) + self._crease_offset
        garment_tilts = sample_texture(self._normal_map, uvs * 0.6)[:, :2] * np.float32(1 / 127.5) - 1
        ridge_tilts = sample_texture(self._crease_tile, uvs * 1.4)
        return self._normal_map_strength * garment_tilts * (1, NORMAL_MAP_Y_SIGN) + self._crease_strength * ridge_tilts

    def _sample_material(self, fabric: Fabric, textures: TextureLibrary, rng: RandomSampler) -> FabricMaterial:
        colour = self.colours[fabric]
        if fabric is Fabric.HAIR:
            strands = sample_noise(rng, rng.sample_item(((3, 32), (3, 32), (24, 24))), 64)
            return FabricMaterial(colour * (1 + 0.17 * strands[..., None]), 0.2, 0.8)
        if rng.sample_bernoulli(_PATTERN_PROBABILITIES.get(fabric, 0.1)):
            if rng.sample_bernoulli(0.15):
                return FabricMaterial(
                    sample_crop(textures.panoramas, (TILE_SIZE,) * 2, rng), rng.uniform(0.2, 0.7), 0.3
                )
            return FabricMaterial(sample_pattern(rng, colour), rng.log_uniform(0.07, 0.45), 0.3)
        if fabric is not Fabric.FRAME and rng.sample_bernoulli(0.4):
            tile = sample_crop(textures.fabrics, (TILE_SIZE,) * 2, rng)
            if rng.sample_bernoulli(0.6):
                tile = (tile + 0.05) * (colour / (np.array(cv2.mean(tile)[:3], np.float32) + 0.05))
            return FabricMaterial(tile, rng.log_uniform(0.15, 0.6), 0.4)
        weave = sample_noise(rng, (rng.sample_item((12, 32)),) * 2, 64) * rng.uniform(0, 0.03)
        return FabricMaterial(colour * (1 + weave[..., None]), 0.3, rng.uniform(0.1, 0.9))

    def _add_facial_hair(self, albedo: np.ndarray, rest_positions: np.ndarray) -> np.ndarray:
        """Paint eyebrows and stubble."""
        eye = self._eye
        if eye is None:
            return albedo
        face = np.flatnonzero((rest_positions[:, 1] > eye[1] - 0.135) & (rest_positions[:, 2] > eye[2] - 0.075))
        x = abs(rest_positions[face, 0]) - eye[0]
        y = rest_positions[face, 1] - eye[1]
        brows = 2 - 2 * np.hypot((x - 0.004) / 0.026, (y - 0.019 + 8 * x**2) / 0.005)
        off_lips = (3 * np.hypot((x + eye[0]) / 0.026, (y + 0.07) / 0.008) - 2.5).clip(0, 1)
        stubble = self._stubble * ((-0.05 + 0.5 * x.clip(0) - y) / 0.012).clip(0, 1) * off_lips
        coverage = np.maximum(0.8 * brows.clip(0, 1), stubble)[:, None]
        albedo[face] += (0.7 * self.colours[Fabric.HAIR] - albedo[face]) * coverage
        return albedo


def sample_colour(rng: RandomSampler) -> np.ndarray:
    """Return sRGB [3], about as often black, white, grey, denim, earthy or bright as clothes are."""
    uniform = rng.uniform
    hue_saturation_value = {
        (uniform(), uniform(0, 0.25), uniform(0.05, 0.2)): 2.2,
        (uniform(), uniform(0, 0.07), uniform(0.84, 0.98)): 1.7,
        (uniform(), uniform(0, 0.1), uniform(0.25, 0.8)): 1,
        (uniform(0.56, 0.64), uniform(0.2, 0.7), uniform(0.18, 0.75)): 1.3,
        (uniform(0.04, 0.2), uniform(0.15, 0.6), uniform(0.25, 0.88)): 1.4,
        (uniform(), uniform(0.15, 1), uniform(0.3, 0.95)): 3,
    }
    return np.array(colorsys.hsv_to_rgb(*rng.sample_weighted(hue_saturation_value)), np.float32)


def sample_noise(rng: RandomSampler, cell_counts: tuple[int, int], size: int = TILE_SIZE) -> np.ndarray:
    """Return tileable value noise [size, size] of about unit variance, with `cell_counts` (rows, columns) cells."""
    coarse = rng.standard_normal(cell_counts, np.float32)
    to_cells = np.array([[cell_counts[1] / size, 0, 0], [0, cell_counts[0] / size, 0]])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(coarse, to_cells, (size, size), flags=flags, borderMode=cv2.BORDER_WRAP)


def sample_pattern(rng: RandomSampler, base_colour: np.ndarray) -> np.ndarray:
    """Return a tile [TILE_SIZE, TILE_SIZE, 3] of stripes, plaid, dots, flowers or blotches."""
    tile = np.tile(base_colour, (TILE_SIZE, TILE_SIZE, 1))
    inks = [sample_colour(rng) for _ in range(rng.integers(1, 5))]
    kind = rng.sample_weighted({"stripes": 3, "plaid": 2, "dots": 1, "floral": 3, "blotches": 2.5})
    for ink in inks:
        if kind in ("stripes", "plaid"):
            phase = np.arange(TILE_SIZE) * rng.sample_item((2, 4)) / TILE_SIZE + rng.uniform()
            band = phase % 1 < rng.uniform(0.1, 0.5)
            tile[band] += (ink - tile[band]) * (1 if kind == "stripes" else 0.5)
            tile[:, band] += (ink - tile[:, band]) * (0 if kind == "stripes" else 0.5)
        elif kind == "blotches":
            tile[sample_noise(rng, (9, 9)) > rng.uniform(0.2, 1)] = ink
        else:
            for x, y in rng.integers(8, TILE_SIZE - 8, (8, 2)).tolist():
                for angle in range(0, 180, 180 if kind == "dots" else 60):
                    axes = (5, 5) if kind == "dots" else (int(rng.integers(6, 16)), 4)
                    cv2.ellipse(tile, (x, y), axes, angle + x, 0, 360, ink.tolist(), -1)
    return np.ascontiguousarray(tile.swapaxes(0, 1)) if rng.sample_bernoulli(0.4) else tile


def _project_to_cloth(rest_positions: np.ndarray) -> np.ndarray:
    """Return cloth coordinates [N, 2] in metres. Depth is mixed in so that patterns do not streak along the sides."""
    x, y, z = rest_positions.T
    return np.stack([x + np.tanh(x * 8) * (0.12 - abs(z - 0.02)).clip(0) * 0.7, y], axis=1)


@cache
def _make_crease_tile(variant: int) -> np.ndarray:
    """Return the tilts [256, 256, 2] of ridges that bend, and fade in and out."""
    rng = RandomSampler(variant)
    height = np.zeros((256, 256), np.float32)
    for cell_counts in ((4, 14), (16, 5), (9, 9)):
        ridges = np.exp(-3 * sample_noise(rng, cell_counts, 256) ** 2)
        height += ridges * sample_noise(rng, (4, 4), 256).clip(0, 1) * rng.uniform(0.3, 1.2)
    return (np.dstack(np.gradient(height)[::-1]) * 3.5).clip(-0.9, 0.9).astype(np.float32)


def _sample_chest_print(textures: TextureLibrary, rng: RandomSampler) -> np.ndarray:
    """Return premultiplied RGBA [TILE_SIZE, TILE_SIZE, 4]: lettering, an image, a tie or a row of buttons."""
    rgba = np.zeros((TILE_SIZE, TILE_SIZE, 4), np.uint8)
    ink = (*(sample_colour(rng) * 255).tolist(), 255)
    kind = rng.sample_weighted({"words": 3, "pattern": 1.5, "photo": 1.5, "tie": 1, "buttons": 1})
    if kind in ("pattern", "photo"):
        radius = np.hypot(*(np.indices(rgba.shape[:2]) - TILE_SIZE / 2)) + sample_noise(rng, (4, 4)) * rng.uniform(
            0, 18
        )
        size = TILE_SIZE, TILE_SIZE
        image = (
            sample_crop(textures.panoramas, size, rng) if kind == "photo" else sample_pattern(rng, sample_colour(rng))
        )
        rgba[radius < 56] = np.dstack([image, np.ones(size)])[radius < 56] * 255
    elif kind == "tie":
        cv2.fillPoly(rgba, [np.array([(60, 0), (68, 0), (76, 115), (64, 127), (52, 115)])], ink)
    elif kind == "buttons":
        for y in range(8, TILE_SIZE, 28):
            cv2.circle(rgba, (64, y), 4, ink, -1)
    else:
        for line in range(rng.integers(1, 4)):
            word = "".join(rng.choice(list(string.ascii_uppercase), 5))
            cv2.putText(rgba, word, (6, 40 + 36 * line), cv2.FONT_HERSHEY_DUPLEX, 1.1, ink, 3)
    return rgba.astype(np.float32) / 255
