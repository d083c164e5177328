"""Collects the errors and warnings of one file."""

import logging
import os
import sys
from dataclasses import dataclass

from exporters.asset import Asset, AssetError, log
from exporters.checks import find_degenerate_triangles, find_errors, find_warnings
from exporters.files import read_asset
from exporters.harmonics import get_sh_degree


@dataclass(frozen=True)
class Validation:
    """The result of `validate_file`."""

    contents: str  # such as "200,000 splats, 27,000 triangles, 52 joints"; empty if the file is unreadable
    errors: list[str]
    warnings: list[str]


def validate_file(path: str | os.PathLike[str]) -> Validation:
    """Check the numbers in a file. Data that reading or writing would repair is an error; omitted data is a warning."""
    from logging.handlers import BufferingHandler  # imports socket and pickle, which `describe_asset` does not need

    handler = BufferingHandler(sys.maxsize)
    log.addHandler(handler)
    try:
        asset = read_asset(path, check=False)
    except AssetError as error:
        return Validation("", [str(error)], [])
    finally:
        log.removeHandler(handler)
    errors = list(find_errors(asset))
    warnings = [] if errors else list(find_warnings(asset))
    errors += find_degenerate_triangles(asset)
    for record in handler.buffer:
        (errors if record.levelno >= logging.ERROR else warnings).append(record.getMessage())
    return Validation(describe_asset(asset), errors, warnings)


def describe_asset(asset: Asset) -> str:
    """Return the asset's counts in one line."""
    phrases = []
    if (splats := asset.splats) is not None:
        bands = "" if splats.harmonics is None else f" of SH degree {get_sh_degree(splats.harmonics.shape[1])}"
        phrases.append(f"{len(splats):,} splats{bands}")
    if asset.mesh is not None:
        phrases.append(f"{len(asset.mesh.triangles):,} triangles")
    if asset.skeleton is not None:
        phrases.append(f"{len(asset.skeleton.names)} joints")
    for count, noun in ((len(asset.clips), "clip"), (len(asset.nodes), "extra node"), (len(asset.lods), "lower level")):
        if count:
            phrases.append(f"{count} {noun}{'s' * (count > 1)}")
    return ", ".join(phrases)
