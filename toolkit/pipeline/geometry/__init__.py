"""Geometry stage: a clothed, skinned surface around the fitted body."""

from toolkit.pipeline.geometry.avatar_geometry import AvatarGeometry
from toolkit.pipeline.geometry.stage import build_geometry

__all__ = ["AvatarGeometry", "build_geometry"]
