"""Executes the command buffers that the Unity package recorded, with its own shader files."""

import json
import re
import shutil
from base64 import b64decode
from collections import defaultdict
from pathlib import Path

import numpy as np

_FORMATS = {"ARGBHalf": "rgba16float", "ARGBFloat": "rgba32float"}
_BLEND_FACTORS = {"One": "one", "OneMinusSrcAlpha": "one-minus-src-alpha"}
_REVERSED_COMPARISONS = {"Always": "always", "LEqual": "greater-equal"}


class Project:
    """Both packages under their names, as a Unity project has them."""

    def __init__(self, device, engine_samples, directory):
        self.device = device
        self.directory = directory
        for package in ("shaders", "unity"):
            name = json.loads((engine_samples / package / "package.json").read_text())["name"]
            shutil.copytree(engine_samples / package, directory / "Packages" / name)
        self.resources = directory / "Packages" / name / "Runtime" / "Resources"
        self.includes = f"-I{directory}", f"-I{Path(__file__).with_name('stubs')}"

    def compile_kernel(self, resource, name):
        source = self.resources / f"{resource}.compute"
        assert f"#pragma kernel {name}\n" in source.read_text()
        return self.device.compile_shader(source, "comp", name, *self.includes)

    def get_passes(self, shader):
        """The ShaderLab text of each pass."""
        return re.split(r"\bPass\s*{", shader.read_text())[1:]

    def compile_stages(self, shader, text, *flags):
        source = self.directory / f"{shader.stem}.hlsl"
        source.write_text(re.search(r"HLSLINCLUDE(.*?)ENDHLSL", shader.read_text(), re.DOTALL)[1])
        entries = (re.search(rf"#pragma {stage} (\w+)", text)[1] for stage in ("vertex", "fragment"))
        return [
            self.device.compile_shader(source, *e, *self.includes, *flags)
            for e in zip(("vert", "frag"), entries, strict=True)
        ]


class Replay:
    """`textures` has CameraColour, CameraDepth and the depth texture, Depth. The methods are the commands."""

    def __init__(self, project, buffers, textures, *, flip_y, flags=()):
        self.project = project
        self.device = project.device
        self.flags = flags
        self.flip_y = flip_y
        contents = (np.frombuffer(b64decode(text), np.uint8) for text in buffers)
        self.buffers = [self.device.create_buffer(content if content.any() else len(content)) for content in contents]
        self.textures = dict(textures)
        self.values = defaultdict(dict)

    def run(self, command_buffers):
        for commands in command_buffers:
            self.set_targets(["CameraColour"], "CameraDepth")  # the built-in pipeline restores it after each
            for name, *arguments in commands:
                getattr(self, name)(*arguments)

    def write_buffer(self, buffer, floats):
        self.device.gpu.queue.write_buffer(self.buffers[buffer], 0, np.float32(floats))

    def set_parameter(self, scope, name, value):
        self.values[scope][name] = self._resolve_value(value)

    def dispatch_kernel(self, shader, kernel, groups):
        self.device.dispatch_kernel(
            self.project.compile_kernel(shader, kernel), groups, self.values[shader] | self.values[kernel]
        )

    def create_temporary(self, name, format, width, height):
        texture = self.device.create_texture(_FORMATS[format], width, height, fill=(1, 0, 1, 1))
        self.textures[name] = self.values["global"][name] = texture

    def release_temporary(self, name):
        del self.textures[name], self.values["global"][name]

    def set_targets(self, colours, depth):
        self.colours = [self.textures[name] for name in colours if self.textures[name].format != "depth32float"]
        self.depth = self.textures[depth]
        if self.depth.format != "depth32float":
            # Direct3D ignores depth output without a depth target; wgpu rejects it.
            self.depth = self.device.create_texture("depth32float", *self.depth.size[:2])
        self.flipped = self.flip_y or colours != ["CameraColour"]

    def clear_targets(self, colour):
        for texture in self.colours * colour:
            self.device.clear_texture(texture, (0, 0, 0, 0))

    def draw_procedural(self, shader, index, vertices, properties):
        shader = self.project.resources / f"{shader}.shader"
        text = self.project.get_passes(shader)[index]
        state = dict(re.findall(r"^\s*(Blend|ZTest|ZWrite|ColorMask) (.+)$", text, re.MULTILINE))
        colour = {"write_mask": 0 if state.get("ColorMask") == "0" else 15}
        if "Blend" in state:
            source, destination = (_BLEND_FACTORS[factor] for factor in state["Blend"].split())
            colour["blend"] = {part: {"src_factor": source, "dst_factor": destination} for part in ("color", "alpha")}
        depth = {"depth_compare": _REVERSED_COMPARISONS[state["ZTest"]], "depth_write_enabled": state["ZWrite"] == "On"}
        values = self.values["global"] | {name: self._resolve_value(value) for name, value in properties.items()}
        values["_ProjectionParams"] = (-1 if self.flipped else 1, 0, 0, 0)
        stages = self.project.compile_stages(shader, text, *self.flags)
        self.device.draw_triangles(stages, vertices, values, self.colours, colour, self.depth, depth)

    def _resolve_value(self, value):
        if not isinstance(value, dict):
            return value
        return self.buffers[value["buffer"]] if "buffer" in value else self.textures[value["texture"]]
