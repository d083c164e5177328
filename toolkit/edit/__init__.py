"""Carries an artist's edits of an asset's mesh or albedo over to its splats."""

from toolkit.edit.albedo import apply_albedo
from toolkit.edit.resampling import resample_splats

__all__ = ["apply_albedo", "resample_splats"]
