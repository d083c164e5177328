"""Samples shoes, boots, sandals and high heels. Lengths are in metres."""

from dataclasses import dataclass, replace

import numpy as np

from exporters.asset import Mesh
from toolkit.body.skeleton import SIDES
from toolkit.datasets.clipping import clip_mesh
from toolkit.datasets.people.person import Fabric, LabelledMesh
from toolkit.datasets.people.poses import make_rotation
from toolkit.datasets.people.primitives import build_rigid_mesh, make_tube_grid
from toolkit.datasets.people.tailoring import GarmentFitter
from toolkit.pipeline.preprocess.observation import Layer

SHOES = (*(f"shoes0{n}" for n in range(1, 7)), "WinterBoots")
_LEATHER_THICKNESS = 0.007


@dataclass(frozen=True)
class Footwear:
    pieces: list[LabelledMesh]
    hides_feet: bool
    heel_degrees: float = 0.0


def sample_footwear(fitter: GarmentFitter) -> Footwear:
    rng = fitter.rng
    feminine = fitter.body.feminine
    style = rng.sample_weighted({"shoes": 7, "boots": 0.6, "open": 4.5 if feminine else 0.5, "barefoot": 0.4})
    if style == "barefoot":
        return Footwear([], hides_feet=False)
    if style == "shoes":
        meshes = [fitter.fit_item(SHOES * 2 + fitter.library.list_category("shoes"))]
        if rng.sample_bernoulli(0.6):  # without their socks
            meshes = [clip_mesh(meshes[0], fitter.ankle_y + rng.uniform(0.01, 0.04) - meshes[0].positions[:, 1])]
    else:
        meshes = [_cut_from_bodysuit(fitter, is_boot=style == "boots")]
    heel_degrees = rng.uniform(14, 38) if feminine and style != "shoes" and rng.sample_bernoulli(0.65) else 0.0
    if heel_degrees:
        meshes += _build_heels(fitter, heel_degrees)
    return Footwear([LabelledMesh(mesh, Layer.SHOES, Fabric.SHOES) for mesh in meshes], style != "open", heel_degrees)


def _cut_from_bodysuit(fitter: GarmentFitter, *, is_boot: bool) -> Mesh:
    rng = fitter.rng
    _, y, z = fitter.bodysuit.positions.T
    if is_boot:
        field = rng.uniform(fitter.ankle_y + 0.03, fitter.knee_y - 0.05) - y
    else:
        forward = z - fitter.body.get_joint_position("LeftFoot")[2]
        straps = 0.015 * np.sin(forward * rng.uniform(40, 90) + rng.uniform(0, 6))
        upper = straps if rng.sample_bernoulli(0.4) else forward - 0.1
        field = np.minimum(np.maximum(rng.uniform(0.012, 0.04) - y, upper), fitter.ankle_y - y)
    shoes = clip_mesh(fitter.bodysuit, field)
    return replace(shoes, positions=shoes.positions + np.float32(_LEATHER_THICKNESS) * shoes.normals)


def _build_heels(fitter: GarmentFitter, heel_degrees: float) -> list[Mesh]:
    """Each heel is vertical, and reaches the floor, once the foot is pitched by `heel_degrees`."""
    radii = np.linspace(0.024, fitter.rng.uniform(0.004, 0.02), 2)
    heels = []
    for side in SIDES:
        ankle, toe = (fitter.body.get_joint_position(side + name) for name in ("Foot", "ToeBase"))
        top = np.array([ankle[0], 0.01, ankle[2] - 0.025])
        height = (toe[2] - top[2]) * np.sin(np.radians(heel_degrees)) + 0.015
        bottom = top - height * make_rotation(heel_degrees)[1]
        heels.append(build_rigid_mesh(make_tube_grid([top, bottom], radii), f"{side}Foot"))
    return heels
