"""The JSON record in our glTF and USD files: the format version, and values that neither format has a field for."""

import json
from dataclasses import asdict, replace

from exporters.asset import Asset, AssetError, Collider, Json, SpringChain

GENERATOR = "avatar-toolkit"
RECORD_KEY = "avatarToolkit"
FORMAT_VERSION = 2  # a reader of version 1 would miss splats that have no node or are invisible
_SPLAT_FLAGS = {"antialiased": "antialiased", "splatNormals": "has_normals", "quantised": "is_quantised"}  # by key


def create_record(asset: Asset) -> Json:
    """Return the record. Raises AssetError if `asset.metadata` is not JSON."""
    try:
        json.dumps(asset.metadata, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise AssetError(f"the metadata is not JSON: {error}") from error
    record = {"formatVersion": FORMAT_VERSION, "metadata": asset.metadata}
    record |= {key: True for key, field in _SPLAT_FLAGS.items() if getattr(asset.splats, field, False)}
    for key, entries in (("springChains", asset.spring_chains), ("colliders", asset.colliders)):
        if entries:  # through JSON, which converts NumPy values
            record[key] = json.loads(json.dumps(list(map(asdict, entries)), default=lambda value: value.tolist()))
    return record


def check_record(record: Json | None) -> None:
    """Raise AssetError if the record has a newer format version. Other tools' files have no record."""
    if record is not None and record["formatVersion"] > FORMAT_VERSION:
        raise AssetError(
            f"it has format version {record['formatVersion']}, and this {GENERATOR} reads up to version "
            f"{FORMAT_VERSION}: upgrade {GENERATOR}"
        )


def apply_record(asset: Asset, record: Json | None) -> Asset:
    """Return `asset` with the record's values."""
    if record is None:
        return asset
    flags: Json = {field: True for key, field in _SPLAT_FLAGS.items() if record.get(key)}

    def parse_entries[Entry](entry_type: type[Entry], key: str) -> tuple[Entry, ...]:
        return tuple(
            entry_type(**{name: tuple(value) if isinstance(value, list) else value for name, value in entry.items()})
            for entry in record.get(key, [])
        )

    return replace(
        asset,
        splats=None if asset.splats is None else replace(asset.splats, **flags),
        lods=tuple(replace(lod, splats=lod.splats and replace(lod.splats, **flags)) for lod in asset.lods),
        metadata=dict(record["metadata"]),
        spring_chains=parse_entries(SpringChain, "springChains"),
        colliders=parse_entries(Collider, "colliders"),
    )
