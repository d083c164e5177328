"""`toolkit doctor`."""

import json
from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter


def run(*, as_json: Annotated[bool, Parameter(name="--json")] = False) -> int:
    """Report which features work on this machine. Exits with 1 if a default build cannot run.

    Args:
        as_json: Print the results as JSON.
    """
    from toolkit.doctor import format_results, run_checks

    results = run_checks()
    print(json.dumps([asdict(result) for result in results], indent=2) if as_json else format_results(results))
    return int(any(result.required and not result.usable for result in results))
