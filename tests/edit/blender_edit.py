"""Edits a glb as an artist would: sculpts the body, and adds a prop in each of three ways.

Usage: blender_edit.py INPUT OUTPUT
"""

import sys

import bpy


def assign_material(name, colour):
    prop = bpy.context.object
    prop.name = name
    material = bpy.data.materials.new(name)
    material.node_tree.nodes["Principled BSDF"].inputs["Base Color"].default_value = (*colour, 1)
    prop.data.materials.append(material)
    return prop


bpy.ops.wm.read_factory_settings(use_empty=True)
bpy.context.scene.render.fps = 10
bpy.ops.import_scene.gltf(filepath=sys.argv[1])
armature = next(item for item in bpy.data.objects if item.type == "ARMATURE")
armature.data.pose_position = "REST"
for vertex in bpy.data.objects["Body"].data.vertices:
    vertex.co.y -= 0.5 * max(0, 0.5 - vertex.co.z)

bpy.ops.mesh.primitive_cone_add(radius1=0.2, depth=0.3, location=(0, 0, 1.65))
hat = assign_material("Hat", (1, 0, 0))
hat_to_world = hat.matrix_world.copy()
hat.parent = armature
hat.parent_type = "BONE"
hat.parent_bone = "Spine"
bpy.context.view_layer.update()
hat.matrix_world = hat_to_world

bpy.ops.mesh.primitive_uv_sphere_add(radius=0.1, location=(0.85, -0.2, 1.1))
glove = assign_material("Glove", (0, 1, 0))
glove.parent = armature
glove.vertex_groups.new(name="LeftHand").add(range(len(glove.data.vertices)), 1, "REPLACE")
glove.modifiers.new("Armature", "ARMATURE").object = armature

bpy.ops.mesh.primitive_torus_add(major_radius=0.18, minor_radius=0.04, location=(0, 0, 0.65))
assign_material("Belt", (0, 0, 1))

armature.data.pose_position = "POSE"
bpy.ops.export_scene.gltf(filepath=sys.argv[2])
