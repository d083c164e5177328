"""`toolkit validate`."""

import json
from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter


def run(
    assets: list[str], /, *, strict: bool = False, as_json: Annotated[bool, Parameter(name="--json")] = False
) -> int:
    """Check an asset's splats, mesh and skin.

    Args:
        assets: glb, USD, PLY, SPZ, SOG or .splat files.
        strict: Fail on warnings too.
        as_json: Print one JSON object per file.
    """
    from exporters.validation import validate_file

    any_failed = False
    for path in assets:
        result = validate_file(path)
        failed = bool(result.errors or (strict and result.warnings))
        any_failed |= failed
        if as_json:
            print(json.dumps({"path": path, "valid": not failed, **asdict(result)}))
            continue
        print(f"{path}: {'invalid' if failed else 'valid'}" + (f" ({result.contents})" if result.contents else ""))
        for severity, lines in (("error", result.errors), ("warning", result.warnings)):
            for line in lines:
                print(f"  {severity}: {line}")
    return int(any_failed)
