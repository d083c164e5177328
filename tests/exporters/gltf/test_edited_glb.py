"""What users add to a glb is kept or named."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from exporters import read_asset
from exporters.asset import Skeleton
from exporters.nodes import replace_skeleton
from tests.exporters.helpers import append_buffer_view, find_khronos_messages, load_glb, save_asset, save_glb
from toolkit.export import export_asset

EXTRAS = {"id": 7, "tags": ["a", None, 2], "empty": {}, "camera": 5, "extensions": {"own": 1}}
CAMERA = {"type": "perspective", "perspective": {"yfov": 0.5, "znear": 0.1}}
LIGHT = {"type": "point", "intensity": 3}
PROP_MATERIAL = {
    "name": "Steel",
    "alphaMode": "BLEND",
    "pbrMetallicRoughness": {"baseColorFactor": [0.5, 0.25, 0.125, 0.5], "metallicFactor": 0.75},
}
HAND, BODY, SOCKET = 3, 5, 6  # node indices


@pytest.fixture
def edited_path(animated_avatar, tmp_path):
    path = save_asset(animated_avatar, tmp_path / "edited.glb")
    document, binary = load_glb(path)
    nodes = document["nodes"]
    primitive = document["meshes"][1]["primitives"][0]
    attributes = {name: primitive["attributes"][name] for name in ("POSITION", "NORMAL")}
    document["meshes"].append(
        {"name": "Blade", "primitives": [{"attributes": attributes, "indices": primitive["indices"], "material": 1}]}
    )
    nodes[HAND]["children"] = [SOCKET]
    nodes.append({"name": "Weapon Socket", "translation": [0, 0.05, 0], "children": [SOCKET + 1]})
    nodes.append({"name": "Sword", "mesh": 2, "scale": [-0.5, 0.25, 2]})
    nodes.append({"name": "Rig", "camera": 0, "extensions": {"KHR_lights_punctual": {"light": 0}}})
    nodes[BODY]["name"] = "Hero"
    document["scenes"][0]["nodes"].append(SOCKET + 2)
    stream = io.BytesIO()
    Image.new("RGB", (2, 2), (128, 128, 255)).save(stream, "png")
    view = append_buffer_view(document, binary, stream.getvalue())
    document["images"].append({"mimeType": "image/png", "bufferView": view})
    document["textures"].append({"source": 1})
    document["materials"][0] |= {"alphaMode": "MASK", "alphaCutoff": 0.25, "doubleSided": False}
    document["materials"][0]["extensions"] = {"KHR_materials_sheen": {"sheenColorTexture": {"index": 1}}}
    document["materials"].append(PROP_MATERIAL)
    document["cameras"] = [CAMERA]
    document["extensions"] = {"KHR_lights_punctual": {"lights": [LIGHT]}}
    document["extensionsUsed"] += ["KHR_lights_punctual", "KHR_materials_sheen"]
    document["asset"]["copyright"] = "© Studio"
    document["asset"]["extras"]["show"] = "pilot"
    for entry in list_entries_with_extras(document):
        entry["extras"] = EXTRAS
    save_glb(path, document, binary)
    return path


def list_entries_with_extras(document):
    firsts = [document[name][0] for name in ("scenes", "skins", "animations", "materials", "meshes")]
    nodes = [document["nodes"][index] for index in (HAND, BODY, SOCKET)]
    return [document, *firsts, *nodes, document["meshes"][1]["primitives"][0]]


def compute_node_to_world(asset, index):
    node = asset.nodes[index]
    if isinstance(node.parent, int):
        return compute_node_to_world(asset, node.parent) @ node.node_to_parent
    return asset.skeleton.joint_to_world[asset.skeleton.names.index(node.parent)] @ node.node_to_parent


@pytest.mark.parametrize("via_usd", [False, True])
def test_export_keeps_nodes_props_materials_extras_and_copyright(edited_path, via_usd, run_reader, tmp_path, caplog):
    source = edited_path
    if via_usd:
        source = tmp_path / "copy.usdz"
        export_asset(edited_path, [source])
    export_asset(source, [tmp_path / "copy.glb"], splats=500, triangles=300)
    document, _ = load_glb(tmp_path / "copy.glb")

    assert [entry["extras"] for entry in list_entries_with_extras(document)] == [EXTRAS] * 10
    assert (document["asset"]["copyright"], document["asset"]["extras"]["show"]) == ("© Studio", "pilot")
    assert [node["name"] for node in document["nodes"][BODY:]] == ["Hero", "Weapon Socket", "Sword", "Rig"]
    assert (document["nodes"][HAND]["children"], document["nodes"][SOCKET]["children"]) == ([SOCKET], [SOCKET + 1])
    assert document["nodes"][SOCKET]["translation"] == [0, 0.05, 0]
    assert document["nodes"][SOCKET + 1]["scale"] == [-0.5, 0.25, 2]
    assert (document["cameras"], document["extensions"]["KHR_lights_punctual"]["lights"]) == ([CAMERA], [LIGHT])
    assert document["meshes"][2]["name"] == "Blade"
    body, prop = document["materials"]
    assert (body["alphaMode"], body["alphaCutoff"], body["doubleSided"]) == ("MASK", 0.25, False)
    assert (prop["name"], prop["alphaMode"]) == ("Steel", "BLEND")
    assert PROP_MATERIAL["pbrMetallicRoughness"].items() <= prop["pbrMetallicRoughness"].items()
    if via_usd:
        assert len(caplog.messages) == 2
        assert "KHR_materials_sheen" in caplog.text
        assert "camera or light of node Rig" in caplog.text
    else:
        assert not caplog.messages
        texture = document["textures"][body["extensions"]["KHR_materials_sheen"]["sheenColorTexture"]["index"]]
        assert document["images"][texture["source"]]["mimeType"] == "image/png"
    assert {code for code, _ in find_khronos_messages(run_reader, tmp_path / "copy.glb")} == {"UNUSED_OBJECT"}


def test_splat_formats_name_what_they_omit(edited_path, tmp_path, caplog):
    export_asset(edited_path, [tmp_path / "copy.spz"])
    assert caplog.messages[-1].endswith("node Weapon Socket, node Sword, node Rig, extras, copyright")


def test_unsupported_content_is_named(edited_path, caplog):
    document, binary = load_glb(edited_path)
    primitive = document["meshes"][1]["primitives"][0]
    primitive["attributes"]["COLOR_0"] = primitive["attributes"]["NORMAL"]
    document["materials"][0]["occlusionTexture"] = {"index": 1, "texCoord": 1}
    document["animations"][0]["channels"].append({"sampler": 0, "target": {"node": SOCKET, "path": "rotation"}})
    document["nodes"].append({"name": "Unused"})
    document["nodes"][SOCKET]["extensions"] = {"ACME_joint": {"node": 3}}
    document["extensionsUsed"].append("ACME_joint")
    save_glb(edited_path, document, binary)
    assert "extensions" not in read_asset(edited_path).nodes[0].properties
    for name in ("COLOR_0", "occlusionTexture", "omitted: Weapon Socket", "Unused", "ACME_joint"):
        assert name in caplog.text


def test_nodes_keep_their_world_transform_under_a_scaled_root(edited_path):
    expected = np.diag([2, 2, 2, 1]) @ compute_node_to_world(read_asset(edited_path), 1)
    document, binary = load_glb(edited_path)
    document["nodes"].append({"name": "Armature", "scale": [2, 2, 2], "children": [0]})
    document["scenes"][0]["nodes"][0] = len(document["nodes"]) - 1
    save_glb(edited_path, document, binary)
    asset = read_asset(edited_path)
    assert [node.name for node in asset.nodes] == ["Armature", "Weapon Socket", "Sword", "Rig"]
    np.testing.assert_allclose(compute_node_to_world(asset, 2), expected, atol=1e-9)


@pytest.mark.parametrize(("joint_count", "expected_parent"), [(5, "joint3"), (3, "joint2")])
def test_nodes_follow_a_skeleton_conversion(edited_path, joint_count, expected_parent, caplog):
    asset = read_asset(edited_path)
    frames = np.tile(np.eye(4), (joint_count, 1, 1))
    frames[:, :3, 3] = asset.skeleton.joint_to_world[:joint_count, :3, 3]
    names = tuple(f"joint{index}" for index in range(joint_count))
    converted = replace_skeleton(asset, Skeleton(names, asset.skeleton.parents[:joint_count], frames))
    assert converted.nodes[0].parent == expected_parent
    np.testing.assert_allclose(compute_node_to_world(converted, 1), compute_node_to_world(asset, 1), atol=1e-9)
    assert ("joint/joint3" in converted.properties) != ("extras of joint LeftHand are omitted" in caplog.text)


def test_repainted_texture_keeps_the_rest_of_the_material(edited_path, tmp_path):
    asset = read_asset(edited_path)
    repainted = replace(asset, mesh=replace(asset.mesh, texture=np.zeros_like(asset.mesh.texture)))
    mesh = read_asset(save_asset(repainted, tmp_path / "black.glb")).mesh
    assert (mesh.texture.max(), mesh.material["alphaMode"]) == (0, "MASK")


@pytest.mark.parametrize("name", ["copy.glb", "copy.usdz"])
def test_skinned_mesh_with_a_second_material_becomes_a_node(edited_path, avatar, name, tmp_path):
    document, binary = load_glb(edited_path)
    primitives = document["meshes"][1]["primitives"]
    document["accessors"].append(document["accessors"][primitives[0]["indices"]] | {"count": 30})
    primitives.insert(0, primitives[0] | {"material": 1, "indices": len(document["accessors"]) - 1})
    save_glb(edited_path, document, binary)
    asset = read_asset(save_asset(read_asset(edited_path), tmp_path / name))
    assert asset.mesh.texture.shape == avatar.mesh.texture.shape
    assert [node.name for node in asset.nodes] == ["Weapon Socket", "Sword", "Rig", "Steel"]
    assert asset.nodes[-1].meshes[0].skin is not None
