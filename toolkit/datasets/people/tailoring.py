"""Mesh operations on garments around one body: cutting, offsetting and layering."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from exporters.asset import Mesh
from toolkit.body.skeleton import JOINT_INDEX, get_t_pose
from toolkit.datasets.character import Character, sum_joint_weights
from toolkit.datasets.clipping import clip_mesh, keep_triangles, recompute_normals, weld_vertices
from toolkit.datasets.people.bodies import BaseBody
from toolkit.datasets.people.drape import drape_top
from toolkit.datasets.people.garment_library import GarmentLibrary
from toolkit.datasets.people.person import ARMS, HANDS, Fabric, LabelledMesh
from toolkit.datasets.sampling import RandomSampler
from toolkit.geometry.mesh import build_adjacency_matrix

_LAYER_GAP_METRES = 0.009
_SMOOTHING_ITERATIONS = 2


class GarmentFitter:
    """Lengths are in metres, and heights are those of the body's rest pose."""

    def __init__(self, library: GarmentLibrary, body: BaseBody, rng: RandomSampler) -> None:
        self.library = library
        self.body = body
        self.rng = rng
        self.bodysuit = _fill_concavities(library.load_base_group("helper-tights").fit_to_body(body))
        self._bodysuit_tree = KDTree(self.bodysuit.positions)
        self.hips_y, self.knee_y, self.ankle_y = (
            body.get_joint_position(f"Left{name}")[1] for name in ("UpLeg", "Leg", "Foot")
        )
        self.waist_y = self.hips_y + rng.uniform(0.1, 0.18)

    def fit_item(self, names: tuple[str, ...]) -> Mesh:
        """Fit one of the named items, drawn from this side of the split."""
        return self.library.load_item(self.rng.sample_item(self.library.filter_split(names))).fit_to_body(self.body)

    def select_panels(self, suit: Mesh, *, upper: bool) -> Mesh:
        """Return the connected components of an outfit that lie mostly above the hips, or the others."""
        _, welded = weld_vertices(suit)
        _, panel = connected_components(build_adjacency_matrix(welded[suit.triangles], welded.max() + 1))
        panel = panel[welded]
        heights = suit.positions[:, 1] + sum_joint_weights(suit, ARMS)
        top_y = np.full(panel.max() + 1, -np.inf)
        np.maximum.at(top_y, panel, heights)
        bottom_y = np.full(panel.max() + 1, np.inf)
        np.minimum.at(bottom_y, panel, suit.positions[:, 1])
        if ((top_y > self.hips_y + 0.3) & (bottom_y < self.hips_y - 0.3)).any():  # modelled as one piece
            above = heights - self.hips_y - 0.03
            return clip_mesh(suit, above if upper else 0.02 - above)
        is_upper = (top_y > self.hips_y + 0.22) | (bottom_y > self.hips_y + 0.12)
        return keep_triangles(suit, is_upper[panel[suit.triangles[:, 0]]] == upper)

    def cut_top(self, sleeve_fraction: float, hem_y: float, neckline_depth: float) -> Mesh:
        """Cut a top from the bodysuit. `sleeve_fraction` runs from 0 at the shoulder to 1 at the wrist."""
        x, y, z = self.bodysuit.positions.T
        neck = self.body.get_joint_position("Neck")
        arm_weights = sum_joint_weights(self.bodysuit, ARMS)
        scoop = neckline_depth * (z > neck[2]) * (1 - (abs(x) / 0.1).clip(0, 1) ** self.rng.uniform(1, 3))
        collar = neck[1] + self.rng.uniform(-0.01, 0.02) - 0.5 * (z - neck[2]).clip(-0.02, 0.08) - scoop - y
        cuff = np.where(arm_weights > 0.05, (sleeve_fraction - self._compute_arm_fraction(self.bodysuit)) * 0.5, 1)
        return clip_mesh(self.bodysuit, np.min([collar, cuff, y - hem_y + arm_weights], axis=0))

    def cut_trousers(self, hem_y: float) -> Mesh:
        y = self.bodysuit.positions[:, 1]
        field = np.minimum(y - hem_y, self.waist_y - 0.01 - y) - sum_joint_weights(self.bodysuit, ARMS)
        return clip_mesh(self.bodysuit, field)

    def offset_top(self, top: Mesh, offset: float, *, loose: bool) -> Mesh:
        """Drape a top from the chest and offset it; a loose one may also get wide sleeves."""
        rng = self.rng
        arm_fraction = self._compute_arm_fraction(top).clip(0, 1)
        profile = np.sin(np.pi * arm_fraction ** rng.uniform(0.7, 2)) if rng.sample_bernoulli(0.6) else arm_fraction
        sleeve_offset = rng.uniform(0.01, 0.05) * (loose and rng.sample_bernoulli(0.35))
        below_neck = ((self.body.get_joint_position("Neck")[1] - top.positions[:, 1]) / 0.15).clip(0.4, 1)
        offsets = offset * below_neck * (1 - 0.5 * arm_fraction) + sleeve_offset * profile * sum_joint_weights(
            top, ARMS
        )
        chest = self.body.get_joint_position("Spine2") + np.array([0, 0.06, 0.05])
        return self.offset_garment(
            drape_top(top, chest, rng.uniform(0.6, 1) if loose else rng.uniform(0, 0.5)), offsets
        )

    def offset_garment(self, mesh: Mesh, offsets: np.ndarray | float) -> Mesh:
        """Move a mesh off the body by `offsets` (one, or [V]), and wrinkle it in proportion."""
        frequencies = self.rng.normal(0, (25, 45, 25), (5, 3))
        wrinkles = np.sin(mesh.positions @ frequencies.T + self.rng.uniform(0, 7, 5)).mean(axis=1)
        distances = offsets + np.clip(offsets, 0, 0.015) * wrinkles
        positions = mesh.positions + self._get_body_normals(mesh.positions) * distances[:, None]
        return recompute_normals(replace(mesh, positions=positions.astype(np.float32)))

    def resolve_intersections(self, pieces: list[LabelledMesh]) -> list[LabelledMesh]:
        """Push each piece beneath those that come after it."""
        result = []
        outer = np.zeros((0, 3))
        for piece in reversed(pieces):
            mesh = piece.mesh
            if len(outer):
                movable = np.flatnonzero(sum_joint_weights(mesh, [JOINT_INDEX["Head"], *HANDS]) < 0.5)
                tree = KDTree(outer, balanced_tree=False)
                distance, nearest = tree.query(mesh.positions[movable], distance_upper_bound=0.04)
                covered = movable[distance < 1]
                points = mesh.positions[covered]
                normals = mesh.normals[covered] if piece.fabric is Fabric.SKIN else self._get_body_normals(points)
                offset = points - outer[nearest[distance < 1]]
                height = np.einsum("ij,ij->i", offset, normals)
                falloff = (2.5 - np.linalg.norm(offset - height[:, None] * normals, axis=1) / 0.008).clip(0, 1)
                positions = mesh.positions.copy()
                positions[covered] -= normals * ((height + _LAYER_GAP_METRES).clip(0) * falloff)[:, None]
                mesh = replace(mesh, positions=positions)
            result.append(replace(piece, mesh=mesh))
            outer = np.concatenate([outer, mesh.positions, mesh.positions[mesh.triangles].mean(axis=1)])
        return result[::-1]

    def _compute_arm_fraction(self, mesh: Mesh) -> np.ndarray:
        t_posed = Character((mesh,), self.body.joint_to_world).apply_pose(get_t_pose())
        shoulder, wrist = t_posed.frames[[JOINT_INDEX["LeftArm"], JOINT_INDEX["LeftHand"]], 0, 3]
        return (abs(t_posed.positions[:, 0]) - shoulder) / (wrist - shoulder)

    def _get_body_normals(self, points: np.ndarray) -> np.ndarray:
        return self.bodysuit.normals[self._bodysuit_tree.query(points, k=3)[1]].mean(axis=1)


def split_at_height(mesh: Mesh, height: float, overlap: float = 0.0) -> tuple[Mesh, Mesh]:
    """Return the part above `height`, with the sleeves and `overlap` metres more, and the part below it."""
    above = mesh.positions[:, 1] - height + sum_joint_weights(mesh, ARMS)
    return clip_mesh(mesh, above + overlap), clip_mesh(mesh, -above)


def _fill_concavities(mesh: Mesh) -> Mesh:
    """Smooth outwards only, as cloth spans the body's concavities."""
    first, welded = weld_vertices(mesh)
    adjacency = build_adjacency_matrix(welded[mesh.triangles], len(first))
    average = sparse.diags_array(1 / adjacency.sum(axis=1)) @ adjacency
    positions = mesh.positions[first]
    normals = mesh.normals[first]
    for _ in range(_SMOOTHING_ITERATIONS):
        step = average @ positions - positions
        positions = positions + normals * np.einsum("ij,ij->i", step, normals).clip(0)[:, None]
    return recompute_normals(replace(mesh, positions=positions[welded].astype(np.float32)))
