"""The full rig: a face with blendshapes, twist joints, spring chains and sockets, added to the 52-joint avatar."""

from toolkit.pipeline.rig.stage import build_full_rig, count_reserved_splats, pose_full_rig

__all__ = ["build_full_rig", "count_reserved_splats", "pose_full_rig"]
