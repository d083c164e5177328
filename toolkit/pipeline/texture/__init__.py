"""Texture stage: bakes the photos into the atlas, inpaints the rest, and samples splats from the result."""

from toolkit.pipeline.texture.baking import load_libraries
from toolkit.pipeline.texture.coarse_avatar import CoarseAvatar, texture_avatar

__all__ = ["CoarseAvatar", "load_libraries", "texture_avatar"]
