"""What the source Trainer and the LGE Trainers run, and the component that joins their folds."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import keras
from pydantic import BaseModel
from tfx.components.trainer.fn_args_utils import FnArgs
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model, TransformGraph
from tfx.utils import path_utils

from lgeseg.components.fingerprint import code_digest, digest
from lgeseg.components.transform import PreparedSplit, serving_transform
from lgeseg.imaging.folders import natural_order
from lgeseg.models import export
from lgeseg.models.networks import build_network
from lgeseg.models.training import hardware
from lgeseg.models.training.agreement import with_pseudo_labels
from lgeseg.models.training.loop import Job, train
from lgeseg.models.weights import Arrays, read_weights
from lgeseg.schemas.labels import STRUCTURES
from lgeseg.schemas.model_card import ModelCard
from lgeseg.schemas.progress import Progress
from lgeseg.schemas.recipe import Recipe, Stage

# A stage that stops on validation Dice, but has no folds, holds out one patient in this many.
_DEFAULT_FOLDS = 5
# Where masks label no scar, it is only kept. At its full weight, its loss would hold the wall back.
_KEEPING_SHARE = 0.15
# The weights depend on these only in such a stage, or one with pseudo-labels.
_INFERENCE_CODE = (
    "models/export",
    "models/inference/connected_components",
    "models/inference/findings",
    "models/inference/localisation",
    "models/inference/segmentation",
    "models/training/agreement",
)


class TrainerSettings(BaseModel):
    """A Trainer's `custom_config`."""

    recipe: Recipe
    seed: int
    # What the exported model will say of itself, but for its fingerprint.
    card: ModelCard
    stage: Stage
    checkpoints: Path
    fold: int = 0
    folds: int = 1
    # With no test split, the folds that the adaptation patients are scored by.
    scoring_folds: int = 0
    code: str

    def as_config(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def trainer_code(without: Collection[str] = ()) -> str:
    return code_digest("models/", "components/trainer", "components/transform", without=without)


def run_fn(args: FnArgs) -> None:
    """Trains on the first split. An LGE Trainer also rehearses the second, the source split."""
    settings = TrainerSettings(**args.custom_config)
    stage, logs = settings.stage, Path(args.model_run_dir)
    fit = _fitter(args, settings)
    folds = settings.folds if settings.folds > 1 else _DEFAULT_FOLDS if stage.patience else 0
    weights = fit(stage, settings.fold, folds, logs)

    # A network that has learnt from every patient can be scored on none. These stand in for it.
    out_of_fold = [
        fit(stage.for_scoring(), fold, settings.scoring_folds, logs / f"scoring-fold-{fold + 1}")
        for fold in range(settings.scoring_folds)
    ]
    Progress(note="exporting").report()
    folder = Path(args.serving_model_dir)
    _export(folder, [weights], out_of_fold, args.transform_graph_path, settings)


def _fitter(args: FnArgs, settings: TrainerSettings) -> Callable[[Stage, int, int, Path], Arrays]:
    """A function that trains a stage without one of so many folds of patients, if there are any."""
    recipe = settings.recipe
    own, *rehearsed = (PreparedSplit(pattern) for pattern in args.train_files)
    rehearsal = recipe.rehearsal if rehearsed else 0.0
    start = _weights(Path(args.base_model), settings) if args.base_model else None
    teacher = build_network(recipe.network, start) if start and not own.labels_all else None
    if start and not own.labels_scar:
        weight = recipe.optimisation.findings * _KEEPING_SHARE
        optimisation = recipe.optimisation.model_copy(update={"findings": weight})
        recipe = recipe.model_copy(update={"optimisation": optimisation})

    def fit(stage: Stage, fold: int, folds: int, logs: Path) -> Arrays:
        held_out = own.patients[fold::folds] if folds else []
        validates = stage.patience or settings.folds > 1
        volumes = own.volumes(set(own.patients) - set(held_out))
        if teacher:
            known = (*STRUCTURES, *ModelCard.read(Path(args.base_model)).findings)
            volumes = with_pseudo_labels(volumes, teacher, known, recipe)
        pools = [(volumes, 1 - rehearsal)]
        pools += [(split.volumes(split.patients), rehearsal) for split in rehearsed if rehearsal]

        # Checkpoints are named by all that the weights depend on. A killed run finds its own, and
        # a change to other scans or to another stage trains nothing again.
        segments = teacher or stage.patience
        unused = {"source", "adapt", "fine_tune", "rehearsal", *(() if segments else ["inference"])}
        identity = digest(
            recipe.model_dump_json(exclude=unused),
            stage.model_dump_json(),
            repr((settings.seed, fold, folds, rehearsal, hardware.precision())),
            trainer_code(without=() if segments else _INFERENCE_CODE),
            *(split.digest for split in (own, *rehearsed)),
            _weights_digest(start or ()),
        )
        job = Job(
            recipe=recipe,
            stage=stage,
            seed=settings.seed + fold + bool(start),
            pools=pools,
            validation=own.volumes(held_out) if validates else None,
            start=start,
            checkpoint=settings.checkpoints / f"{identity}.npz",
            logs=logs,
            has_true_scar=own.labels_scar,
        )
        return train(job)

    return fit


@component
def Ensemble(
    settings: Parameter[str],
    transform_graph: InputArtifact[TransformGraph],
    folds: InputArtifact[list[Model]],
    model: OutputArtifact[Model],
) -> None:
    """One model that averages the probabilities of all the folds' networks."""
    parsed = TrainerSettings.model_validate_json(settings)
    folders = sorted((path_utils.serving_model_dir(fold.uri) for fold in folds), key=natural_order)
    members = [_weights(Path(folder), parsed) for folder in folders]
    folder = Path(path_utils.serving_model_dir(model.uri))
    _export(folder, members, members if parsed.scoring_folds else [], transform_graph.uri, parsed)


def _export(
    folder: Path,
    members: Sequence[Arrays],
    out_of_fold: Sequence[Arrays],
    transform_graph: str,
    settings: TrainerSettings,
) -> None:
    described = settings.model_dump_json(include={"card", "code"})
    fingerprint = digest(described, *map(_weights_digest, members))
    export.export(
        folder,
        members,
        *serving_transform(transform_graph),
        settings.recipe,
        settings.card.model_copy(update={"fingerprint": fingerprint}),
        out_of_fold,
    )


def _weights(model: Path, settings: TrainerSettings) -> Arrays:
    keras.utils.set_random_seed(settings.seed)  # for the outputs that the model may lack
    return read_weights(model, like=build_network(settings.recipe.network).get_weights())


def _weights_digest(weights: Arrays) -> str:
    return digest(*(array.tobytes() for array in weights))
