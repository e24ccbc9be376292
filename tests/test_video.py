import hashlib
import json
import shutil

import av
import huggingface_hub
import jax
import numpy as np
import pytest
from etils import epath
from jigsaws_download import write_jigsaws
from PIL import Image
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax
from tiny import MOTION_CODE, assert_trees_close, logged

import mocode_jax as mc
from mocode_jax.config import load_config
from mocode_jax.datasets.jigsaws.video import features, tuning
from mocode_jax.datasets.jigsaws.video.frames import decode_frames
from mocode_jax.datasets.jigsaws.video.preprocessor import PREPROCESSOR, Preprocessor, read_preprocessor
from mocode_jax.datasets.jigsaws.video.weights import find_weights, read_vit, write_vit
from mocode_jax.ops.collectives import ALONE
from mocode_jax.training.experiment import Experiment

WIDTH, PATCH, SIZE, HEADS = 8, 4, 12, 2
IMAGES = {"size": {"height": SIZE, "width": SIZE}, "resample": 3, "rescale_factor": 1 / 200}
IMAGES |= {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """A tiny ViT with random weights, under the published model's names."""
    folder, rng = tmp_path_factory.mktemp("vit"), np.random.default_rng(0)
    shapes = {"embeddings.patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH), "layernorm": (WIDTH,)}
    for i in range(2):
        layer = {
            f"attention.{x}": (WIDTH, WIDTH)
            for x in ("attention.query", "attention.key", "attention.value", "output.dense")
        }
        layer |= {"layernorm_before": (WIDTH,), "layernorm_after": (WIDTH,)}
        layer |= {"intermediate.dense": (20, WIDTH), "output.dense": (WIDTH, 20)}
        shapes |= {f"encoder.layer.{i}.{name}": shape for name, shape in layer.items()}
    shapes = {
        f"{name}.{kind}": s for name, shape in shapes.items() for kind, s in (("weight", shape), ("bias", shape[:1]))
    }
    shapes |= {"embeddings.cls_token": (1, 1, WIDTH), "embeddings.position_embeddings": (1, 10, WIDTH)}
    save_file(
        {f"vit.{name}": rng.normal(0, 0.5, shape).astype("f") for name, shape in shapes.items()},
        folder / "model.safetensors",
    )
    sizes = {"image_size": SIZE, "patch_size": PATCH, "hidden_size": WIDTH, "intermediate_size": 20}
    (folder / "config.json").write_text(
        json.dumps({"model_type": "vit", "num_hidden_layers": 2, "num_attention_heads": HEADS, **sizes})
    )
    (folder / PREPROCESSOR).write_text(json.dumps(IMAGES))
    return folder


def by_the_book(arrays, image, factor=1 / 255, mean=0.5, std=0.5):
    def linear(x, name):
        return x @ arrays[f"vit.{name}.weight"].T + arrays[f"vit.{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)
        return x * arrays[f"vit.{name}.weight"] + arrays[f"vit.{name}.bias"]

    pixels, name = (image * factor - mean) / std, "vit.embeddings.patch_embeddings.projection"
    corners = [(row, column) for row in range(0, SIZE, PATCH) for column in range(0, SIZE, PATCH)]
    x = [np.einsum("ijc,ocij->o", pixels[r : r + PATCH, c : c + PATCH], arrays[f"{name}.weight"]) for r, c in corners]
    x = (
        np.vstack([arrays["vit.embeddings.cls_token"][0], x + arrays[f"{name}.bias"]])
        + arrays["vit.embeddings.position_embeddings"][0]
    )
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        y = norm(x, f"{layer}.layernorm_before")
        heads = zip(
            *(np.hsplit(linear(y, f"{layer}.attention.attention.{n}"), HEADS) for n in ("query", "key", "value")),
            strict=True,
        )
        mixed = np.hstack([softmax(q @ k.T / np.sqrt(q.shape[1]), axis=1) @ v for q, k, v in heads])
        x = x + linear(mixed, f"{layer}.attention.output.dense")
        y = linear(norm(x, f"{layer}.layernorm_after"), f"{layer}.intermediate.dense")
        x = x + linear(y * (1 + erf(y / np.sqrt(2))) / 2, f"{layer}.output.dense")
    return norm(x, "layernorm")[0]


def test_the_vit_follows_its_equations_and_its_weights_round_trip(weights, tmp_path):
    images = np.random.default_rng(1).integers(256, size=(2, SIZE, SIZE, 3), dtype=np.uint8)
    vit, params = read_vit(find_weights(str(weights)))
    arrays = load_file(weights / "model.safetensors")
    assert_trees_close(
        jax.jit(vit.apply)({"params": params}, images), np.stack([by_the_book(arrays, x) for x in images]), 1e-4
    )
    write_vit(epath.Path(tmp_path), vit, params)
    assert_trees_close({f"vit.{name}": x for name, x in load_file(tmp_path / "model.safetensors").items()}, arrays, 0)


def test_the_published_model_gives_the_outputs_of_transformers():
    """Every 96th value of the class token, as `ViTModel` of `transformers` 5.27.1 gives it. The weights have 346 MB."""
    expected = [0.38195, 0.15246, -1.2249, -0.1072, -1.77215, 0.04887, 0.29991, 0.88005]
    images = np.random.default_rng(0).integers(256, size=(1, 224, 224, 3), dtype=np.uint8)
    try:
        vit, params = read_vit(find_weights("google/vit-base-patch16-224"))
    except mc.MocodeError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip("the Hugging Face hub is out of reach")
    assert_trees_close(jax.jit(vit.apply)({"params": params}, images)[0, ::96], np.array(expected), 1e-4)


def test_tuning_learns_what_a_frame_shows(weights):
    levels = np.arange(0, 256, 15, dtype=np.uint8)
    config = load_config("jigsaws_video", {"train.steps": 100, "train.learning_rate": 0.01})
    images = [np.full((SIZE, SIZE, 3), level) for level in levels]
    vit, params = read_vit(epath.Path(weights))
    examples = tuning.Images(images, (levels[:, None] / 75 - 1.7).astype("f"))
    task = Experiment(config, lambda _: tuning.Regression(vit), examples)
    step, state = jax.jit(lambda state, batch: task.step(state, batch, {}, ALONE)), task.init(0)
    state.variables.params["vit"] = params
    for number in range(100):
        state, metrics = step(state, task.batch(0, number))
    assert metrics["loss"] < 0.2


def test_from_video_to_codes_with_the_vit_tuned_on_the_training_fold_only(weights, tmp_path, monkeypatch, caplog):
    source, run, tuned_on = write_jigsaws(tmp_path / "data", video=(64, 48)), tmp_path / "run", []
    (source / "Suturing/video/Suturing_D002_capture1.avi").unlink()
    monkeypatch.setattr(
        tuning, "decode_frames", lambda place, *rest: tuned_on.append(place.name[9:13]) or decode_frames(place, *rest)
    )
    video = {"weights": weights, "steps": 4, "batch": 8, "learning_rate": 0.01, "frames": 100}
    settings = {**MOTION_CODE, "data.source": source, "data.fold": "subject-C"} | {
        f"data.video.{k}": v for k, v in video.items()
    }
    model = mc.train("jigsaws_video", run, settings)
    assert sorted(tuned_on) == ["B001", "B002", "D001"]
    assert logged(run / "vit")[-1]["step"] == 4
    assert read_preprocessor(epath.Path(run / "vit/tuned")) == read_preprocessor(epath.Path(weights))
    before, after = (read_vit(epath.Path(folder))[1]["patches"]["kernel"] for folder in (weights, run / "vit/tuned"))
    assert 0 < np.abs(after - before).max() < 0.1
    assert "Suturing_B001: the video ends 20 frames before" in caplog.text
    assert (len(model.stats.inputs.mean), len(model.stats.targets.mean)) == (WIDTH, 14)

    codes = model.encode(source / "Suturing/video/Suturing_C001_capture1.avi")
    assert model.decode(codes).shape == (97, 76)
    monkeypatch.setattr(features, "decode_frames", None)  # everything is cached by now
    results = mc.probe(run)
    assert "Suturing_D002 (no video)" in results.caveat
    assert results.features["raw inputs"].scores["decoded"]["accuracy"] > 90
    assert mc.study(run).channels[0] == "right_position_x"


def test_features_follow_the_preprocessor_and_weights_without_one_keep_theirs(weights, tmp_path):
    video = write_jigsaws(tmp_path, subjects="B", video=(64, 48)) / "Suturing/video/Suturing_B002_capture1.avi"
    tuned, arrays = shutil.copytree(weights, tmp_path / "vit/tuned"), load_file(weights / "model.safetensors")
    with av.open(video) as container:
        frame = next(container.decode(video=0))

    def first():
        return features.VitFeatures(epath.Path(tuned), str(tmp_path))(video, video.read_bytes())[0]

    image = np.asarray(frame.to_image().resize((SIZE, SIZE), Image.Resampling.BICUBIC))
    assert_trees_close(first(), by_the_book(arrays, image, 1 / 200, IMAGES["image_mean"], IMAGES["image_std"]), 1e-4)
    (tuned / PREPROCESSOR).unlink()
    image = frame.to_ndarray(width=SIZE, height=SIZE, format="rgb24", interpolation="BILINEAR")
    assert_trees_close(first(), by_the_book(arrays, image), 1e-4)
    digest = hashlib.sha256((tuned / "model.safetensors").read_bytes()).hexdigest()[:32]
    assert (tmp_path / "mocode_jax/video_features" / digest).exists()


def test_the_preprocessor_is_downloaded_with_the_weights(weights, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, file: shutil.copy(weights / file, tmp_path))
    assert read_preprocessor(find_weights("someone/vit")).resample == Image.Resampling.BICUBIC


def test_bad_videos_and_weights_are_named(tmp_path):
    video = write_jigsaws(tmp_path, subjects="B", video=(64, 48)) / "Suturing/video/Suturing_B002_capture1.avi"
    content = video.read_bytes()
    assert len(list(decode_frames(video, content, 8, stride=10))) == 10
    for damaged, message in ((content[: len(content) * 2 // 3], "cut off"), (b"not a video", "cannot be decoded")):
        with pytest.raises(mc.MocodeError, match=rf"B002_capture1\.avi .*{message}"):
            list(decode_frames(video, damaged, 8))
    assert next(decode_frames(video, content, 8, Preprocessor(size=10, do_center_crop=True, crop_size=8))).shape[0] == 8
    with pytest.raises(mc.MocodeError, match="64 × 48, but the ViT takes 8 × 8"):
        next(decode_frames(video, content, 8, Preprocessor(do_resize=False)))
    (tmp_path / PREPROCESSOR).write_text('{"image_std": 0}')
    with pytest.raises(mc.MocodeError, match=r"preprocessor_config\.json cannot be followed.*image_std"):
        read_preprocessor(epath.Path(tmp_path))
    with pytest.raises(mc.MocodeError, match="does not hold a ViT"):
        read_vit(epath.Path(tmp_path))
