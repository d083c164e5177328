"""Levels of detail. `exporters.lod.chain.apply_preset` builds them, and `select_lod` reads one."""

from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from exporters.asset import Asset


def select_lod(asset: "Asset", level: int) -> "Asset":
    """Return one level as an uncompressed asset with no `lods`. Raises AssetError unless 0 <= level <= len(lods)."""
    from exporters.asset import AssetError

    if not 0 <= level <= len(asset.lods):
        raise AssetError(f"the level of detail is {level}; expected 0 to {len(asset.lods)} for this asset")
    single = replace(asset, lods=(), is_compressed=False)
    if level == 0:
        return single
    lod = asset.lods[level - 1]
    clips = tuple(replace(clip, blendshape_weights={}) for clip in asset.clips)
    return replace(single, splats=lod.splats, mesh=lod.mesh, clips=clips)
