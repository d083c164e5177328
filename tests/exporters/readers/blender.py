"""Imports files into one Blender scene, plays it, and saves what each file shows as FILE.npz, with +Y up.

Usage: blender.py FRAMES_PER_SECOND FRAME,FRAME,... FILE...
"""

import sys

import bpy
import numpy as np
from meshopt_bridge import bind_meshopt_decoder

TO_Y_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


def import_file(path):
    """Return the file's objects by name, without the suffix that Blender adds to repeated names."""
    existing = set(bpy.data.objects)
    (bpy.ops.import_scene.gltf if path.endswith(".glb") else bpy.ops.wm.usd_import)(filepath=path)
    # A mesh takes precedence over the empty of the same name that its animated morph weights cause.
    objects = sorted(set(bpy.data.objects) - existing, key=lambda item: item.type != "EMPTY")
    return {item.name.split(".")[0]: item for item in objects}


def get_corner_positions(body):
    body = body.evaluated_get(bpy.context.evaluated_depsgraph_get())
    points = np.array([body.matrix_world @ vertex.co for vertex in body.data.vertices])
    return points[[loop.vertex_index for loop in body.data.loops]] @ TO_Y_UP


def describe_objects(objects, frames):
    drawables = [name for name, item in objects.items() if item.type in ("MESH", "POINTCLOUD") and item.visible_get()]
    result = {"drawables": sorted(drawables)}
    if (body := objects.get("Body")) is None:
        return result
    armature = next(item for item in objects.values() if item.type == "ARMATURE")
    nodes = body.material_slots[0].material.node_tree.nodes
    surface = next(node for node in nodes if node.type == "BSDF_PRINCIPLED")
    image = surface.inputs["Base Color"].links[0].from_node.image
    if image.packed_file is None:
        image.pack()
    result |= {
        "uvs": np.array([corner.uv for corner in body.data.uv_layers[0].data]) * (1, -1) + (0, 1),
        "texture_file": np.frombuffer(image.packed_file.data, np.uint8),
        "metallic": surface.inputs["Metallic"].default_value,
        "joint_names": [bone.name for bone in armature.pose.bones],
    }
    for frame in frames:
        bpy.context.scene.frame_set(frame)
        joints = np.array([armature.matrix_world @ bone.head for bone in armature.pose.bones])
        result.setdefault("joints", []).append(joints @ TO_Y_UP)
        result.setdefault("corners", []).append(get_corner_positions(body))
        if "Socket" in objects:
            result.setdefault("socket", []).append(np.array(objects["Socket"].matrix_world.translation) @ TO_Y_UP)
    return result


bpy.ops.wm.read_factory_settings(use_empty=True)
bind_meshopt_decoder()
bpy.context.scene.render.fps = int(sys.argv[1])
objects_by_path = {path: import_file(path) for path in sys.argv[3:]}
for path, objects in objects_by_path.items():
    np.savez(f"{path}.npz", **describe_objects(objects, map(int, sys.argv[2].split(","))))
