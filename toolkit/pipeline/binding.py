"""Binds the finished avatar in the requested pose, with the requested proportions, rig, body model and skeleton."""

from dataclasses import replace

import numpy as np

from exporters.asset import Asset
from exporters.lod.merge_splats import merge_splats
from toolkit.body.model import load_body
from toolkit.body.rigs import convert_skeleton
from toolkit.options import BuildOptions
from toolkit.pipeline.postprocess import PostprocessResult
from toolkit.pipeline.postprocess.proportions import apply_proportions
from toolkit.pipeline.rig import build_full_rig, count_reserved_splats, pose_full_rig


def count_surface_splats(options: BuildOptions) -> int:
    return options.splats - (count_reserved_splats(options.splats) if options.rig == "full" else 0)


def bind_asset(postprocessed: PostprocessResult, bind_pose: np.ndarray | None, options: BuildOptions) -> Asset:
    """Return the asset in `bind_pose`, on the body model and skeleton that `options` select."""
    if options.shape:
        postprocessed = apply_proportions(postprocessed, options.parse_shape(), keep_height=options.height is not None)
    if bind_pose is None:
        rigged = postprocessed.in_photo_pose
    else:
        rigged = postprocessed.at_rest if options.pose == "a" else postprocessed.at_rest.bind_in_pose(bind_pose)
    pose = rigged.asset.skeleton
    if options.rig == "full":  # it is built in the A-pose, and then posed
        rigged = postprocessed.matched if bind_pose is None else postprocessed.at_rest
    asset = rigged.asset
    splat_count = count_surface_splats(options)
    if asset.splats is not None and len(asset.splats) > splat_count:  # the generator added splats of its own
        asset = replace(asset, splats=merge_splats(asset.splats, splat_count))
    if options.rig == "full":
        assert pose is not None
        asset = build_full_rig(replace(rigged, asset=asset), options.splats - splat_count)
        asset = asset if options.pose == "a" else pose_full_rig(asset, pose.joint_to_world)
    if options.body != "anny":
        from toolkit.body.smpl import transfer_body

        body = load_body()
        assert options.body_model is not None
        asset = transfer_body(asset, rigged.body_vertices, body.triangles, body.skin, options.body, options.body_model)
    return asset if options.skeleton is None else convert_skeleton(asset, options.skeleton)
