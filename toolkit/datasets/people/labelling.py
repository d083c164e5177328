"""Labelled people from the VALID library's characters, whose skin and clothes share one mesh and one texture."""

import cv2
import numpy as np

from exporters.asset import Mesh
from exporters.meshes import compute_area_normals
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.datasets.character import Character, sum_joint_weights
from toolkit.datasets.clipping import cut_by_alpha, sample_texels, split_mesh
from toolkit.datasets.people.person import ARMS, HANDS, Fabric, LabelledMesh, Person
from toolkit.pipeline.preprocess.observation import Layer

SKIN_DISTANCE = 13.0  # in CIELAB, with lightness counting less than hue
_SHOE_UVS = (0.765, 0.15), (1.01, 0.41)  # every character has the same texture layout
_LAB_WEIGHTS = np.array([0.4, 1.3, 0.8], np.float32)


def label_character(character: Character, *, feminine: bool) -> Person:
    """Tells skin from cloth and hair by the hands' colour, and garments apart by where their colour changes.

    The character is in the T-pose. Its largest part is the body; parts with another texture are hair.
    """
    character = character.move_to_ground()
    joints = character.frames[:, :3, 3]
    character = character.scale_and_translate(np.array([0, 0, -joints[JOINT_INDEX["LeftUpLeg"], 2]]))
    body = max(character.parts, key=lambda part: len(part.triangles))
    hips_y, ankle_y, head_y = joints[[JOINT_INDEX["LeftUpLeg"], JOINT_INDEX["LeftFoot"], JOINT_INDEX["Head"]], 1]
    lab = cv2.cvtColor(cv2.blur(body.texture, (5, 5)).astype(np.float32) / 255, cv2.COLOR_RGB2Lab) * _LAB_WEIGHTS
    skin_lab = np.median(sample_texels(lab, body.uvs[sum_joint_weights(body, HANDS) > 0.9]), axis=0)
    distance = np.linalg.norm(lab - skin_lab, axis=2)
    tint = (lab[..., 1] + 1j * lab[..., 2]) / complex(*skin_lab[1:])
    same_hue = (abs(np.angle(tint)) < 0.35) & (abs(tint) > 0.62) & (lab[..., 0] > 0.62 * skin_lab[0])
    skin_like = (distance < SKIN_DISTANCE) | same_hue
    skin_like = cv2.medianBlur(skin_like.astype(np.uint8), 15) > 0

    hands, rest = split_mesh(body, sum_joint_weights(body, HANDS) - 0.8)
    head, rest = split_mesh(rest, rest.positions[:, 1] - head_y + 0.03 + (rest.positions[:, 2] - 0.02).clip(0) * 0.7)
    brow_y = head.positions[:, 1].max() - 0.1
    face, scalp = split_mesh(head, brow_y - head.positions[:, 1] - (0.06 - head.positions[:, 2]).clip(0) * 3)
    on_shoe = ((rest.uvs > _SHOE_UVS[0]) & (rest.uvs < _SHOE_UVS[1])).all(axis=1) & (rest.positions[:, 1] < 0.4)
    feet, rest = split_mesh(rest, np.where(on_shoe, 1, 0.3 * ankle_y - rest.positions[:, 1]))
    skin = [hands, face, *(cut_by_alpha(mesh, skin_like).remesh_part(mesh) for mesh in (scalp, feet, rest))]
    hair, shoes, cloth = (cut_by_alpha(mesh, ~skin_like).remesh_part(mesh) for mesh in (scalp, feet, rest))

    x, y, z = cloth.positions.T
    bridging = y[(abs(x) < 0.012) & (z > 0.06) & (y < hips_y - 0.22) & (y > 0.4)]  # cloth between the thighs
    waist_y = (
        hips_y + 0.12
        if len(bridging)
        else _find_colour_boundary(cloth, lab, hips_y - 0.17, hips_y + 0.17, hips_y - 0.1)
    )
    top, lower = split_mesh(cloth, cloth.positions[:, 1] - waist_y + sum_joint_weights(cloth, ARMS))
    skirt, lower = split_mesh(lower, lower.positions[:, 1] - bridging.min(initial=9) + 0.01)
    pieces = [LabelledMesh(mesh, Layer.SKIN, Fabric.SKIN) for mesh in skin]
    pieces += [
        LabelledMesh(top, Layer.INNER_TOP, Fabric.SHIRT, (Layer.OUTER_TOP,)),
        LabelledMesh(lower, Layer.TROUSERS, Fabric.TROUSERS),
    ]
    pieces += [
        LabelledMesh(skirt, Layer.SKIRT, Fabric.SHIRT, (Layer.COAT_TAIL,)),
        LabelledMesh(shoes, Layer.SHOES, Fabric.SHOES),
    ]
    pieces.append(LabelledMesh(hair, Layer.HAIR, Fabric.HAIR, (Layer.SKIN,)))
    for part in character.parts:
        if part.texture is not body.texture:
            pieces.append(LabelledMesh(part, Layer.HAIR, Fabric.HAIR))
        elif part is not body and part.positions[:, 1].min() > brow_y - 0.05:  # eyes; teeth never show
            pieces.append(LabelledMesh(part, Layer.SKIN, Fabric.EYES))
    worn = tuple(piece for piece in pieces if len(piece.mesh.triangles))
    return Person(worn, character.frames, float(body.positions[:, 1].max()), feminine)


def _find_colour_boundary(cloth: Mesh, lab: np.ndarray, low: float, high: float, default: float) -> float:
    """The height between `low` and `high` that best parts the cloth into two colours, if they differ."""
    probes = np.random.default_rng(0).dirichlet((1, 1, 1), 12)
    heights = (cloth.positions[cloth.triangles, 1] @ probes.T).ravel()
    colours = sample_texels(lab, probes @ cloth.uvs[cloth.triangles]).reshape(-1, 3)
    areas = np.linalg.norm(compute_area_normals(cloth.positions, cloth.triangles), axis=1).repeat(len(probes))
    best, best_contrast = default, 5.0
    for height in np.arange(low + 0.01, high, 0.01):
        bands = [abs(heights - height - shift) < 0.04 for shift in (-0.04, 0.04)]
        if all(areas[band].sum() > 1e-3 for band in bands):
            below, above = (np.average(colours[band], axis=0, weights=areas[band]) for band in bands)
            if (contrast := float(np.linalg.norm(above - below))) > best_contrast:
                best, best_contrast = float(height), contrast
    return best
