"""An asset's properties in USD custom data: whole as JSON, and the extras that USD has types for also natively."""

import json

from pxr import Usd

from exporters.asset import Json
from exporters.metadata import RECORD_KEY

_SCHEMA_KEYS = ("userDocBrief",)  # custom data that every prim inherits from its schema


def to_custom_data(record: Json, extras: object) -> Json:
    """Return custom data with `record` as a JSON string, and the scalars and dictionaries among `extras`."""
    native = {key: value for key, value in extras.items() if _is_native(value)} if isinstance(extras, dict) else {}
    return native | ({RECORD_KEY: json.dumps(record)} if record else {})


def merge_custom_data(properties: Json, custom_data: Json) -> Json:
    """Return `properties` with `custom_data` among its extras. Vectors become lists, and other USD types text."""
    values = {key: value for key, value in custom_data.items() if key not in (RECORD_KEY, *_SCHEMA_KEYS)}
    if not values:
        return properties
    text = json.dumps(values, default=lambda value: list(value) if hasattr(value, "__len__") else str(value))
    extras = properties.get("extras")
    return properties | {"extras": (extras if isinstance(extras, dict) else {}) | json.loads(text)}


def write_properties(prim: Usd.Prim, properties: Json) -> None:
    """Store `properties` on a prim that has no custom data yet."""
    if properties:
        prim.SetCustomData(to_custom_data(properties, properties.get("extras")))


def read_properties(prim: Usd.Prim) -> Json:
    """Invert `write_properties`. Other custom data and the values of custom attributes become extras."""
    custom_data = prim.GetCustomData()
    attributes = {
        attribute.GetName(): attribute.Get()
        for attribute in prim.GetAuthoredAttributes()
        if attribute.IsCustom() and not attribute.GetName().startswith(("primvars:", "xformOp:"))
    }
    return merge_custom_data(json.loads(custom_data.get(RECORD_KEY, "{}")), custom_data | attributes)


def _is_native(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_native, value.values()))
    return isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 2**63)
