"""The commands, Python examples and links in the documentation match the code."""

import ast
import importlib
import inspect
import re
import shlex
import textwrap
from pathlib import Path

import pytest
from cyclopts import MissingArgumentError

from toolkit.cli import COMMANDS, parse_command
from toolkit.cli.arguments import UsageError

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("engine_samples/**/README.md"))]
CODE_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(rf"(?<![\w/.-])toolkit ((?:{'|'.join(COMMANDS)})\b.*?)(?= +(?:#|&&|\||\d?>)|$)", re.MULTILINE)

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def test_api_table_lists_existing_names():
    text = (ROOT / "docs" / "python-api.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([\w.]+)` \| (.*?) \|", text, re.MULTILINE)
    assert rows
    for module, names in rows:
        for name in re.findall(r"\w+", names):
            assert hasattr(importlib.import_module(module), name), f"{module}.{name}"


@for_each_page
def test_commands_parse(page):
    text = page.read_text(encoding="utf-8")
    for _, block in CODE_BLOCK.findall(text):
        for command in COMMAND.findall(block.replace("\\\n", " ")):
            parse_command(shlex.split(re.sub(r"\$\{?\w+\}?", "1", command)))
    # Inline code may omit required arguments, and shows placeholders in upper case.
    for span in re.findall(r"`([^`]+)`", CODE_BLOCK.sub("", text)):
        for command in COMMAND.findall(span.replace("\n", " ")):
            try:
                parse_command(shlex.split(re.sub(r" --[\w-]+ [A-Z]\S*| \.\.\.", "", command)))
            except UsageError as error:
                assert isinstance(error.__cause__, MissingArgumentError) or command == "train", command


@for_each_page
def test_python_examples_import_and_match_signatures(page):
    imported = {}
    for language, block in CODE_BLOCK.findall(page.read_text(encoding="utf-8")):
        for node in ast.walk(ast.parse(textwrap.dedent(block) if language == "python" else "")):
            if isinstance(node, ast.ImportFrom) and (ROOT / node.module.partition(".")[0]).is_dir():
                module = importlib.import_module(node.module)
                imported |= {alias.asname or alias.name: getattr(module, alias.name) for alias in node.names}
            elif isinstance(node, ast.Call) and (function := imported.get(getattr(node.func, "id", None))):
                keywords = {keyword.arg: None for keyword in node.keywords if keyword.arg}
                inspect.signature(function).bind_partial(*node.args, **keywords)


@for_each_page
def test_relative_links_resolve(page):
    text = CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
