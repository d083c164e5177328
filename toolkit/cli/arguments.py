"""Parameter types and helpers that several commands share."""

import logging
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from cyclopts import Parameter, Token, convert
from cyclopts.validators import Number

from exporters import FORMAT_SUFFIXES
from toolkit.options import BuildOptions


class UsageError(Exception):
    """The command line is invalid. The process exits with code 2."""


def convert_tokens(hint: Any, tokens: Sequence[Token]) -> Any:
    """Convert as Cyclopts does, but reject a fraction for an integer, which it would round."""
    value = convert(hint, tokens)
    return int(tokens[-1].value) if type(value) is int else value


def parse_with(parser: Callable[[str], Any], metavar: str) -> Parameter:
    """Return the annotation of an option whose one token `parser` converts, raising ValueError if it is invalid."""
    return Parameter(
        converter=lambda _, tokens: parser(tokens[-1].value),
        n_tokens=1,
        accepts_keys=False,
        allow_leading_hyphen=True,
        show_default=False,
        metavar=metavar,
    )


def parse_formats(text: str) -> tuple[str, ...]:
    """Split a comma-separated list of export formats."""
    names = tuple(name.strip() for name in text.lower().split(","))
    if unknown := [name for name in names if name not in FORMAT_SUFFIXES]:
        raise ValueError(f"unknown format {unknown[0]!r}: choose from {', '.join(FORMAT_SUFFIXES)}")
    return names


def enable_logging(package: str) -> None:
    """Send the progress messages of `package` to standard error."""
    logger = logging.getLogger(package)
    logger.handlers = [logging.StreamHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO)


Count = Annotated[int, Parameter(validator=Number(gte=0))]
PositiveCount = Annotated[int, Parameter(validator=Number(gte=1))]
Formats = Annotated[
    tuple[str, ...], parse_with(parse_formats, "FORMATS"), Parameter(help=f"Any of {','.join(FORMAT_SUFFIXES)}.")
]
# One option for each field, with the field's docstring as its help.
BuildArguments = Annotated[BuildOptions, Parameter(name="*", accepts_keys=True, group="Build options")]
