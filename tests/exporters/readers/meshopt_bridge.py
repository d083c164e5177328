"""Gives the bpy wheel's glTF importer its meshopt decoder.

The importer calls libbf_intern_meshopt_bridge, which forwards each function to libmeshoptimizer under another name.
The wheel ships the second library but not the first, so the functions are bound directly.
"""

import ctypes
from pathlib import Path
from types import SimpleNamespace

import bpy


def bind_meshopt_decoder():
    from io_scene_gltf2.io.imp import gltf2_io_binary_meshopt as importer

    path = Path(bpy.utils.resource_path("LOCAL")).parent / "lib" / "libmeshoptimizer.so"
    library = ctypes.CDLL(path)
    names = "VertexBuffer", "IndexBuffer", "IndexSequence", "FilterOct", "FilterQuat", "FilterExp"
    bridge = SimpleNamespace(**{f"decode{name}": library[f"meshopt_decode{name}"] for name in names})
    importer.MeshoptDecoder.find_library = lambda: path
    importer.ctypes = SimpleNamespace(**vars(ctypes) | {"CDLL": lambda _: bridge})
