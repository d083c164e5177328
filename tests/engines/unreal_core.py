"""Compiles the Unreal plugin's C++ core, and passes it skeletons and cameras in Unreal's conventions."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from exporters.clips import compose_transforms, local_to_world, world_to_local
from tests.engines.frames import SKINNED_SPLAT

PLUGIN = Path(__file__).parents[2] / "engine_samples" / "unreal" / "AvatarSplats"
GLTF_TO_UNREAL = np.array([[100.0, 0, 0], [0, 0, 100], [0, 100, 0]])
# Unreal's own restrictions, and sanitisers that turn any bad read or large allocation into a failure.
FLAGS = (
    "-std=c++20 -fno-exceptions -fno-rtti -Wall -Wextra -Wshadow -Wconversion -Wundef -Werror "
    "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
)


def convert_like_interchange(joint_to_world, parents):
    """Bone-to-component transforms [J, 4, 4] on column vectors. Interchange converts each node's local transform."""
    local = world_to_local(joint_to_world, parents)
    x, y, z, w = Rotation.from_matrix(local[:, :3, :3]).as_quat().T
    return local_to_world(
        compose_transforms(np.stack([w, -x, -z, -y], axis=1), local[:, :3, 3] @ GLTF_TO_UNREAL), parents
    )


@dataclass(frozen=True)
class FrameTransforms:
    """The matrices act on column vectors."""

    component_to_world: np.ndarray = field(default_factory=lambda: np.eye(4))
    world_to_view: np.ndarray = field(default_factory=lambda: np.eye(4))
    view_to_clip: np.ndarray = field(default_factory=lambda: np.eye(4))
    jitter: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True)
class PoseResult:
    error: str
    splats: np.ndarray  # SKINNED_SPLAT [N]
    blendshapes: np.ndarray  # uint32: the words of SplatBlendshapes
    blendshape_names: list[str]
    normal_axis: int
    rows: dict[str, np.ndarray]  # flat, by the names that unreal_driver.cpp prints


class UnrealCore:
    def __init__(self, run_tool, report_missing_tool, tmp_path_factory):
        self.run_tool = run_tool
        self.directory = tmp_path_factory.getbasetemp()
        self.program = self.directory / "unreal_driver"
        if not self.program.exists():
            (probe := self.directory / "probe.cpp").write_text(
                "#if __has_include(<rapidjson/document.h>)\nfound\n#endif\n"
            )
            if "found" not in run_tool("g++", "-E", "-P", probe):
                report_missing_tool("rapidjson-dev")
            sources = PLUGIN / "Source" / "AvatarSplats" / "Private" / "Core"
            driver = Path(__file__).with_name("unreal_driver.cpp")
            run_tool("g++", *FLAGS.split(), "-I", sources, driver, "-o", self.program)

    def read(self, *paths):
        """For each file, its error or "ok"."""
        return self.run_tool(str(self.program), "read", *paths).splitlines()

    def bind_and_pose(self, glb, names, reference, posed, frames=None):
        """Bind to these bones, given bone-to-component transforms [J, 4, 4]. `frames` is current, previous."""
        words = [len(names)]
        for name, at_rest, transform in zip(names, reference, posed, strict=True):
            words += [name, *np.linalg.inv(at_rest).astype(np.float32).T.flat, *transform.T.flat]
        for frame in frames or (FrameTransforms(), FrameTransforms()):
            words += [*frame.component_to_world.T.flat, *frame.world_to_view.T.flat, *frame.view_to_clip.T.flat]
            words += frame.jitter
        scene = self.directory / "unreal_scene.txt"
        splats = self.directory / "unreal_splats.bin"
        scene.write_text(" ".join(map(str, words)))
        output = json.loads(self.run_tool(str(self.program), "pose", glb, scene, splats))
        data = splats.read_bytes()
        records = np.frombuffer(data, SKINNED_SPLAT, count=output["Levels"][0] if output["Levels"] else 0)
        return PoseResult(
            error=output.pop("Error"),
            splats=records,
            blendshapes=np.frombuffer(data[records.nbytes :], "<u4"),
            blendshape_names=output.pop("BlendshapeNames").split(),
            normal_axis=output.pop("NormalAxis"),
            rows={name: np.array(values) for name, values in output.items()},
        )
