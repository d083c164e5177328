"""Postprocess stage: turns the coarse avatar into a rigged asset."""

from toolkit.pipeline.postprocess.stage import PostprocessResult, postprocess_avatar

__all__ = ["PostprocessResult", "postprocess_avatar"]
