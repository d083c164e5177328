"""Dressed people as rigged glb files, whose true surface `toolkit evaluate` can pose and compare against."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from exporters.asset import Asset, Mesh, Skeleton, Skin
from exporters.files import write_asset_file
from safeio import OutputGuard, hash_json
from toolkit.body.skeleton import JOINT_NAMES, PARENTS
from toolkit.datasets.character import Character
from toolkit.datasets.people.appearance import Appearance
from toolkit.datasets.people.drape import drape_skirt
from toolkit.datasets.people.outfits import sample_person
from toolkit.datasets.people.person import LabelledMesh, Person
from toolkit.datasets.people.population import Population
from toolkit.datasets.people.textures import TextureLibrary
from toolkit.datasets.rendering import sample_texture
from toolkit.datasets.sampling import RandomSampler
from toolkit.geometry.image import find_nearest_indices
from toolkit.geometry.raster import rasterise_projected

CELL_SIZE = 768  # texels along each side of a piece's square in the atlas
ATLAS_COLUMNS = 3
MARGIN = 4


def write_held_out_people(
    data_directory: Path, output_directory: Path, count: int, *, seed: int = 0, overwrite: bool = False
) -> list[Path]:
    """Write `count` adults in held-out clothes, hair and skins as dressed_NN.glb, and return their paths."""
    population = Population(data_directory, held_out=True)
    paths = [output_directory / f"dressed_{number:02}.glb" for number in range(count)]
    guard = OutputGuard("train people", hash_json(seed), overwrite=overwrite)
    guard.check_paths(paths)
    for number, path in enumerate(paths):
        rng = RandomSampler(seed, 2, number)
        with guard.write_file(path) as staged:
            write_asset_file(bake_person(sample_person(population.garments, rng), population.textures, rng), staged)
    return paths


def bake_person(person: Person, textures: TextureLibrary, rng: RandomSampler) -> Asset:
    """One skinned mesh in the rest pose, with a random colouring baked into its texture."""
    pieces = list(person.pieces)
    if person.skirt:
        pieces.append(
            LabelledMesh(drape_skirt(person, person.skirt, person.character), person.skirt.layer, person.skirt.fabric)
        )
    appearance = Appearance(person, textures, rng)
    rows = -(-len(pieces) // ATLAS_COLUMNS)
    atlas, parts = np.zeros((rows, CELL_SIZE, ATLAS_COLUMNS, CELL_SIZE, 3), np.uint8), []
    for index, piece in enumerate(pieces):
        row, column = divmod(index, ATLAS_COLUMNS)
        atlas[row, :, column], uvs = _bake_piece(piece, appearance)
        parts.append(replace(piece.mesh, uvs=(uvs + np.array([column, row])) / (ATLAS_COLUMNS, rows)))
    character = Character(tuple(parts), person.joint_to_world).move_to_ground()
    skins = [part.skin for part in parts if part.skin]
    mesh = Mesh(
        character.positions,
        np.concatenate([part.normals for part in parts]),
        np.concatenate([part.uvs for part in parts], dtype=np.float32),
        character.triangles,
        atlas.reshape(rows * CELL_SIZE, ATLAS_COLUMNS * CELL_SIZE, 3),
        Skin(np.concatenate([skin.joints for skin in skins]), np.concatenate([skin.weights for skin in skins])),
    )
    return Asset(mesh=mesh, skeleton=Skeleton(JOINT_NAMES, PARENTS, character.frames))


def _bake_piece(piece: LabelledMesh, appearance: Appearance) -> tuple[np.ndarray, np.ndarray]:
    """The piece's colours [CELL_SIZE, CELL_SIZE, 3], and its uvs [V, 2] stretched to fill them."""
    mesh = piece.mesh
    pixels = MARGIN + (mesh.uvs - mesh.uvs.min(axis=0)) / np.ptp(mesh.uvs, axis=0).clip(1e-6) * (CELL_SIZE - 2 * MARGIN)
    fragments = rasterise_projected(pixels, np.ones(len(pixels)), mesh.triangles, CELL_SIZE, CELL_SIZE)
    points = fragments.interpolate_values(mesh.triangles, np.c_[mesh.uvs, mesh.positions])[fragments.covered]
    albedo = sample_texture(mesh.texture, points[:, :2]) / np.float32(255)
    colours = appearance.compute_albedo(piece, albedo, points[:, 2:])
    # Each bare texel takes the nearest covered one's colour, so that filtering shows no seams.
    return np.round(255 * colours.clip(0, 1)).astype(np.uint8)[
        find_nearest_indices(fragments.covered)
    ], pixels / CELL_SIZE
