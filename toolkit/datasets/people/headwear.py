"""Samples hair, beards, glasses, hats, hoods and scarves. Lengths are in metres."""

import re
from dataclasses import replace

import numpy as np

from exporters.asset import Mesh
from toolkit.datasets.character import sum_joint_weights
from toolkit.datasets.clipping import clip_mesh, keep_triangles, recompute_normals
from toolkit.datasets.people.bodies import BODY_VERTEX_COUNT
from toolkit.datasets.people.person import ARMS, Fabric, LabelledMesh
from toolkit.datasets.people.primitives import build_rigid_mesh, make_box_grid, make_sphere_grid, make_tube_grid
from toolkit.datasets.people.tailoring import GarmentFitter
from toolkit.pipeline.preprocess.observation import Layer

SHORT_HAIR = ("short01", "short02", "short03", "short04", "afro01")
LONG_HAIR = ("long01", "long01", "long01", "bob01", "bob02", "braid01", "ponytail01", "afro01")
_SHORT_STYLES = re.compile("short|afro|braided_rows|grump|maxwell")  # among wardrobe_extra's


class HeadSampler:
    """Dresses the head of `skin`, whose left eye is at `eye` [3]."""

    def __init__(self, fitter: GarmentFitter, skin: Mesh, eye: np.ndarray) -> None:
        self.fitter = fitter
        self.rng = fitter.rng
        self.skin = skin
        self.eye = eye
        self.feminine = fitter.body.feminine
        vertices = fitter.body.vertices[:BODY_VERTEX_COUNT]
        skull = vertices[vertices[:, 1] > eye[1] + 0.025]
        self.centre = np.array([0, eye[1] + 0.015, (skull[:, 2].min() + skull[:, 2].max()) / 2])
        self.radii = skull.max(axis=0) - self.centre

    def sample_head(self, top_fabric: Fabric) -> tuple[list[LabelledMesh], list[LabelledMesh]]:
        """Return the pieces that lie over the shoulders, and those on the head. A hood may take `top_fabric`."""
        rng = self.rng
        on_shoulders = []
        style = rng.sample_weighted({"hair": 8, "hat": 1.4, "hood": 0.4, "headscarf": 1.0 if self.feminine else 0.05})
        if style == "headscarf":
            on_head = [self._build_covering(Fabric.HAT, rng.uniform(0, 0.35))]
            on_shoulders = [self._build_shawl()] if rng.sample_bernoulli(0.8) else []
        elif style == "hood":
            on_head = [
                self._build_covering(top_fabric if rng.sample_bernoulli(0.8) else Fabric.HAT, rng.uniform(0.4, 1))
            ]
        elif style == "hat":
            on_head = self._sample_hat()
        elif not self.feminine and rng.sample_bernoulli(0.07):
            on_head = []
        else:
            on_head = [LabelledMesh(mesh, Layer.HAIR, Fabric.HAIR) for mesh in self._sample_hair()]
        if not self.feminine and rng.sample_bernoulli(0.33):
            on_head.append(LabelledMesh(self._build_beard(), Layer.BEARD, Fabric.HAIR))
        if rng.sample_bernoulli(0.2):
            on_head += [LabelledMesh(mesh, Layer.GLASSES, Fabric.FRAME) for mesh in self._sample_glasses()]
        return on_shoulders, on_head

    def _fit_hair(self) -> Mesh:
        styles = self.fitter.library.list_category("hair")
        is_long = self.rng.sample_bernoulli(0.85 if self.feminine else 0.1)
        styles = tuple(name for name in styles if bool(_SHORT_STYLES.search(name)) != is_long)
        return self.fitter.fit_item((LONG_HAIR if is_long else SHORT_HAIR * 2) + styles)

    def _sample_hair(self) -> list[Mesh]:
        rng = self.rng
        hair = self._fit_hair()
        scale = 1 + rng.uniform(0, (0.3, 0.18, 0.1)) * rng.uniform() ** 2
        meshes = [replace(hair, positions=((hair.positions - self.centre) * scale + self.centre).astype(np.float32))]
        addition = rng.sample_weighted({None: 6, "locks": 1.6 if self.feminine else 0.2, "curls": 0.5, "bun": 0.5})
        if addition == "curls":
            centre = self.centre + np.array([0, rng.uniform(0, 0.02), -0.02])
            curls = self._build_ellipsoid(centre, self.radii + rng.uniform(0.02, 0.075), 0.1)
            curls = clip_mesh(curls, curls.positions[:, 1] - self.eye[1] + rng.uniform(0.03, 0.13))
            meshes.append(self._cut_out_face(curls, 0.06, open_below=True))
        elif addition == "locks":
            meshes.append(self._cut_out_face(self._build_locks(), rng.uniform(0.035, 0.07), open_below=True))
        elif addition == "bun":
            centre = self.centre + self.radii * (0, rng.uniform(0.3, 1.1), -rng.uniform(0.5, 1))
            meshes.append(self._build_ellipsoid(centre, rng.uniform(0.035, 0.055, 3), 0.08))
        return meshes

    def _build_locks(self) -> Mesh:
        """Long hair that falls in front of the shoulders and behind them."""
        rng = self.rng
        grid = make_sphere_grid(36) * (self.radii + rng.uniform(0.008, 0.025))
        fraction = np.linspace(0, 1, 18)[:, None]
        length = rng.uniform(0.14, 0.42)
        lock_scales = rng.uniform(0.75, 1, grid.shape[1])
        waves = rng.uniform(0, 0.07) * np.sin(fraction * length * 55 + rng.uniform(0, 2, len(lock_scales)))
        grid[18:] = grid[17] * (1 + rng.uniform(0.05, 0.6) * fraction**0.7 * lock_scales + waves)[..., None]
        grid[18:, :, 1] = -fraction * length * lock_scales
        grid[18:, :, 2] += np.tanh(grid[17, :, 2] * 40) * 0.42 * (fraction * length - 0.08).clip(0, 0.2)
        return build_rigid_mesh(self.centre + grid, "Head")

    def _sample_hat(self) -> list[LabelledMesh]:
        rng = self.rng
        rim_y = self.eye[1] + rng.uniform(0.025, 0.055)
        slope = rng.uniform(0, 0.35)

        def compute_height(mesh: Mesh) -> np.ndarray:
            return mesh.positions[:, 1] - rim_y - slope * (mesh.positions[:, 2] - self.centre[2] - 0.09)

        hair = self._fit_hair()
        hair = keep_triangles(hair, (compute_height(hair) < 0.005)[hair.triangles].all(axis=1))
        radii = self.radii + rng.uniform((0.014, 0.015, 0.012), (0.03, 0.06, 0.025))
        crown = self._build_ellipsoid(self.centre, radii, 0.015)
        meshes = [clip_mesh(crown, compute_height(crown))]
        style = rng.sample_weighted({"beanie": 3, "cap": 3, "brimmed": 2, "item": 1.5})
        if style == "item":
            meshes = [self.fitter.fit_item(("fedora01",))]
        elif style != "beanie":
            azimuth = np.linspace(-np.pi, np.pi, 40)
            brim = np.linspace(0, rng.uniform(0.03, 0.11), 4)[:, None]
            brim = brim * (np.cos(azimuth).clip(0) if style == "cap" else np.ones_like(azimuth))
            x = (0.9 * radii[0] + brim) * np.sin(azimuth)
            z = (0.9 * radii[2] + brim) * np.cos(azimuth)
            y = rim_y - self.centre[1] + slope * (z - 0.09) - 0.25 * brim
            meshes.append(build_rigid_mesh(self.centre + np.stack([x, y, z], axis=2), "Head"))
        return [LabelledMesh(hair, Layer.HAIR, Fabric.HAIR), *(LabelledMesh(m, Layer.HAT, Fabric.HAT) for m in meshes)]

    def _build_covering(self, fabric: Fabric, looseness: float) -> LabelledMesh:
        """Cloth around the head and the neck, from a tight headscarf at `looseness` 0 to a wide hood at 1."""
        rng = self.rng
        radii = self.radii + np.array([0.017, 0.04, 0.012]) + looseness * np.array([0.035, 0.04, 0.03])
        grid = make_sphere_grid(30)
        below = (-grid[..., 1]).clip(0)
        grid[..., ::2] /= np.sqrt(1 - 0.6 * below**2)[..., None]  # wide enough for the jaw and the neck
        grid[..., 1] -= below * rng.uniform(0.25, 0.5)
        folds = 1 + rng.uniform(0.01, 0.04) * np.sin(grid @ rng.normal(0, (5, 14, 5)))
        covering = build_rigid_mesh(self.centre - (0, 0.03, 0.005) + grid * radii * folds[..., None], "Head")
        covering = self._cut_out_face(covering, rng.uniform(0.04, 0.06) + 0.02 * looseness, open_below=False)
        return LabelledMesh(covering, Layer.HEAD_COVERING, fabric)

    def _build_shawl(self) -> LabelledMesh:
        """The end of a headscarf, over the shoulders and the chest."""
        bodysuit = self.fitter.bodysuit
        offsets = bodysuit.positions - self.fitter.body.get_joint_position("Neck")
        radii = self.rng.uniform((0.1, 0.09, 0.3), (0.23, 0.33, 0.3))
        shawl = clip_mesh(bodysuit, 1 - np.linalg.norm(offsets / radii, axis=1) - sum_joint_weights(bodysuit, ARMS) / 4)
        return LabelledMesh(self.fitter.offset_garment(shawl, 0.022), Layer.HEAD_COVERING, Fabric.HAT)

    def _build_beard(self) -> Mesh:
        """A shell over the jaw, from a close beard to one that hangs over the chest."""
        rng = self.rng
        x, y, z = (self.skin.positions - (0, *self.eye[1:])).T
        cheek_line = rng.uniform(-0.056, -0.047) + 6 * x**2 - y
        lips = 0.01 * (np.hypot(x / 0.024, (y + 0.071) / 0.007) - 1)
        half_width = rng.uniform(0.03, 0.045) if rng.sample_bernoulli(0.2) else 0.085
        field = np.min([cheek_line, lips, y + 0.135, z + 0.075, half_width - abs(x)], axis=0)
        beard = clip_mesh(self.skin, field)
        chin_weight = ((self.eye[1] - 0.07 - beard.positions[:, 1]) / 0.05).clip(0, 1)[:, None]
        length = 0.11 * rng.uniform() ** 3
        roughness = 0.5 + 0.5 * np.sin(beard.positions @ rng.normal(0, 200, 3))[:, None]
        positions = beard.positions + beard.normals * (
            0.002 + length * (0.03 + chin_weight * (0.15 + 0.08 * roughness))
        )
        positions += length * chin_weight**2 * np.array([0, -0.8, 0.35])
        return recompute_normals(replace(beard, positions=positions.astype(np.float32), texture=beard.texture[:1, :1]))

    def _sample_glasses(self) -> list[Mesh]:
        meshes = [self.fitter.fit_item(self.fitter.library.list_category("glasses"))]
        if self.rng.sample_bernoulli(0.45):  # dark lenses
            half_extent = (0.028, self.rng.uniform(0.016, 0.025), 0.002)
            for sign in (1, -1):
                centre = (self.eye + np.array([0.003, -0.003, 0.022])) * (sign, 1, 1)
                meshes.append(build_rigid_mesh(make_box_grid(centre, half_extent, 0.7), "Head"))
        return meshes

    def _build_ellipsoid(self, centre: np.ndarray, radii: np.ndarray, roughness: float) -> Mesh:
        sphere = make_sphere_grid(30)
        noise = roughness * self.rng.uniform(-1, 1, (*sphere.shape[:2], 1))
        return build_rigid_mesh(centre + sphere * radii * (1 + noise), "Head")

    def _cut_out_face(self, mesh: Mesh, forehead_height: float, *, open_below: bool) -> Mesh:
        x, y, z = (mesh.positions - (0, self.eye[1] - 0.03, self.eye[2])).T
        outside = np.hypot(x / 0.068, (y.clip(0) if open_below else y) / (forehead_height + 0.035)) - 1
        return clip_mesh(mesh, np.maximum(outside, (-z - 0.075) * 15))


def build_neck_roll(fitter: GarmentFitter, top: LabelledMesh) -> LabelledMesh:
    """A roll of cloth around the neck: the hood of `top` worn down, or a scarf."""
    rng = fitter.rng
    is_hood = rng.sample_bernoulli(0.7)
    azimuth = np.linspace(0, 2 * np.pi, 25)
    rearness = (1 - np.cos(azimuth)) / 2
    thickness = rng.uniform(0.035, 0.06) * (0.25 + 0.75 * rearness**0.5 if is_hood else np.full(len(azimuth), 0.7))
    path = np.stack([0.095 * np.sin(azimuth), 0.08 * rearness - 0.06, 0.02 + 0.105 * np.cos(azimuth)], axis=1)
    thickness = thickness * (1 + 0.1 * np.sin(azimuth * rng.integers(4, 9)))
    mesh = build_rigid_mesh(make_tube_grid(fitter.body.get_joint_position("Neck") + path, thickness), "Spine2")
    return replace(top, mesh=mesh) if is_hood else LabelledMesh(mesh, Layer.OUTER_TOP, Fabric.HAT, (Layer.INNER_TOP,))
