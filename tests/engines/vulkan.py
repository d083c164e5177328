"""Runs HLSL on a software Vulkan device, binding parameters by name as the engines do."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import wgpu

PREMULTIPLIED = {part: {"src_factor": "one", "dst_factor": "one-minus-src-alpha"} for part in ("color", "alpha")}
_TEXELS = {"rgba16float": ("<f2", 4), "rgba32float": ("<f4", 4), "r32float": ("<f4", 1), "depth32float": ("<f4", 1)}
_OP_NAME, _OP_MEMBER_NAME, _OP_DECORATE, _OP_MEMBER_DECORATE = 5, 6, 71, 72
_BINDING, _OFFSET = 33, 35


@dataclass(frozen=True)
class Stage:
    program: dict  # the module and its entry point
    bindings: dict[str, int]  # "" is the block of loose globals
    offsets: dict[str, int]  # within that block


class Device:
    def __init__(self, adapter, run_tool, directory: Path):
        self.gpu = adapter.request_device_sync(required_features=["float32-blendable", "float32-filterable"])
        self.run_tool = run_tool
        self.directory = directory
        self.stages = {}

    def compile_shader(self, source: Path, stage: str, entry: str, *flags: str) -> Stage:
        """`stage` is comp, vert or frag."""
        key = source, entry, flags
        if key not in self.stages:
            binary = self.directory / "shader.spv"
            layout = "--auto-map-bindings", "--resource-set-binding", stage, int(stage == "frag")
            self.run_tool(
                "glslangValidator", "-D", "-V", "-S", stage, "-e", entry, *flags, "-o", binary, source, *layout
            )
            code = binary.read_bytes()
            program = {"module": self.gpu.create_shader_module(code=code), "entry_point": entry}
            self.stages[key] = Stage(program, *_reflect_spirv(code))
        return self.stages[key]

    def create_buffer(self, content: np.ndarray | int):
        """`content` is an array, or a size in bytes. A size gives non-zero bytes, to expose uninitialised reads."""
        data = b"\xa5" * content if isinstance(content, int) else content.tobytes()
        return self.gpu.create_buffer_with_data(data=data, usage="STORAGE|COPY_SRC|COPY_DST")

    def create_texture(self, format: str, width: int, height: int, fill=(0, 0, 0, 0)):
        usage = "RENDER_ATTACHMENT|TEXTURE_BINDING|COPY_SRC"
        texture = self.gpu.create_texture(size=(width, height, 1), format=format, usage=usage)
        self.clear_texture(texture, fill)
        return texture

    def clear_texture(self, texture, fill):
        view = texture.create_view()
        encoder = self.gpu.create_command_encoder()
        if texture.format == "depth32float":
            depth = {"view": view, "depth_clear_value": fill[0], "depth_load_op": "clear", "depth_store_op": "store"}
            encoder.begin_render_pass(color_attachments=[], depth_stencil_attachment=depth).end()
        else:
            colour = {"view": view, "clear_value": tuple(fill), "load_op": "clear", "store_op": "store"}
            encoder.begin_render_pass(color_attachments=[colour]).end()
        self.gpu.queue.submit([encoder.finish()])

    def read_buffer(self, buffer, dtype) -> np.ndarray:
        return np.frombuffer(self.gpu.queue.read_buffer(buffer), dtype)

    def read_texture(self, texture) -> np.ndarray:
        """float32 [H, W, channels]."""
        dtype, channels = _TEXELS[texture.format]
        width, height, _ = texture.size
        rows = {"bytes_per_row": width * channels * np.dtype(dtype).itemsize}
        data = self.gpu.queue.read_texture({"texture": texture}, rows, texture.size)
        return np.frombuffer(data, dtype).reshape(height, width, channels).astype(np.float32)

    def dispatch_kernel(self, kernel: Stage, groups: int, values: dict):
        if id(kernel) not in self.stages:
            self.stages[id(kernel)] = self.gpu.create_compute_pipeline(layout="auto", compute=kernel.program)
        encoder = self.gpu.create_command_encoder()
        commands = encoder.begin_compute_pass()
        self._bind_resources(commands, self.stages[id(kernel)], [kernel], values)
        commands.dispatch_workgroups(groups)
        commands.end()
        self.gpu.queue.submit([encoder.finish()])

    def draw_triangles(self, stages, vertices, values, targets, target_state, depth=None, depth_state=None):
        """A triangle list, with no vertex buffer and no culling."""
        pipeline = self.gpu.create_render_pipeline(
            layout="auto",
            vertex=stages[0].program,
            fragment=stages[1].program | {"targets": [{"format": t.format, **target_state} for t in targets]},
            depth_stencil=depth and {"format": depth.format, **depth_state},
        )
        encoder = self.gpu.create_command_encoder()
        commands = encoder.begin_render_pass(
            color_attachments=[{"view": t.create_view(), "load_op": "load", "store_op": "store"} for t in targets],
            depth_stencil_attachment=depth
            and {"view": depth.create_view(), "depth_load_op": "load", "depth_store_op": "store"},
        )
        self._bind_resources(commands, pipeline, stages, values)
        commands.draw(vertices)
        commands.end()
        self.gpu.queue.submit([encoder.finish()])

    def _bind_resources(self, commands, pipeline, stages, values):
        commands.set_pipeline(pipeline)
        for index, stage in enumerate(stages):
            entries = [
                {
                    "binding": binding,
                    "resource": self._to_resource(values[name] if name else self._create_globals_buffer(stage, values)),
                }
                for name, binding in stage.bindings.items()
            ]
            if entries:
                layout = pipeline.get_bind_group_layout(index)
                commands.set_bind_group(index, self.gpu.create_bind_group(layout=layout, entries=entries))

    def _create_globals_buffer(self, stage, values):
        """A global that was never set holds NaN. Python's integers are uint, and anything else floats."""
        block = bytearray(b"\xff" * 512)
        for name, offset in stage.offsets.items():
            if name in values:
                data = np.asarray(values[name], "<u4" if isinstance(values[name], int) else "<f4").tobytes()
                block[offset : offset + len(data)] = data
        return self.gpu.create_buffer_with_data(data=block, usage="UNIFORM")

    @staticmethod
    def _to_resource(value):
        if isinstance(value, wgpu.GPUBuffer):
            return {"buffer": value}
        return value.create_view() if isinstance(value, wgpu.GPUTexture) else value


def _reflect_spirv(code: bytes):
    words = np.frombuffer(code, "<u4").tolist()
    position = 5  # after the header
    names, bindings, members, offsets = {}, {}, defaultdict(dict), defaultdict(dict)

    def read_string(first_word):
        return code[4 * first_word : code.index(b"\0", 4 * first_word)].decode()

    while position < len(words):
        length, op = divmod(words[position], 1 << 16)
        operands = words[position + 1 : position + length]
        if op == _OP_NAME:
            names[operands[0]] = read_string(position + 2)
        elif op == _OP_MEMBER_NAME:
            members[operands[0]][operands[1]] = read_string(position + 3)
        elif op == _OP_DECORATE and operands[1] == _BINDING:
            bindings[operands[0]] = operands[2]
        elif op == _OP_MEMBER_DECORATE and operands[2] == _OFFSET:
            offsets[operands[0]][operands[1]] = operands[3]
        position += length
    block = next((target for target, name in names.items() if name == "$Global"), None)
    return (
        {names[target]: binding for target, binding in bindings.items()},
        {name: offsets[block][member] for member, name in members[block].items()},
    )
