"""Writes an asset's mesh as VRM 1.0: a glb with humanoid, expressions, look-at and spring bones."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from exporters.asset import Asset, AssetError, Json, Skeleton
from exporters.gaussians import matrix_to_quaternion_wxyz
from exporters.gltf.properties import add_unique
from exporters.gltf.writer import GlbWriter
from exporters.vrm.expressions import create_expressions
from exporters.vrm.humanoid import compute_t_pose, map_bones

LICENCE_URL = "https://vrm.dev/licenses/1.0/"  # required; its default terms permit nothing to other people
DEFAULT_EYE_OFFSET = (0.0, 0.06, 0.08)  # metres from the head joint, for a rig without eye joints
FOREARM_TWIST_WEIGHT = 0.7  # the fraction of the hand's roll
MAX_GAZE_DEGREES = {"HorizontalInner": 25, "HorizontalOuter": 30, "VerticalDown": 20, "VerticalUp": 15}


def write_vrm(asset: Asset, path: Path) -> None:
    """Write a valid asset on the mixamo rig, without splats, clips and levels of detail.

    The nodes are in the T-pose, while the inverse bind matrices keep the bind pose, so the mesh is skinned only once.
    """
    bones = map_bones(asset.skeleton)
    if asset.mesh is None or asset.skeleton is None:
        raise AssetError("VRM holds a mesh, and there is none")
    writer = GlbWriter(replace(asset, splats=None, clips=(), lods=(), is_compressed=False))
    document = writer.document
    for node, local in zip(document["nodes"], compute_t_pose(asset.skeleton, bones), strict=False):
        node["translation"] = local[:3, 3].tolist()
        node["rotation"] = np.roll(matrix_to_quaternion_wxyz(local[:3, :3]), -1).tolist()
    meta = {"name": path.stem, "authors": [asset.copyright or "Unknown"], "licenseUrl": LICENCE_URL}
    extensions = {
        "VRMC_vrm": {
            "meta": meta | ({"copyrightInformation": asset.copyright} if asset.copyright else {}),
            "humanoid": {"humanBones": {bone: {"node": joint} for bone, joint in bones.items()}},
            "lookAt": _create_look_at(asset.skeleton, bones),
            "expressions": create_expressions(writer.get_target_names()),
        }
    }
    for side in ("Left", "Right"):  # the upper arm's twist joint needs a negative weight, which VRM does not allow
        if (name := f"{side}ForeArmTwist") in asset.skeleton.names:
            roll = {"source": bones[f"{side.lower()}Hand"], "rollAxis": "X", "weight": FOREARM_TWIST_WEIGHT}
            node = document["nodes"][asset.skeleton.names.index(name)]
            node["extensions"] = {"VRMC_node_constraint": {"specVersion": "1.0", "constraint": {"roll": roll}}}
            add_unique(document, ("extensionsUsed",), "VRMC_node_constraint")
    if asset.spring_chains:
        # Springs are simulated relative to this node. In the world's frame, drag would blow a skirt off running legs.
        centre = len(document["nodes"])
        document["scenes"][0]["nodes"].remove(0)
        writer.add_node({"name": "Root", "children": [0]}, None)
        extensions["VRMC_springBone"] = _create_spring_bones(asset, asset.skeleton.names, centre)
    for name, extension in extensions.items():
        document.setdefault("extensions", {})[name] = {"specVersion": "1.0"} | extension
        add_unique(document, ("extensionsUsed",), name)
    writer.save(path)


def _create_look_at(skeleton: Skeleton, bones: dict[str, int]) -> Json:
    offset = np.array(DEFAULT_EYE_OFFSET)
    if eyes := [bones[name] for name in ("leftEye", "rightEye") if name in bones]:
        centre = skeleton.joint_to_world[eyes, :, 3].mean(axis=0)
        offset = np.linalg.solve(skeleton.joint_to_world[bones["head"]], centre)[:3]
    ranges = {f"rangeMap{name}": {"inputMaxValue": 2 * d, "outputScale": d} for name, d in MAX_GAZE_DEGREES.items()}
    return {"type": "bone", "offsetFromHeadBone": offset.tolist()} | ranges


def _create_spring_bones(asset: Asset, joint_names: tuple[str, ...], centre: int) -> Json:
    extension: Json = {}
    for collider in asset.colliders:
        start, end = list(map(float, collider.start)), list(map(float, collider.end))
        sphere = {"offset": start, "radius": float(collider.radius)}
        shape = {"sphere": sphere} if start == end else {"capsule": sphere | {"tail": end}}
        extension.setdefault("colliders", []).append({"node": joint_names.index(collider.joint), "shape": shape})
    for chain in asset.spring_chains:
        values = {"hitRadius": chain.radius, "stiffness": chain.stiffness, "gravityPower": chain.gravity}
        settings = {key: float(value) for key, value in (values | {"dragForce": chain.drag}).items()}
        joints = [{"node": joint_names.index(name)} | settings for name in chain.joints]
        spring: Json = {"name": chain.name, "center": centre, "joints": joints}
        if chain.colliders:
            group = {"colliders": list(map(int, chain.colliders))}
            spring["colliderGroups"] = [add_unique(extension, ("colliderGroups",), group)]
        extension.setdefault("springs", []).append(spring)
    return extension
