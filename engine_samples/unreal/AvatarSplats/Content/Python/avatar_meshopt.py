"""Decodes EXT_meshopt_compression, in the modes and filters that presets use. The editor's Python has no NumPy."""

import math
import struct
from collections import deque
from collections.abc import Iterator
from itertools import accumulate, islice

EXTENSION = "EXT_meshopt_compression"
_GROUP_SIZE = 16
_FIFO_SIZE = 16
_UNZIGZAG = bytes((value >> 1 ^ -(value & 1)) & 255 for value in range(256))
# For each bit width, the deltas that each byte packs
_UNPACKED = {
    bits: [bytes(value >> shift & (1 << bits) - 1 for shift in range(8 - bits, -1, -bits)) for value in range(256)]
    for bits in (2, 4)
}


def decompress_views(document: dict, binary: bytes) -> bytes:
    """Return the decoded binary chunk of a glb, and point the buffer views of `document` at it.

    Raises ValueError if a stream is invalid.
    """
    decoded = bytearray()
    for index, view in enumerate(document["bufferViews"]):
        encoding = view.pop("extensions", {}).get(EXTENSION)
        location = encoding or view
        data = binary[location.get("byteOffset", 0) :][: location["byteLength"]]
        try:
            data = _decode_view(data, encoding) if encoding else data
        except (LookupError, StopIteration, ArithmeticError, ValueError, struct.error) as error:
            raise ValueError(f"invalid file: compressed buffer view {index} does not decode") from error
        view |= {"buffer": 0, "byteOffset": len(decoded)}
        decoded += data + bytes(-len(data) % 4)
    document["buffers"] = [{"byteLength": len(decoded)}]
    for key in ("extensionsUsed", "extensionsRequired"):
        if names := [name for name in document.pop(key, []) if name != EXTENSION]:
            document[key] = names
    return bytes(decoded)


def _decode_view(data: bytes, encoding: dict) -> bytes:
    count = encoding["count"]
    stride = encoding["byteStride"]
    if (encoding["mode"], data[0]) != ("ATTRIBUTES", 0xA0):
        decode = {("TRIANGLES", 0xE1): _decode_triangles, ("INDICES", 0xD1): _decode_indices}[encoding["mode"], data[0]]
        return struct.pack(f"<{count}{'H' if stride == 2 else 'I'}", *decode(data, count))
    data = _decode_attributes(data, count, stride)
    if (filter_name := encoding.get("filter", "NONE")) == "NONE":
        return data
    input_format, output_format, decode_row = {
        ("EXPONENTIAL", stride): ("<Hbb", "<f", _decode_exponential),
        ("OCTAHEDRAL", 4): ("4b", "4b", _decode_octahedral),
        ("QUATERNION", 8): ("<4h", "<4h", _decode_quaternion),
    }[filter_name, stride]
    return b"".join(struct.pack(output_format, *decode_row(*row)) for row in struct.iter_unpack(input_format, data))


def _decode_attributes(data: bytes, count: int, stride: int) -> bytes:
    stream = iter(data[1:])
    columns = [bytearray() for _ in range(stride)]
    block_size = min(8192 // stride & -_GROUP_SIZE, 256)
    for start in range(0, count, block_size):
        group_count = math.ceil(min(block_size, count - start) / _GROUP_SIZE)
        for deltas in columns:
            header = int.from_bytes(islice(stream, math.ceil(group_count / 4)), "little")
            for group in range(group_count):
                bits = (0, 2, 4, 8)[header >> 2 * group & 3]
                packed = bytes(islice(stream, 2 * bits)) if bits else bytes(_GROUP_SIZE)
                if bits in _UNPACKED:
                    sentinel = (1 << bits) - 1
                    values = b"".join([_UNPACKED[bits][value] for value in packed])
                    packed = bytes([next(stream) if value == sentinel else value for value in values])
                deltas += packed
    if len(bytes(stream)) != max(stride, 32):
        raise ValueError("the tail has the wrong length")
    output = bytearray(count * stride)
    for column, (deltas, baseline) in enumerate(zip(columns, data[-stride:], strict=True)):
        output[column::stride] = [baseline + total & 255 for total in accumulate(deltas[:count].translate(_UNZIGZAG))]
    return bytes(output)


def _read_varint(stream: Iterator[int]) -> int:
    value = 0
    for shift in range(0, 32, 7):
        value |= ((part := next(stream)) & 127) << shift
        if part < 128:
            break
    return value


def _decode_zigzag(value: int) -> int:
    return value >> 1 ^ -(value & 1)


def _decode_indices(data: bytes, count: int) -> list[int]:
    stream = iter(data[1:])
    baselines = [0, 0]
    indices = []
    for _ in range(count):
        code = _read_varint(stream)
        baselines[code & 1] += _decode_zigzag(code >> 1)
        indices.append(baselines[code & 1])
    return indices


def _decode_triangles(data: bytes, count: int) -> list[int]:
    stream = iter(data[1 + count // 3 :])
    edges: deque[tuple[int, int]] = deque(maxlen=_FIFO_SIZE)  # newest first
    vertices: deque[int] = deque(maxlen=_FIFO_SIZE)
    next_index = last_index = 0
    indices = []
    for code in data[1 : 1 + count // 3]:
        low = code & 15
        # A corner is "next", "read", or a vertex from a FIFO; "-1" and "+1" are relative to the last one read.
        if code < 0xF0:
            corners = [*edges[code >> 4], {0: "next", 13: "-1", 14: "+1", 15: "read"}.get(low) or vertices[low]]
        else:
            ages = data[low - _FIFO_SIZE] if low < 14 else next(stream)
            next_index *= low < 14 or ages != 0
            others = [{0: "next", 15: "read"}.get(age) or vertices[age - 1] for age in divmod(ages, 16)]
            corners = ["read" if low == 15 else "next", *others]
        for corner in corners:
            if corner == "next":
                indices.append(next_index)
                next_index += 1
            elif isinstance(corner, str):
                last_index += _decode_zigzag(_read_varint(stream)) if corner == "read" else int(corner)
                indices.append(last_index)
            else:
                indices.append(corner)
                continue
            vertices.appendleft(indices[-1])
        a, b, c = indices[-3:]
        edges.extendleft([(b, a), (c, b), (a, c)][code < 0xF0 :])
    return indices


def _decode_exponential(low: int, high: int, exponent: int) -> list[float]:
    return [math.ldexp(high << 16 | low, exponent)]


def _decode_octahedral(x: int, y: int, one: int, w: int) -> list[int]:
    z = one - abs(x) - abs(y)
    vector = [*(value - math.copysign(min(z, 0), value) for value in (x, y)), z]
    return [*(round(127 * value / math.hypot(*vector)) for value in vector), w]


def _decode_quaternion(*row: int) -> list[int]:
    smallest = [value * math.sqrt(0.5) / (row[3] | 3) for value in row[:3]]
    values = [math.sqrt(max(0, 1 - math.hypot(*smallest) ** 2)), *smallest]
    return [round(32767 * values[index - (row[3] & 3)]) for index in range(4)]
