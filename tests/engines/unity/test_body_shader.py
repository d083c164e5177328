"""The fragment shader of Unity's mesh material, on a quad, against the toolkit's material."""

import numpy as np
import pytest

from exporters.asset import Mesh
from exporters.harmonics import linear_from_srgb, srgb_from_linear
from tests.engines.frames import get_key_light
from tests.engines.unity.replay import Project
from toolkit.geometry.camera import Camera
from toolkit.splats.materials import shade_fragments

SIZE = 32
ALBEDO = (150, 100, 60)
NORMAL_TEXEL = (90, 170, 240)
ROUGHNESS_TEXEL = 90
# The square from -1 to 1 in the plane z = 0, which fills the target. Unity's v runs upwards.
QUAD_VERTEX = """
float4 UvSigns;
Varyings QuadVertex(uint Vertex : SV_VertexID)
{
    float2 Corner = float2(Vertex == 1u ? 3.0 : -1.0, Vertex == 2u ? 3.0 : -1.0);
    return BodyVertex(float3(Corner, 0.0), float3(0.0, 0.0, 1.0), 0.5 + 0.125 * Corner * UvSigns.xy);
}
"""


@pytest.fixture(scope="module")
def stages(device, engine_samples, tmp_path_factory):
    project = Project(device, engine_samples, tmp_path_factory.mktemp("body"))
    shader = project.resources.parent / "Body.shader"
    shader.write_text(shader.read_text().replace("ENDHLSL", QUAD_VERTEX + "ENDHLSL", 1))
    return project.compile_stages(shader, project.get_passes(shader)[0].replace("BodyVertex", "QuadVertex"))


@pytest.mark.usefixtures("no_rim_light")
@pytest.mark.parametrize("uv_signs", [(1, 1), (-1, 1)], ids=["upright island", "mirrored island"])
def test_maps_shade_as_in_the_toolkit(device, stages, uv_signs):
    camera = Camera.from_look_at((0.3, 0.2, 2), (0, 0, 0), focal_px=SIZE, width=SIZE, height=SIZE)
    direction, *levels = get_key_light(camera)
    colour, above, below = np.outer(levels, np.ones(4))
    values = {
        "SplatLightRows": [(*direction, 0), colour, (0, 1, 0, 0), above, below],
        "_WorldSpaceCameraPos": camera.position,
        "UvSigns": uv_signs,
        "_MainTex_ST": (1, 1, 0, 0),
        "_Color": (1, 1, 1, 1),
        "_Cutoff": 0.5,
    } | dict.fromkeys(("_NormalScale", "_Roughness", "_IsLit"), 1.0)
    texels = {
        "_MainTex": linear_from_srgb(np.divide(ALBEDO, 255)),
        "_NormalMap": np.divide(NORMAL_TEXEL, 255),
        "_RoughnessMap": (0, ROUGHNESS_TEXEL / 255, 0),
    }
    for name, texel in texels.items():
        values[name] = device.create_texture("rgba32float", 1, 1, fill=(*texel, 1))
        values[f"sampler{name}"] = device.gpu.create_sampler()
    target = device.create_texture("rgba32float", SIZE, SIZE)
    device.draw_triangles(stages, 3, values, [target], {})

    corners = np.float32([(-1, -1, 0), (3, -1, 0), (-1, 3, 0)])
    mesh = Mesh(
        corners,
        np.float32([(0, 0, 1)] * 3),
        np.float32(0.5 + 0.125 * corners[:, :2] * uv_signs * (1, -1)),
        np.int32([(0, 1, 2)]),
        np.full((2, 2, 3), ALBEDO, np.uint8),
        normal_map=np.full((2, 2, 3), NORMAL_TEXEL, np.uint8),
        roughness_map=np.full((2, 2), ROUGHNESS_TEXEL, np.uint8),
    )
    rows, columns = (np.indices((SIZE, SIZE)).reshape(2, -1) + 0.5) / SIZE
    second, third = columns / 2, (1 - rows) / 2
    barycentric = np.float32([1 - second - third, second, third]).T
    expected = shade_fragments(mesh, np.zeros(SIZE**2, int), barycentric, camera, "studio")
    assert np.ptp(expected, axis=0).max() > 0.02  # the specular lobe varies by ten times the tolerance
    np.testing.assert_allclose(
        srgb_from_linear(device.read_texture(target)[..., :3]).reshape(-1, 3), expected, atol=2e-3
    )
