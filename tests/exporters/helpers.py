"""Assertions and file editing that the exporter tests share."""

import base64
import io
import json
import struct
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from exporters import read_asset, write_asset
from exporters.blendshapes import apply_blendshapes, sample_blendshape_weights
from exporters.clips import joint_to_world_at
from exporters.gaussians import compute_covariance_factors
from exporters.skinning import pose_asset

READERS = Path(__file__).parent / "readers"
SCENE_SUFFIXES = (".glb", ".usdz", ".usdc", ".usda")


def save_asset(asset, path):
    write_asset(asset, path)
    return path


def round_trip(asset, path):
    return read_asset(save_asset(asset, path))


def list_names(directory):
    """Return the sorted entries, except the provenance records."""
    return sorted(path.name for path in directory.iterdir() if path.name != ".provenance")


def load_glb(path):
    data = path.read_bytes()
    length = struct.unpack_from("<I", data, 12)[0]
    return json.loads(data[20 : 20 + length]), bytearray(data[28 + length :])


def save_glb(path, document, binary):
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    body = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(binary), b"BIN\0") + binary
    path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body)


def append_buffer_view(document, binary, data):
    document["bufferViews"].append({"buffer": 0, "byteOffset": len(binary), "byteLength": len(data)})
    binary += data + bytes(-len(data) % 4)
    document["buffers"][0]["byteLength"] = len(binary)
    return len(document["bufferViews"]) - 1


def get_clip_poses(asset, index=0):
    return joint_to_world_at(asset.skeleton, asset.clips[index], asset.clips[index].times)


def get_corner_attributes(mesh):
    weights = mesh.skin.to_dense(mesh.skin.joints.max() + 1)  # equal weights may be stored in either order
    return np.hstack([mesh.positions, mesh.normals, mesh.uvs, weights])[mesh.triangles]


def compute_covariances(splats):
    factors = compute_covariance_factors(splats.rotations_wxyz, splats.scales)
    return factors @ factors.mT


def assert_assets_equal(actual, expected):
    for field in ("positions", "rotations_wxyz", "scales", "opacities", "colours"):
        np.testing.assert_allclose(getattr(actual.splats, field), getattr(expected.splats, field), atol=1e-6)
    np.testing.assert_array_equal(actual.splats.skin.joints, expected.splats.skin.joints)
    np.testing.assert_allclose(actual.splats.skin.weights, expected.splats.skin.weights, atol=1e-6)
    np.testing.assert_allclose(get_corner_attributes(actual.mesh), get_corner_attributes(expected.mesh), atol=1e-6)
    assert np.abs(actual.mesh.texture.astype(int) - expected.mesh.texture).mean() < 2
    assert actual.skeleton.names == expected.skeleton.names
    np.testing.assert_array_equal(actual.skeleton.parents, expected.skeleton.parents)
    np.testing.assert_allclose(actual.skeleton.joint_to_world, expected.skeleton.joint_to_world, atol=1e-9)
    assert actual.metadata == expected.metadata
    assert [(c.name, c.frames_per_second) for c in actual.clips] == [
        (c.name, c.frames_per_second) for c in expected.clips
    ]
    for index in range(len(expected.clips)):
        np.testing.assert_allclose(get_clip_poses(actual, index), get_clip_poses(expected, index), atol=1e-5)


def assert_blender_played(path, frames):
    """Compare what readers/blender.py saved for `path` with the asset's first clip. Return what it saved."""
    asset = read_asset(path)
    actual = np.load(f"{path}.npz")
    poses = get_clip_poses(asset)[list(frames)]
    corners = asset.mesh.triangles.ravel()
    order = [asset.skeleton.names.index(name) for name in actual["joint_names"]]
    np.testing.assert_allclose(actual["joints"], poses[..., :3, 3][:, order], atol=1e-4)
    clip = asset.clips[0]
    meshes = [apply_blendshapes(asset.mesh, sample_blendshape_weights(clip, clip.times[frame])) for frame in frames]
    assets = [replace(asset, mesh=mesh, splats=None) for mesh in meshes]
    expected = [pose_asset(each, pose).mesh.positions[corners] for each, pose in zip(assets, poses, strict=True)]
    np.testing.assert_allclose(actual["corners"], expected, atol=5e-4)
    np.testing.assert_allclose(actual["uvs"], asset.mesh.uvs[corners], atol=1e-5)
    assert actual["texture_file"].tobytes() == asset.mesh.texture_file.data
    assert actual["metallic"] == 0
    return actual


def find_khronos_messages(run_reader, path):
    """Return the validator's (code, pointer) pairs, except those about the splat extension and a WebGL 1 limit."""
    return sorted(
        (message["code"], message["pointer"])
        for message in json.loads(run_reader("gltf-validator-node", READERS / "khronos.cjs", path))
        if "KHR_gaussian_splatting" not in message["pointer"] + message["message"]
        and message["code"] != "IMAGE_NPOT_DIMENSIONS"
    )


@contextmanager
def open_web_reader(browser, run_reader, name, path, image_side):
    """Yield an offline page with a canvas and readers/web/NAME.js, and the URL of the file `path` in it."""
    bundle = path.with_name(f"{name}.bundle.js")
    run_reader("esbuild", READERS / "web" / f"{name}.js", "--bundle", "--external:node:*", f"--outfile={bundle}")
    with browser.new_page(offline=True) as page:
        page.set_content(f'<canvas width="{image_side}" height="{image_side}"></canvas><input type="file">')
        page.add_script_tag(path=bundle)
        page.set_input_files("input", path)
        yield page, page.evaluate('URL.createObjectURL(document.querySelector("input").files[0])')


def decode_png(base64_text):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(base64_text))))
