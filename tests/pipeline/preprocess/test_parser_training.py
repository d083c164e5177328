import cv2
import numpy as np
import pytest
from PIL import Image

from toolkit.example import EXAMPLE_PHOTO
from toolkit.pipeline.preprocess import Limb, parser, preprocess_photo
from toolkit.pipeline.preprocess.parser_inputs import build_parser_inputs
from toolkit.training.parser_examples import make_example

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """One sample in the synthetic photos' format, labelled by the shipped parser."""
    directory, seen = tmp_path_factory.mktemp("samples"), preprocess_photo(EXAMPLE_PHOTO)
    matte = (seen.matte[::2, ::2] * 255).astype(np.uint8)
    labels = {"material": seen.material[::2, ::2], "limb": seen.limb[::2, ::2], "body": seen.landmarks.body / 2}
    Image.fromarray(seen.colour[::2, ::2] * (matte[..., None] > 127)).save(directory / "000000.jpg")
    np.savez(directory / "000000.npz", matte=matte, coarse_matte=matte, **labels)
    return directory


def test_augmentation_keeps_labels_on_the_skeletons_own_side(samples):
    random = np.random.default_rng(0)
    examples = [make_example([samples / "000000.npz"], random) for _ in range(24)]
    left_leg_bones = np.array([example["skeleton"][6] for example in examples])
    limbs = np.array([example["limb"] for example in examples])
    own, other = ((left_leg_bones * limbs[:, limb - 1]).sum() for limb in (Limb.LEFT_LEG, Limb.RIGHT_LEG))
    assert own > 10 * other
    for example in examples:
        cells = cv2.resize(example["foreground"][0], None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        assert np.abs(example["material"].sum(axis=0) - cells).mean() < 0.01


def test_training_learns_and_opencv_runs_what_it_wrote(samples, tmp_path, monkeypatch):
    from huggingface_hub import try_to_load_from_cache
    from safetensors.torch import load_file, load_model

    from toolkit.training.parser import train_parser
    from toolkit.training.parser_network import BACKBONE, ParserNetwork

    backbone = try_to_load_from_cache(BACKBONE, "model.safetensors")
    if not isinstance(backbone, str):
        pytest.skip("needs the backbone that `toolkit train` downloads")
    monkeypatch.setattr("toolkit.training.parser.hf_hub_download", lambda *_: backbone)
    train_parser(samples, tmp_path / "parser.onnx", 0.01, checkpoint=tmp_path / "state.safetensors")
    torch.manual_seed(0)
    network = ParserNetwork(load_file(backbone)).eval()
    untrained = network.labels.weight.clone()
    load_model(network, tmp_path / "state.safetensors")
    assert not torch.equal(network.labels.weight, untrained)

    random = np.random.default_rng(0)
    rgb = random.integers(256, size=(128, 96, 3), dtype=np.uint8)
    inputs = build_parser_inputs(rgb, random.random((128, 96), np.float32), random.uniform(0, 96, (33, 2)))
    exported = cv2.dnn.readNetFromONNX(str(tmp_path / "parser.onnx"))
    for name, planes in inputs.items():
        exported.setInput(np.ascontiguousarray(planes[None]), name)
    with torch.no_grad():
        expected_outputs = network(*(torch.from_numpy(planes)[None] for planes in inputs.values()))
    for expected, actual in zip(expected_outputs, exported.forward(parser.OUTPUT_NAMES), strict=True):
        assert actual == pytest.approx(expected.numpy(), abs=0.05)
    assert max(path.stat().st_size for path in (tmp_path / "parser.onnx", parser.WEIGHTS)) < 5e6
