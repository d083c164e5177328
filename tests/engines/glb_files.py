"""Splits and assembles glb files, so that tests can corrupt them or give them an earlier layout."""

import json
import struct


def split_glb(glb):
    """Return the JSON document and the binary chunk."""
    (json_length,) = struct.unpack_from("<I", glb, 12)
    return json.loads(glb[20 : 20 + json_length]), bytearray(glb[28 + json_length :])


def assemble_glb(document, binary):
    """`document` is a dictionary, or the bytes of the JSON chunk."""
    text = document if isinstance(document, bytes) else json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(binary), b"BIN\0") + binary
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def convert_to_format_1(glb):
    """Return a rigged avatar in version 0.2.0's layout, which has a skinned node for the splats before the body's."""
    document, binary = split_glb(glb)
    document["asset"]["extras"]["avatarToolkit"]["formatVersion"] = 1
    document["nodes"].insert(-1, {"name": "Splats", "mesh": 0, "skin": 0})
    document["scenes"][0]["nodes"].append(len(document["nodes"]) - 1)
    return assemble_glb(document, binary)


def write_numbered_files(directory, contents):
    paths = [directory / f"{index}.glb" for index in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return paths
