"""Markdown tables that are also aligned as plain text."""


def format_table(rows: list[list[str]], *, numeric: bool = False) -> str:
    """Format `rows`, of which the first is the header. With `numeric`, columns after the first are right-aligned."""
    rows = [[join_lines(cell).replace("|", r"\|") for cell in row] for row in rows]
    first_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    rows.insert(1, ["-" * first_width, *((":" * numeric).rjust(width, "-") for width in widths)])
    justify = str.rjust if numeric else str.ljust
    lines = ([first.ljust(first_width), *map(justify, cells, widths)] for first, *cells in rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def join_lines(text: str) -> str:
    """Replace line breaks and other unprintable characters with spaces."""
    return "".join(character if character.isprintable() else " " for character in text)
