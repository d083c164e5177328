"""Constants of the glTF specification that the reader and the writer share."""

import struct

import numpy as np

SPLAT_EXTENSION = "KHR_gaussian_splatting"
MESHOPT_EXTENSIONS = ("KHR_meshopt_compression", "EXT_meshopt_compression")
SRGB = "srgb_rec709_display"
LINEAR = "lin_rec709_display"
ROTATION, SCALE, OPACITY = (f"{SPLAT_EXTENSION}:{name}" for name in ("ROTATION", "SCALE", "OPACITY"))
DC, *HIGHER_HARMONICS = (
    f"{SPLAT_EXTENSION}:SH_DEGREE_{band}_COEF_{index}" for band in range(4) for index in range(2 * band + 1)
)

POINTS = 0
TRIANGLES = 4
ARRAY_BUFFER = 34962
ELEMENT_ARRAY_BUFFER = 34963
COMPONENT_TYPES: dict[int, np.dtype] = {
    5120: np.dtype("i1"),
    5121: np.dtype("u1"),
    5122: np.dtype("<i2"),
    5123: np.dtype("<u2"),
    5125: np.dtype("<u4"),
    5126: np.dtype("<f4"),
}
COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
# The attribute of a morph target, by field of a Blendshape.
MORPH_ATTRIBUTES = {"position_offsets": "POSITION", "normal_offsets": "NORMAL", "scale_offsets": SCALE}
ID_IMAGE_NAME = "GarmentID"  # no material has a slot for it
DEFAULT_TRANSFORM = {"rotation": (0, 0, 0, 1), "translation": (0, 0, 0), "scale": (1, 1, 1)}
# The names that the writer gives to objects that `Asset.properties` does not name.
DEFAULT_NAMES = {"scene": "Avatar", "skin": "Skeleton", "splats": "Splats", "mesh": "Body"}

FILE_HEADER = struct.Struct("<4sII")  # magic, version, length
CHUNK_HEADER = struct.Struct("<I4s")  # length, type
MAX_FILE_BYTES = 2**32 - 1
