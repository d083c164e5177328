"""Skinning, video and retargeting. The timed work runs in a process of its own, and imports what it needs."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from toolkit.bench.processes import call_in_subprocess
from toolkit.bench.results import Measurement
from toolkit.bench.settings import Settings
from toolkit.bench.workloads import time_call

if TYPE_CHECKING:
    from exporters.asset import Asset

VIDEO_SIZE = 512
VIDEO_FRAMES = 120
CLIP_LENGTHS = (30, 1000, 10_000)


def benchmark_motion(settings: Settings) -> list[Measurement]:
    return call_in_subprocess(_measure_motion, settings.ensure_example_avatar(), settings.directory, settings.repeats)


def _measure_motion(avatar: Path, directory: Path, repeats: int) -> list[Measurement]:
    from functools import partial

    import numpy as np

    from exporters import read_asset
    from exporters.clips import joint_to_world_at
    from exporters.skinning import Ellipsoids
    from toolkit.motion import DEFAULT_MOTIONS, add_motions
    from toolkit.splats.film import Film, write_film
    from toolkit.splats.stills import Shot

    def time_repeatedly(function: Callable[[], object], count: int = repeats) -> np.ndarray:
        return np.array([time_call(function) for _ in range(1 + count)][1:])  # the first call fills the caches

    asset = add_motions(read_asset(avatar), ["walk"])
    splats, skeleton = asset.splats, asset.skeleton
    assert splats is not None and splats.skin is not None and skeleton is not None
    skin = splats.skin
    rest = Ellipsoids.from_splats(splats)
    skinning_matrices = joint_to_world_at(skeleton, asset.clips[0], 0.3) @ np.linalg.inv(skeleton.joint_to_world)

    def skin_with_numpy() -> np.ndarray:
        rows = skinning_matrices[:, :3].reshape(-1, 12).astype(np.float32)
        transforms = (skin.weights[:, None] @ rows.take(skin.joints, axis=0)).reshape(-1, 3, 4)
        posed = transforms[:, :, :3] @ rest.shapes
        posed[:, :, 3] += transforms[:, :, 3]
        return posed

    skinning_seconds, baseline_seconds = (
        time_repeatedly(function, 10 * repeats)
        for function in (partial(rest.apply_skinning, skinning_matrices), skin_with_numpy)
    )
    max_error = np.abs(rest.apply_skinning(skinning_matrices).shapes - skin_with_numpy()).max()
    note = f"they differ by at most {max_error:.1g} m"
    shot = Shot(width=VIDEO_SIZE, height=VIDEO_SIZE, device="cpu")
    sequence = Film(clips=["walk"], frames=range(VIDEO_FRAMES))
    rates = VIDEO_FRAMES / time_repeatedly(partial(write_film, asset, directory / "walk.mp4", shot, sequence))
    builtin_seconds = time_repeatedly(partial(add_motions, asset, DEFAULT_MOTIONS))
    bvh_seconds = [
        time_repeatedly(partial(add_motions, asset, [_write_bvh(asset, directory, count)])) for count in CLIP_LENGTHS
    ]
    return [
        Measurement(
            f"Skin {len(splats):,} splats", "ms", (1000 * skinning_seconds).tolist(), 5, note="centres and covariances"
        ),
        Measurement(
            "Speed-up over NumPy's batched products", "x", (baseline_seconds / skinning_seconds).tolist(), note=note
        ),
        Measurement(f"{VIDEO_SIZE} px MP4", "frames/s", rates.tolist(), at_least=25, note="the walk, with encoding"),
        Measurement("Make the idle and the walk", "ms", (1000 * builtin_seconds).tolist()),
        *(
            Measurement(f"Read and retarget a BVH of {count:,} frames", "ms", (1000 * each).tolist(), note="52 joints")
            for count, each in zip(CLIP_LENGTHS, bvh_seconds, strict=True)
        ),
        Measurement("Time for 10 times the frames", "x", (bvh_seconds[2] / bvh_seconds[1]).tolist(), at_most=12),
    ]


def _write_bvh(asset: "Asset", directory: Path, frames: int) -> Path:
    """Write the asset's first clip, looped to `frames` frames."""
    import numpy as np
    from scipy.spatial.transform import Rotation

    assert asset.skeleton is not None
    clip = asset.clips[0]
    names, parents = asset.skeleton.names, asset.skeleton.parents
    columns = []

    def format_joint(joint: int) -> list[str]:
        columns.append(
            Rotation.from_quat(clip.rotations_wxyz[:, joint], scalar_first=True).as_euler("ZXY", degrees=True)
        )
        channels = ("3" if joint else "6 Xposition Yposition Zposition") + " Zrotation Xrotation Yrotation"
        offset = " ".join(map(str, clip.translations[0, joint]))
        children = [line for child in np.flatnonzero(parents == joint).tolist() for line in format_joint(child)]
        return [
            f"{'JOINT' if joint else 'ROOT'} {names[joint]}",
            "{",
            f"OFFSET {offset}",
            f"CHANNELS {channels}",
            *children,
            "}",
        ]

    header = "\n".join(["HIERARCHY", *format_joint(0), "MOTION", f"Frames: {frames}", "Frame Time: 0.033333"])
    table = np.hstack([clip.translations[:, 0], *columns])[np.arange(frames) % (len(clip) - 1)]
    np.savetxt(path := directory / f"{frames}.bvh", table, "%.5f", header=header, comments="")
    return path
