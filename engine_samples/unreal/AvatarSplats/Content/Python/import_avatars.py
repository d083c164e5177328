"""Imports every complete avatar in a directory. In the editor's console: py import_avatars.py DIRECTORY"""

import argparse
import tempfile
from pathlib import Path

import unreal
from avatar_batch import decompress_glb, find_avatars, write_mesh_glb

DESTINATION = "/Game/Avatars"


def import_folder(batch: str | Path, destination: str = DESTINATION, *, replace: bool = False) -> list[str]:
    """Import and save each avatar's splats, mesh, skeleton and clips. Return the paths of the new splat assets.

    Unless `replace` is set, no existing asset is modified: an imported avatar is skipped, and an avatar whose content
    directory holds other assets fails. A failure is logged and does not stop the other avatars.

    Raises:
        RuntimeError: `batch` holds no complete avatar, or, at the end, an avatar failed.
    """
    if not Path(batch).is_dir():
        raise RuntimeError(f"{batch} is not a directory")
    avatars, skipped = find_avatars(Path(batch).resolve())
    for directory, reason in skipped.items():
        unreal.log_warning(f"Skipped {directory}: {reason}")
    if not avatars:
        raise RuntimeError(f"{batch} holds no complete avatar: a directory with avatar.glb and report.json")

    unreal.AssetRegistryHelpers.get_asset_registry().wait_for_completion()  # or existing assets could go unlisted
    content_directories = ["/".join((destination.rstrip("/"), *avatar.names)) for avatar in avatars]
    imported = []
    failure_count = 0
    with unreal.ScopedSlowTask(len(avatars), "Importing avatars") as progress:
        progress.make_dialog(True)
        for avatar, directory in zip(avatars, content_directories, strict=True):
            if progress.should_cancel():
                break
            name = avatar.names[-1]
            progress.enter_progress_frame(1, name)
            splats_path = f"{directory}/{name}_Splats"
            if not replace and _is_imported(splats_path):
                unreal.log(f"Skipped {avatar.glb}: {splats_path} exists; pass --replace to import it again")
                continue
            nested_prefixes = tuple(f"{other}/" for other in content_directories if other.startswith(f"{directory}/"))
            try:
                with tempfile.TemporaryDirectory() as temporary_directory:
                    glb = decompress_glb(avatar.glb, Path(temporary_directory) / avatar.glb.name)
                    _import_avatar(glb, directory, name, nested_prefixes, replace=replace)
                imported.append(splats_path)
            except (OSError, RuntimeError, ValueError, KeyError) as error:
                unreal.log_error(f"Cannot import {avatar.glb}: {error}")
                failure_count += 1
    unreal.log(f"Imported {len(imported)} of {len(avatars)} avatars into {destination}")
    if failure_count:
        raise RuntimeError(f"{failure_count} of {len(avatars)} avatars failed: see the Output Log")
    return imported


def _is_imported(splats_path: str) -> bool:
    assets = unreal.get_editor_subsystem(unreal.EditorAssetSubsystem)
    splats = assets.load_asset(splats_path) if assets.does_asset_exist(splats_path) else None
    return isinstance(splats, unreal.AvatarSplatAsset) and splats.get_editor_property("skeletal_mesh") is not None


def _import_avatar(glb: Path, directory: str, name: str, nested_prefixes: tuple[str, ...], *, replace: bool) -> None:
    """Import into the content `directory`. Assets under `nested_prefixes` belong to other avatars."""
    assets = unreal.get_editor_subsystem(unreal.EditorAssetSubsystem)

    def list_assets() -> set[str]:
        paths = assets.list_assets(directory, recursive=True) if assets.does_directory_exist(directory) else ()
        return {path for path in map(str, paths) if not path.startswith(nested_prefixes)}

    # Interchange chooses the names of materials, textures and clips, so any existing asset could be overwritten.
    if not replace and (existing := list_assets()):
        raise RuntimeError(f"{min(existing)} exists: choose another destination, or pass --replace")
    # The splats go first, because their reader validates the file and Interchange does not.
    splats_path = f"{directory}/{name}_Splats"
    splats_existed = assets.does_asset_exist(splats_path)
    factory = unreal.AvatarSplatFactory()
    splats = _run_import_task(glb, directory, f"{name}_Splats", unreal.AvatarSplatAsset, factory, replace=replace)
    try:
        with tempfile.TemporaryDirectory() as temporary_directory:
            mesh_glb = Path(temporary_directory) / f"{name}.glb"
            level_count = write_mesh_glb(glb, mesh_glb)
            mesh = _run_import_task(mesh_glb, directory, name, unreal.SkeletalMesh, None, replace=replace)
            for level in range(1, level_count):
                lod_glb = mesh_glb.with_stem(f"{name}_LOD{level}")
                write_mesh_glb(glb, lod_glb, level)
                if unreal.SkeletalMeshEditorSubsystem.import_lod(mesh, level, str(lod_glb)) != level:
                    raise RuntimeError(f"LOD {level} was not imported; see the preceding log lines")
    except Exception:
        if not splats_existed:  # otherwise the new asset would block the next attempt
            assets.delete_asset(splats_path)
        raise
    splats.set_editor_property("skeletal_mesh", mesh)
    splats.apply_lod_screen_sizes()
    if unsaved := [path for path in sorted(list_assets()) if not assets.save_asset(path)]:
        raise RuntimeError(f"{unsaved[0]} could not be saved")


def _run_import_task(
    file: Path, directory: str, name: str, asset_class: type, factory: unreal.Factory | None, *, replace: bool
) -> unreal.Object:
    """Without a `factory`, Interchange imports the file with the project's settings."""
    task = unreal.AssetImportTask()
    task.set_editor_properties(
        {
            "filename": str(file),
            "destination_path": directory,
            "destination_name": name,
            "factory": factory,
            "automated": True,
            "replace_existing": replace,
        }
    )
    unreal.AssetToolsHelpers.get_asset_tools().import_asset_tasks([task])
    for asset in task.get_objects():
        if isinstance(asset, asset_class):
            return asset
    raise RuntimeError(f"the import produced no {asset_class.__name__}; see the preceding log lines")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("batch", metavar="DIRECTORY", help="the --out of `toolkit batch` or `toolkit build-avatar`")
    parser.add_argument("destination", nargs="?", default=DESTINATION, help="a content path (default: %(default)s)")
    parser.add_argument(
        "--replace", action="store_true", help="overwrite the assets in each avatar's content directory"
    )
    import_folder(**vars(parser.parse_args()))
