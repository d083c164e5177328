"""A synthetic person in one pose, with their skirt draped and their props in position."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from exporters.asset import Mesh
from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import JOINT_INDEX, SIDES
from toolkit.datasets.character import Character, get_weight_matrix
from toolkit.datasets.people.appearance import Appearance
from toolkit.datasets.people.drape import drape_skirt
from toolkit.datasets.people.person import LIMB_OF_JOINT, Fabric, LabelledMesh, Person
from toolkit.datasets.people.poses import ACTIVITIES, make_rotation, sample_pose, sample_recorded_pose
from toolkit.datasets.people.props import sample_carried_object, sample_seat
from toolkit.datasets.people.textures import NORMAL_MAP_Y_SIGN
from toolkit.datasets.rendering import VisibleSurface, sample_texture
from toolkit.datasets.sampling import RandomSampler
from toolkit.pipeline.preprocess.observation import Layer, Limb, Material

_CARRIED_PROBABILITY = 0.16
_SEAT_PROBABILITY = 0.9
_ACTIVITY_WEIGHTS = {**ACTIVITIES, "stand": 0.4, "walk": 0.09, "sit": 0.09, "recorded": 0.5}
_MAX_LIFT_METRES = {"jump": 0.4, "run": 0.08}
_CREASED_FABRICS = (Fabric.SHIRT, Fabric.JACKET, Fabric.TROUSERS, Fabric.SKIRT, Fabric.HAT)
_JOINT_TO_LIMB = np.eye(len(Limb), dtype=np.float32)[LIMB_OF_JOINT]
_LIMB_OF_MATERIAL = {Material.HAIR: Limb.HEAD, Material.SKIRT: Limb.TORSO, Material.CARRIED: Limb.BACKGROUND}
# A top's hem may follow the legs, its collar the head and its cuffs the hands.
_LIMB_OF_TOP = np.array([Limb.TORSO] * 3 + [Limb.LEFT_ARM, Limb.RIGHT_ARM] * 2 + [Limb.TORSO] * 2)


@dataclass(frozen=True)
class PosedScene:
    pieces: tuple[LabelledMesh, ...]  # what the person wears, then what they carry, then their seat
    character: Character  # one posed part for each piece
    activity: str
    worn_count: int
    seat_count: int

    @classmethod
    def sample_from_person(
        cls, person: Person, recorded_poses: np.ndarray, rng: RandomSampler, activity: str | None = None
    ) -> Self:
        """Pose `person` for `activity`, by default a random one. `recorded_poses` are rotation vectors [N, 22, 3]."""
        activity = activity or rng.sample_weighted(_ACTIVITY_WEIGHTS)
        if activity == "recorded":
            pose = sample_recorded_pose(person.proportions, recorded_poses, rng)
        else:
            pose = sample_pose(person.proportions, activity, rng)
        for side in SIDES:
            pose[JOINT_INDEX[f"{side}Foot"]] @= make_rotation(person.heel_degrees)
            pose[JOINT_INDEX[f"{side}ToeBase"]] @= make_rotation(-person.heel_degrees)
        posed = person.character.apply_pose(pose)
        lift = rng.uniform(0, _MAX_LIFT_METRES.get(activity, 0)) - posed.positions[:, 1].min()
        posed = posed.scale_and_translate(np.array([0, lift, 0]))
        skirts = []
        if person.skirt:
            sway = rng.normal(0, 0.03 if activity == "stand" else 0.1, 2)
            mesh = drape_skirt(person, person.skirt, posed, (sway[0], sway[1]))
            skirts.append(LabelledMesh(mesh, person.skirt.layer, person.skirt.fabric))
        carried = sample_carried_object(posed, rng) if rng.sample_bernoulli(_CARRIED_PROBABILITY) else []
        seat = sample_seat(posed, rng) if activity == "sit" and rng.sample_bernoulli(_SEAT_PROBABILITY) else []
        added = [*skirts, *carried, *seat]
        character = Character((*posed.parts, *(piece.mesh for piece in added)), posed.frames)
        return cls((*person.pieces, *added), character, activity, len(person.pieces) + len(skirts), len(seat))

    def evaluate_materials(self, visible: VisibleSurface, appearance: Appearance) -> tuple[np.ndarray, np.ndarray]:
        """Return the sRGB albedo [N, 3] and normals [N, 3] of the visible points, which may omit the last pieces."""
        rest_positions = visible.interpolate_vertices(np.concatenate([piece.mesh.positions for piece in self.pieces]))
        albedo = visible.sample_albedo()
        normals = visible.get_normals()
        first_triangle = 0
        for piece, part, span in zip(self.pieces, self.character.parts, visible.spans, strict=False):
            if span.stop > span.start:
                albedo[span] = appearance.compute_albedo(piece, albedo[span], rest_positions[span])
                if piece.normal_map is not None:
                    triangles = visible.triangle[span] - first_triangle
                    normals[span] += _compute_normal_offsets(part, piece.normal_map, triangles, visible.uvs[span])
                elif piece.fabric in _CREASED_FABRICS and piece.layer is not Layer.OBJECT:
                    normals[span, :2] += appearance.compute_crease_tilts(rest_positions[span])
            first_triangle += len(part.triangles)
        return albedo.clip(0, 1), normalise_vectors(normals)

    def compute_limbs(self, visible: VisibleSurface) -> np.ndarray:
        """Return the `Limb` [N] of each visible point."""
        weights = np.concatenate([get_weight_matrix(piece.mesh) @ _JOINT_TO_LIMB for piece in self.pieces])
        limbs = visible.interpolate_vertices(weights).argmax(axis=1)
        for piece, span in zip(self.pieces, visible.spans, strict=True):
            if piece.fabric is not Fabric.PHOTOGRAPHIC:
                is_top = piece.material is Material.TOP
                limbs[span] = (
                    _LIMB_OF_TOP[limbs[span]] if is_top else _LIMB_OF_MATERIAL.get(piece.material, limbs[span])
                )
        return limbs


def _compute_normal_offsets(mesh: Mesh, normal_map: np.ndarray, triangles: np.ndarray, uvs: np.ndarray) -> np.ndarray:
    """Return the tangential part [N, 3] of a tangent-space normal map, at `uvs` [N, 2] on `triangles` [N]."""
    edges, uv_edges = (np.diff(values[mesh.triangles], axis=1) for values in (mesh.positions, mesh.uvs))
    (du1, dv1), (du2, dv2) = uv_edges.transpose(1, 2, 0)[..., None]
    orientation = np.sign(du1 * dv2 - du2 * dv1)
    tangents = normalise_vectors(orientation * (dv2 * edges[:, 0] - dv1 * edges[:, 1]))
    bitangents = normalise_vectors(orientation * (du1 * edges[:, 1] - du2 * edges[:, 0]))
    tilts = sample_texture(normal_map, uvs) * np.float32(1 / 127.5) - 1
    return tilts[:, :1] * tangents[triangles] + NORMAL_MAP_Y_SIGN * tilts[:, 1:2] * bitangents[triangles]
