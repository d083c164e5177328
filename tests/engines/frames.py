"""The camera and pose that the engine shaders must reproduce, and the image metric."""

import numpy as np

from exporters.blendshapes import apply_blendshapes
from exporters.clips import joint_to_world_at
from exporters.skinning import Ellipsoids
from toolkit.geometry.camera import Camera
from toolkit.splats import materials, render

NEAR = 0.1  # metres
FAR = 100.0
MIRROR = np.diag([-1.0, 1, 1, 1])  # between the toolkit's axes and Unity's
SKINNED_SPLAT = np.dtype(
    {
        "names": ["centre", "opacity", "xyzw", "scale", "joints01", "colour", "joints23", "weights"],
        "formats": ["3<f4", "<f4", "4<f4", "3<f4", "2<u2", "3<f4", "2<u2", "4<f4"],
    }
)
# Neither square nor centred, so that swapped or flipped axes show.
CAMERA = Camera.from_orbit((0.2, 0.9, 0.3), 3.0, 25, 10, focal_px=600, width=330, height=400).crop_image(
    10, 16, 320, 384
)
EXPRESSIONS = {
    "blink": {"eyeBlinkLeft": 1.0, "eyeBlinkRight": 0.6},
    "jaw": {"jawOpen": 0.8},
    "smile": {"mouthSmileLeft": 1.0, "mouthSmileRight": 0.5},
}
ALL_EXPRESSIONS = {name: weight for shapes in EXPRESSIONS.values() for name, weight in shapes.items()}


def create_face_camera(asset):
    eye = asset.skeleton.joint_to_world[asset.skeleton.names.index("LeftEye"), :3, 3]
    return Camera.from_orbit((0, eye[1] - 0.04, eye[2]), 0.6, 15, 5, focal_px=450, width=128, height=160)


def get_key_light(camera):
    """The studio key light's world direction and intensity, and the ambient levels from above and from below."""
    direction = materials.LIGHT_DIRECTIONS[0] @ camera.world_to_camera[:3, :3]
    return direction, float(materials.LIGHT_INTENSITIES[0]), materials.AMBIENT_FROM_ABOVE, materials.AMBIENT_FROM_BELOW


def render_lit(ellipsoids, camera):
    return render(materials.light_splats(ellipsoids, camera), camera, device="cpu")


def render_lit_expression(splats, camera):
    return render_lit(Ellipsoids.from_splats(apply_blendshapes(splats, ALL_EXPRESSIONS)), camera)


def get_last_pose(asset):
    return joint_to_world_at(asset.skeleton, asset.clips[0], asset.clips[0].duration)


def get_camera_to_clip(camera):
    """Reversed Z, as both engines use, with the image's top at y = 1."""
    centre_x, centre_y = camera.principal_xy
    width, height = camera.width, camera.height
    return np.array(
        [
            [2 * camera.focal_px / width, 0, 2 * centre_x / width - 1, 0],
            [0, -2 * camera.focal_px / height, 1 - 2 * centre_y / height, 0],
            [0, 0, -NEAR / (FAR - NEAR), NEAR * FAR / (FAR - NEAR)],
            [0, 0, 1, 0],
        ]
    )


def to_device_depth(depth_m):
    return NEAR * (FAR / depth_m - 1) / (FAR - NEAR)


def to_metres(device_depth):
    return FAR / (device_depth * (FAR - NEAR) / NEAR + 1)


def compute_psnr(image, expected, covered):
    """PSNR over the covered pixels alone: an empty background would inflate it."""
    assert covered.mean() > 0.02
    return -10 * np.log10(np.mean((image - expected)[covered] ** 2))
