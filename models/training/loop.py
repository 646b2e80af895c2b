"""One stage of training, which can be killed and resumed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import keras
import tensorflow as tf

from lgeseg.models.networks import build_network
from lgeseg.models.training import hardware
from lgeseg.models.training.agreement import compare
from lgeseg.models.training.checkpoint import Checkpoint
from lgeseg.models.training.losses import segmentation_loss
from lgeseg.models.training.optimiser import build_optimiser
from lgeseg.models.training.patches import patch_batches
from lgeseg.models.weights import Arrays
from lgeseg.schemas.errors import LgesegError
from lgeseg.schemas.history import HISTORY_FILE, Epoch, History
from lgeseg.schemas.progress import Progress
from lgeseg.schemas.recipe import Recipe, Stage

_STEPS_A_REPORT = 10
# `tf.summary.scalar` would need TensorBoard installed.
_SCALAR = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"})


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    stage: Stage
    seed: int
    # Datasets of `Prepared` volumes, each with the share of patches that it gives.
    pools: Sequence[tuple[tf.data.Dataset, float]]
    validation: tf.data.Dataset | None
    start: Arrays | None
    checkpoint: Path
    logs: Path
    # Whether people have labelled scar in its masks. Painted or model-labelled scar is too rough to
    # be allowed to move the wall.
    has_true_scar: bool = False


def train(job: Job) -> Arrays:
    """The weights of the last epoch or, for a stage with `patience`, of the best on validation."""
    keras.utils.set_random_seed(job.seed)
    saved = Checkpoint.read(job.checkpoint)
    with hardware.training_scope():
        network = build_network(job.recipe.network, job.start)
        log = tf.summary.create_file_writer(str(job.logs))
        for epoch in saved.history.epochs:
            _log(log, epoch)
        if not _is_finished(saved.history, job.stage):
            _fit(network, job, saved, log)
        log.close()
    (job.logs / HISTORY_FILE).write_text(saved.history.model_dump_json())
    return saved.kept or network.get_weights()


def _is_finished(history: History, stage: Stage) -> bool:
    return history.step >= stage.steps or history.epochs_since_best >= (stage.patience or math.inf)


def _fit(network: keras.Model, job: Job, saved: Checkpoint, log: tf.summary.SummaryWriter) -> None:
    stage, history = job.stage, saved.history
    network.compile(
        build_optimiser(job.recipe.optimisation, stage),
        segmentation_loss(job.recipe.optimisation, joint=job.has_true_scar),
        jit_compile=False,
    )
    network.optimizer.build(network.trainable_variables)
    variables = [*network.weights, *network.optimizer.variables]
    for variable, value in zip(variables, saved.state, strict=False):
        variable.assign(value)
    batches = patch_batches(job.pools, job.recipe, stage.batch_size, job.seed, history.step)
    batches = iter(network.distribute_strategy.experimental_distribute_dataset(batches))
    validate = _validator(network, job)
    network.make_train_function()

    while not _is_finished(history, stage):
        network.reset_metrics()
        last = min(history.step + stage.epoch_steps, stage.steps)
        for step in range(history.step + 1, last + 1):
            logs = network.train_function(batches)
            # Reading the loss stalls a GPU. It is the epoch's mean, so a NaN stays.
            if step % _STEPS_A_REPORT and step < last:
                continue
            if not math.isfinite(loss := float(logs["loss"])):
                raise LgesegError(
                    f"The loss was {loss} by step {step}, so training stopped. "
                    "Lower the stage's learning_rate."
                )
            Progress(done=step, total=stage.steps, note=f"loss {loss:.3f}").report()
        history.epochs.append(Epoch(step=step, loss=loss, validation_dice=validate()))
        _log(log, history.epochs[-1])
        saved.state = [variable.numpy() for variable in variables]
        if not (stage.patience and history.epochs_since_best):
            saved.kept = network.get_weights()
        saved.write(job.checkpoint)


def _validator(network: keras.Model, job: Job) -> Callable[[], float | None]:
    """Mean Dice over the held-out volumes, on the network's own grid."""
    if job.validation is None:
        return lambda: None
    volumes = list(job.validation)
    return lambda: fmean(float(compare(network, volume, job.recipe)[1]) for volume in volumes)


def _log(log: tf.summary.SummaryWriter, epoch: Epoch) -> None:
    with log.as_default(step=epoch.step):
        for name, value in epoch.model_dump(exclude={"step"}, exclude_none=True).items():
            tf.summary.write(name, value, metadata=_SCALAR)
    log.flush()
