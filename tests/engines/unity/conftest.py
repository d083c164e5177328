"""Compiles C# by calling Roslyn directly, which needs no project file and no network."""

import json
import re
import shutil
from pathlib import Path

import pytest


class Compiler:
    def __init__(self, run_tool, directory):
        self.run_tool = run_tool
        self.directory = directory
        version, parent = re.findall(r"(\S+) \[(.+)\]", run_tool("dotnet", "--list-sdks"))[-1]
        self.sdk = Path(parent, version)
        self.major = version.split(".")[0]
        packs = Path(parent).with_name("packs") / "Microsoft.NETCore.App.Ref"
        self.framework = list(max(packs.glob(f"{self.major}.*/ref/net*")).glob("*.dll"))
        shutil.copy(self.sdk / "Newtonsoft.Json.dll", directory)

    def compile_sources(self, name, sources, references, *flags):
        libraries = *self.framework, *(self.directory / f"{reference}.dll" for reference in references)
        # 1701: the SDK's Json.NET was built for an earlier runtime.
        options = "-nologo", "-warnaserror", "-nowarn:1701", f'-out:"{self.directory / name}.dll"', *flags
        lines = *options, *(f'-r:"{library}"' for library in libraries), *(f'"{source}"' for source in sources)
        (self.directory / "options").write_text("\n".join(lines), encoding="utf-8")
        self.run_tool("dotnet", self.sdk / "Roslyn" / "bincore" / "csc.dll", f"@{self.directory / 'options'}")

    def compile_assembly(self, directory, references, *flags):
        """One of the package's assemblies, in Unity 6's version of C#."""
        name = json.loads(next(directory.glob("*.asmdef")).read_text())["name"]
        self.compile_sources(name, directory.glob("*.cs"), references, "-t:library", "-langversion:9.0", *flags)

    def compile_program(self, name, references):
        """Compiles NAME.cs from this directory. Calling the result runs it and returns its JSON lines."""
        self.compile_sources(name, [Path(__file__).with_name(f"{name}.cs")], references)
        options = {"framework": {"name": "Microsoft.NETCore.App", "version": f"{self.major}.0.0"}}
        (self.directory / f"{name}.runtimeconfig.json").write_text(json.dumps({"runtimeOptions": options}))
        program = self.directory / f"{name}.dll"
        return lambda *arguments: list(map(json.loads, self.run_tool("dotnet", program, *arguments).splitlines()))


@pytest.fixture(scope="session")
def compiler(run_tool, engine_samples, tmp_path_factory):
    """With the core compiled, against no engine."""
    compiler = Compiler(run_tool, tmp_path_factory.mktemp("csharp"))
    compiler.compile_assembly(engine_samples / "unity" / "Core", ["Newtonsoft.Json"])
    return compiler
