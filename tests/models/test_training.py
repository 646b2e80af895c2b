import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from lgeseg.models.layers import ConvBlock
from lgeseg.models.networks import build_network
from lgeseg.models.training import hardware
from lgeseg.models.training.checkpoint import Checkpoint
from lgeseg.models.training.draws import Draws
from lgeseg.models.training.intensity_augmentation import paint_scar
from lgeseg.models.training.loop import Job, train
from lgeseg.models.training.losses import UNLABELLED, segmentation_loss
from lgeseg.models.training.optimiser import orthogonalise
from lgeseg.models.training.patches import patch_batches
from lgeseg.models.training.spatial_augmentation import Heart, draw_positions
from lgeseg.schemas.errors import LgesegError
from lgeseg.schemas.labels import Label
from lgeseg.schemas.recipe import PAPER, Optimisation, Stage


@pytest.fixture
def job(tiny, volumes, tmp_path):
    stage = Stage(steps=12, epoch_steps=4, learning_rate=5e-3)
    return Job(tiny.recipe, stage, 0, [(volumes, 1.0)], None, None, tmp_path / "a.npz", tmp_path)


def losses(job):
    return [epoch.loss for epoch in Checkpoint.read(job.checkpoint).history.epochs]


@pytest.mark.slow
def test_an_interrupted_stage_ends_as_an_unbroken_one(job, tmp_path, monkeypatch):
    unbroken = train(replace(job, checkpoint=tmp_path / "b.npz"))
    write = Checkpoint.write

    def write_then_stop(checkpoint, path):
        write(checkpoint, path)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "write", write_then_stop)
        train(job)
    assert len(losses(job)) == 1
    for resumed, expected in zip(train(job), unbroken, strict=True):
        np.testing.assert_allclose(resumed, expected, atol=1e-5)
    assert list(tmp_path.glob("events.out.tfevents.*"))


def test_a_full_disk_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    Checkpoint(kept=[np.ones(3)]).write(tmp_path / "a.npz")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        Checkpoint(kept=[np.zeros(3)]).write(tmp_path / "a.npz")
    assert Checkpoint.read(tmp_path / "a.npz").kept[0].tolist() == [1, 1, 1]
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]


@pytest.mark.slow
def test_a_nan_loss_stops_training(job):
    start = [weight * np.nan for weight in build_network(job.recipe.network).get_weights()]
    with pytest.raises(LgesegError, match="The loss was nan by step 4"):
        train(replace(job, start=start))
    assert not job.checkpoint.exists()


@pytest.mark.slow
def test_patience_keeps_the_best_epoch(job, monkeypatch):
    dice, seen = iter([0.2, 0.6, 0.5, 0.4, 0.9]), []

    def validator(network, _):
        return lambda: seen.append(network.get_weights()) or next(dice)

    monkeypatch.setattr("lgeseg.models.training.loop._validator", validator)
    kept = train(replace(job, stage=Stage(steps=99, epoch_steps=1, learning_rate=0.01, patience=2)))
    assert len(seen) == 4
    np.testing.assert_equal(kept, seen[1])


def test_bfloat16_is_not_chosen_where_it_would_be_emulated(monkeypatch):
    monkeypatch.setattr(hardware, "has_gpu", lambda: False)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    assert hardware.precision() == "float32"


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_learns_and_leaves_float32_weights(precision, job, monkeypatch):
    monkeypatch.setattr(hardware, "precision", lambda: precision)
    weights = train(replace(job, stage=job.stage.model_copy(update={"batch_size": 2})))
    assert {weight.dtype.name for weight in weights} == {"float32"}
    assert losses(job)[-1] < losses(job)[0]
    assert build_network(job.recipe.network).dtype_policy.name == "float32"


TWO_DEVICES = """
import sys, pathlib, lgeseg, tensorflow as tf
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from lgeseg.models.training import hardware, patches, loop as training
from lgeseg.schemas.recipe import Recipe, Stage
folder, recipe = pathlib.Path(sys.argv[1]), Recipe.model_validate_json(sys.argv[2])
volumes = tf.data.Dataset.load(str(folder / "volumes")).map(patches.Prepared)
stage = Stage(steps=12, epoch_steps=4, learning_rate=5e-3)
training.train(training.Job(recipe, stage, 0, [(volumes, 1.0)], None, None, folder / "two", folder))
with hardware.training_scope():
    print(tf.distribute.get_strategy().num_replicas_in_sync)
"""


@pytest.mark.slow
def test_two_devices_train_as_one_does(job, volumes, tmp_path):
    volumes.map(lambda volume: tuple(volume)).save(str(tmp_path / "volumes"))
    arguments = [sys.executable, "-c", TWO_DEVICES, tmp_path, job.recipe.model_dump_json()]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.stdout.strip() == "2", done.stderr
    train(job)
    assert losses(replace(job, checkpoint=tmp_path / "two")) == pytest.approx(losses(job), rel=0.15)


def test_an_unlabelled_rv_is_neither_right_nor_wrong():
    shares = np.zeros((1, 4, 4, 5), np.float32)
    shares[:, 0, :, 0] = shares[:, 1, :, 1] = 1
    logits = 9 * np.concatenate([1 - shares.sum(-1, keepdims=True), shares[..., :3]], -1)
    with_rv = logits.copy()
    with_rv[:, 3] = (0, 0, 0, 9)
    loss = segmentation_loss(Optimisation())
    assert loss(shares, with_rv) > loss(shares, logits) + 1
    shares[..., 2] = UNLABELLED
    assert float(loss(shares, with_rv)) == pytest.approx(float(loss(shares, logits)), abs=1e-5)


def test_scar_counts_only_in_the_wall_and_only_where_it_is_labelled():
    shares = np.zeros((1, 40, 40, 5), np.float32)
    shares[:, :20, :, 0] = shares[:, :10, :, 3] = 1

    def loss(scar_rows):
        logits = np.full((1, 40, 40, 6), -9, np.float32)
        logits[:, :20, :, 1] = logits[:, 20:, :, 0] = logits[:, scar_rows, :, 4] = 9
        return float(segmentation_loss(Optimisation())(shares, logits))

    assert loss(np.r_[:10]) == pytest.approx(loss(np.r_[:10, 20:40]))
    assert min(loss(np.r_[:20]), loss(np.r_[:0])) > loss(np.r_[:10]) + 1
    shares[..., 3:] = UNLABELLED
    assert loss(np.r_[:20]) == pytest.approx(loss(np.r_[:0]))


def test_jointly_a_wall_that_strays_pays_for_its_false_scar():
    shares = np.zeros((1, 40, 40, 5), np.float32)
    shares[:, :20, :, 0] = shares[:, :10, :, 3] = 1

    def loss(wall_rows):
        logits = np.full((1, 40, 40, 6), -20, np.float32)
        logits[..., 0] = 0
        logits[:, :wall_rows, :, 1] = logits[:, np.r_[:10, 20:40], :, 4] = 20
        return [float(segmentation_loss(Optimisation(), j)(shares, logits)) for j in (False, True)]

    assert np.ptp(loss(20)) == pytest.approx(0, abs=1e-5)
    # 400 true pixels, 400 false ones, and 100 of smoothing
    assert np.diff(loss(30)) == pytest.approx(Optimisation().findings * (1 - 900 / 1300), abs=1e-4)


OVERFLOWS = """
import lgeseg, keras, numpy as np, tensorflow as tf
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from lgeseg.models.training import hardware, optimiser
from lgeseg.schemas.recipe import Optimisation, Stage
hardware.precision = lambda: "mixed_float16"
with hardware.training_scope():
    network = keras.Sequential([keras.Input((8, 8, 1)), keras.layers.Conv2D(2, 3, padding="same")])
    stage = Stage(steps=99, learning_rate=1e-3)
    network.compile(optimiser.build_optimiser(Optimisation(), stage), "mae", jit_compile=False)
for trial in range(20):
    images = np.random.default_rng(trial).normal(0, 0.01, (2, 8, 8, 1))
    images[trial % 2] = 3000  # overflows on one device only
    network.optimizer.built and network.optimizer.dynamic_scale.assign(2.0**15)
    network.fit(images, np.full((2, 8, 8, 2), 6e4), batch_size=2, shuffle=False, verbose=0)
    skipped = network.optimizer.dynamic_scale.numpy() < 2.0**15
    print(skipped and all(np.isfinite(weight).all() for weight in network.get_weights()))
"""


@pytest.mark.slow
def test_an_overflow_on_either_device_leaves_the_weights_finite():
    done = subprocess.run([sys.executable, "-c", OVERFLOWS], capture_output=True, text=True)
    assert done.stdout.split() == ["True"] * 20, done.stderr


def test_the_papers_loss_averages_over_background_too():
    shares = np.zeros((1, 40, 40, 3), np.float32)
    shares[:, 0, :, 0] = shares[:, 1, :, 1] = shares[:, 2, :, 2] = 1
    rv_everywhere = 30 * np.concatenate([np.zeros((1, 40, 40, 1), np.float32), shares], -1)
    rv_everywhere[:, 3:, :, 3] = 30
    dice = [0, 1, 1, 2 / 39]
    loss = segmentation_loss(PAPER.optimisation)(shares, rv_everywhere)
    assert float(loss) == pytest.approx(1 - np.mean(dice), abs=1e-3)


def test_folded_normalisation_is_the_trained_one():
    block, x = ConvBlock(4), tf.random.stateless_normal((4, 16, 16, 2), (1, 2)) * 3 + 1
    for _ in range(300):
        in_training = block(x, training=True)
    np.testing.assert_allclose(block(x), in_training, atol=0.01)


def test_the_papers_network():
    network = build_network(PAPER.network)
    assert network.count_params() == pytest.approx(13.5e6, rel=0.01)
    assert network(tf.zeros((1, 32, 48, 1))).shape == (1, 32, 48, 4)


def test_the_papers_patches_are_flipped_on_both_axes():
    heart, directions = Heart(tf.zeros(2), tf.ones(2), 0.0, True), set()
    for seed in range(24):
        rows, columns = draw_positions(Draws(seed), heart, tf.constant([256, 256]), PAPER).numpy()
        directions.add((rows[-1, 0] > rows[0, 0], columns[0, -1] > columns[0, 0]))
    assert directions == {(True, True), (True, False), (False, True), (False, False)}


def test_orthogonalising_evens_out_singular_values():
    matrix = tf.random.stateless_normal((72, 8), (0, 0)) * tf.range(1.0, 9.0)
    values = np.linalg.svd(orthogonalise(matrix), compute_uv=False)
    assert values.min() > 0.6 and values.max() < 1.25


def test_patches_keep_image_and_labels_together(tiny, volumes):
    plain = tiny.recipe.augmentation.model_copy(
        update={"contrast": 0, "scar": 0, "magnitude": 0, "anywhere": 0}
    )
    recipe = tiny.recipe.model_copy(update={"augmentation": plain})
    images, shares = next(iter(patch_batches([(volumes, 1.0)], recipe, 32, 0)))
    wall, cavity = (np.average(images[..., 0], weights=shares[..., label]) for label in (0, 1))
    assert cavity > wall + 1


def test_painted_scar_is_bright_and_is_labelled_as_scar_in_the_wall(volumes):
    volume = next(iter(volumes))
    shares = tf.transpose(tf.cast(volume.shares[8], tf.float32) / 255, [2, 0, 1])
    shares *= np.float32([1, 1, 1, 0, 0])[:, None, None]
    image = 0.1 + 0.4 * shares[1]
    painted = [paint_scar(Draws(seed), image, shares) for seed in range(8)]
    images, after = (np.array(part) for part in zip(*painted, strict=True))
    change, near_wall = images - image.numpy(), ndimage.maximum_filter(after[:, 0], (1, 3, 3)) > 0
    assert not change[~near_wall].any() and change[after[:, 0] == 1].mean() > 0.05
    assert after[:, 0].mean() > np.mean(shares[0])
    np.testing.assert_allclose(after[:, :3].sum(1) - sum(shares[:3]).numpy(), 0, atol=1e-5)
    wall, scar, mvo = (after[:, label - 1] for label in (Label.Myo, Label.Scar, Label.MVO))
    assert np.all(mvo <= scar + 1e-5) and np.all(scar <= wall + 1e-5)
    bright, healthy = (scar > 0.9) & (mvo < 0.1), (wall > 0.9) & (scar < 0.1)
    assert change[bright].mean() > 0.25 and change[healthy].mean() < 0.05
