"""`toolkit train`: generate synthetic people, train the shipped networks on them, and derive the body model."""

from pathlib import Path

from cyclopts import App

from toolkit.cli.arguments import Count, PositiveCount, enable_logging
from toolkit.dependencies import require_modules
from toolkit.device import Device

run = App(name="train", help="Train the networks and derive the body model.", version_flags=())
run.command("toolkit.cli.train_diffusion:run_examples", name="examples", help="Prepare the diffusion networks' data.")
run.command("toolkit.cli.train_diffusion:run_training", name="diffusion", help="Train the U-Net and the generator.")


@run.command(name="prepare")
def run_prepare(data: Path, /, *, out: Path, count: Count = 12000, held_out: Count = 400, seed: Count = 0) -> None:
    """Write labelled photos of synthetic people.

    Args:
        data: The directory of characters, garments, bodies and textures.
        out: Receives train/ and held_out/; existing samples are kept.
        count: The number of training samples.
        held_out: The number of held-out samples.
        seed: Random seed.
    """
    from toolkit.training.parser_samples import write_samples

    write_samples(data, out / "held_out", held_out, held_out=True, seed=seed)
    write_samples(data, out / "train", count, seed=seed)


@run.command(name="people")
def run_people(data: Path, /, *, out: Path, count: Count = 12, seed: Count = 0, overwrite: bool = False) -> None:
    """Write held-out clothed people as rigged glb files, for `toolkit evaluate`.

    Args:
        data: The directory of characters, garments, bodies and textures.
        out: The output directory.
        count: The number of people.
        seed: Random seed.
        overwrite: Replace files that this command did not write, or that were edited.
    """
    from toolkit.datasets.people.rigged import write_held_out_people

    write_held_out_people(data, out, count, seed=seed, overwrite=overwrite)


@run.command(name="hair")
def run_hair(data: Path, /, *, out: Path, overwrite: bool = False) -> None:
    """Bake the hair library from Rocketbox's characters.

    Args:
        data: The directory that holds rocketbox/.
        out: The .npz file to write.
        overwrite: Replace a file that this command did not write, or that was edited.
    """
    from safeio import OutputGuard, hash_path
    from toolkit.training.hair_library import write_hair_library

    with OutputGuard("train hair", hash_path(data / "rocketbox"), overwrite=overwrite).write_file(out) as staged:
        write_hair_library(data / "rocketbox", staged)


@run.command(name="garments")
def run_garments(data: Path, /, *, out: Path, overwrite: bool = False) -> None:
    """Bake the garment detail library from Rocketbox's characters.

    Args:
        data: The directory that holds rocketbox/.
        out: The .npz file to write.
        overwrite: Replace a file that this command did not write, or that was edited.
    """
    from safeio import OutputGuard, hash_path
    from toolkit.training.detail_library import write_detail_library

    with OutputGuard("train garments", hash_path(data / "rocketbox"), overwrite=overwrite).write_file(out) as staged:
        write_detail_library(data / "rocketbox", staged)


@run.command(name="skin")
def run_skin(data: Path, /, *, out: Path, overwrite: bool = False) -> None:
    """Bake the skin library from MakeHuman's skins.

    Args:
        data: The directory that holds wardrobe/ and bodies.npz.
        out: The .npz file to write.
        overwrite: Replace a file that this command did not write, or that was edited.
    """
    from safeio import OutputGuard, hash_path
    from toolkit.training.skin_library import write_skin_library

    with OutputGuard("train skin", hash_path(data / "wardrobe"), overwrite=overwrite).write_file(out) as staged:
        write_skin_library(data, staged)


@run.command(name="bodies")
def run_bodies(*, out: Path, count: Count = 480, seed: Count = 0, overwrite: bool = False) -> None:
    """Write the bank of Anny adults that synthetic people are sampled from.

    Args:
        out: The .npz file to write: bodies.npz in the data directory.
        count: The number of bodies, of which the first 30 are held out.
        seed: Random seed.
        overwrite: Replace a file that this command did not write, or that was edited.
    """
    require_modules("anny", extra="train", feature="toolkit train bodies")
    from safeio import OutputGuard, hash_json
    from toolkit.training.body.bank import write_body_bank

    with OutputGuard("train bodies", hash_json(seed), overwrite=overwrite).write_file(out) as staged:
        write_body_bank(staged, count, seed)


@run.command(name="estimator")
def run_estimator(
    data: Path,
    /,
    *,
    out: Path,
    examples: PositiveCount = 1600,
    steps: PositiveCount = 1200,
    device: Device = "auto",
    workers: PositiveCount = 1,
    validation_count: Count = 100,
    backbone: Path | None = None,
    seed: Count = 0,
    overwrite: bool = False,
) -> None:
    """Render synthetic people, train the estimator on them, export it and score it.

    Args:
        data: The directory of characters, garments, bodies and textures.
        out: Receives estimator_backbone.onnx and estimator_decoder.onnx.
        examples: Photos to render. Each takes 1.2 MB of the device's memory.
        steps: Training steps, of six photos each.
        device: auto takes a GPU where there is one.
        workers: Processes that render photos.
        validation_count: Held-out people to score on.
        backbone: timm's DINOv2-small as a .safetensors file. By default it is downloaded.
        seed: Random seed.
        overwrite: Replace files that this command did not write, or that were edited.
    """
    require_modules("torch", "timm", "onnxscript", extra="train", feature="toolkit train estimator")
    from toolkit.training.estimator.run import TrainingSettings, produce_estimator

    enable_logging("toolkit.training")
    settings = TrainingSettings(examples, steps, device, workers, validation_count, backbone, seed)
    for name, value in produce_estimator(data, out, settings, overwrite=overwrite).items():
        print(f"{name:<40}{value:8.3f}")


@run.command(name="depth")
def run_depth(samples: Path, /, *, out: Path, steps: Count = 12000, seed: Count = 0) -> None:
    """Train the pose-depth corrector, and measure it on held-out samples.

    Args:
        samples: The directory that `toolkit train prepare` wrote.
        out: The .npz file to write.
        steps: Optimiser steps.
        seed: Random seed.
    """
    require_modules("torch", extra="train", feature="toolkit train depth")
    from toolkit.training.depth import measure_depth, train_depth
    from toolkit.training.depth_examples import read_examples

    held_out = read_examples(samples / "held_out")
    train_depth(samples / "train", out, steps, seed=seed)
    print(f"{'Mean error, held out':<32}{'detector':>10}{'corrected':>11}")
    for name, (before, after) in measure_depth(held_out, out).items():
        print(f"{name:<32}{before:>10.1f}{after:>11.1f}")


@run.command(name="parser")
def run_parser(
    samples: Path, /, *, out: Path, minutes: Count = 45, checkpoint: Path | None = None, seed: Count = 0
) -> None:
    """Train the matte, garment and limb parser.

    Args:
        samples: The directory that `toolkit train prepare` wrote.
        out: The .onnx file to write.
        minutes: Training time.
        checkpoint: A .safetensors file to update and resume from.
        seed: Random seed.
    """
    require_modules("torch", "huggingface_hub", "onnx", "safetensors", extra="train", feature="toolkit train parser")
    from toolkit.training.parser import train_parser

    train_parser(samples / "train", out, minutes, checkpoint=checkpoint, seed=seed)


@run.command(name="body")
def run_body(*, out: Path, overwrite: bool = False) -> None:
    """Derive the body model's shapes and skin weights from Anny.

    Args:
        out: The .npz file to write.
        overwrite: Replace an existing file.
    """
    require_modules("anny", extra="train", feature="toolkit train body")
    from toolkit.training.body.derive import derive_body

    derive_body(out, overwrite=overwrite)


@run.command(name="face")
def run_face(*, out: Path, overwrite: bool = False) -> None:
    """Derive the full rig's blendshapes, eyes and mouth interior from Anny.

    Args:
        out: The .npz file to write.
        overwrite: Replace an existing file.
    """
    require_modules("anny", extra="train", feature="toolkit train face")
    from toolkit.training.body.face import derive_face_template

    derive_face_template(out, overwrite=overwrite)


@run.command(name="landmarks")
def run_landmarks(wheel: Path, /, *, out: Path, overwrite: bool = False) -> None:
    """Convert MediaPipe's five models to ONNX.

    Args:
        wheel: Google's mediapipe 0.10.14 wheel.
        out: The output directory.
        overwrite: Replace existing files.
    """
    require_modules("onnx", "tflite", extra="train", feature="toolkit train landmarks")
    from toolkit.training.landmarks.convert import convert_landmark_models

    convert_landmark_models(wheel, out, overwrite=overwrite)
