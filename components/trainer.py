"""What the source Trainer and the LGE Trainers run, and the component that joins their folds."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from tfx.components.trainer.fn_args_utils import FnArgs
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model, TransformGraph
from tfx.utils import path_utils

from lgeseg.components.fingerprint import code_digest, digest
from lgeseg.components.transform import PreparedSplit, serving_transform
from lgeseg.models import export
from lgeseg.models.networks import build_network
from lgeseg.models.training import hardware
from lgeseg.models.training.agreement import with_guesses
from lgeseg.models.training.checkpoint import Arrays
from lgeseg.models.training.loop import Job, train
from lgeseg.schemas.labels import MaskValues
from lgeseg.schemas.model_card import ModelCard
from lgeseg.schemas.progress import Progress
from lgeseg.schemas.recipe import Recipe

# A stage that stops on validation Dice, but has no folds, holds out one patient in this many.
_DEFAULT_FOLDS = 5
# The weights depend on these only in such a stage, or one that guesses unlabelled structures.
_INFERENCE_CODE = (
    "models/export",
    "models/inference/connected_components",
    "models/inference/localisation",
    "models/inference/segmentation",
    "models/training/agreement",
)


class TrainerSettings(BaseModel):
    """A Trainer's `custom_config`."""

    recipe: Recipe
    seed: int
    mask_values: MaskValues
    checkpoints: Path
    fold: int = 0
    folds: int = 1
    code: str

    def as_config(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def trainer_code(without: Collection[str] = ()) -> str:
    return code_digest("models/", "components/trainer", "components/transform", without=without)


def run_fn(args: FnArgs) -> None:
    """Trains on the first split. An LGE Trainer also rehearses the second, the source split."""
    settings = TrainerSettings(**args.custom_config)
    recipe = settings.recipe
    own, *rehearsed = (PreparedSplit(pattern) for pattern in args.train_files)
    stage = recipe.adapt if args.base_model else recipe.source
    start = export.load_weights(Path(args.base_model), recipe) if args.base_model else None

    folds = settings.folds if settings.folds > 1 else _DEFAULT_FOLDS if stage.patience else 0
    held_out = own.patients[settings.fold :: folds] if folds else []
    rehearsal = recipe.rehearsal if rehearsed else 0.0
    volumes = own.volumes(set(own.patients) - set(held_out))
    if guessing := bool(start and not own.labels_all):
        volumes = with_guesses(volumes, build_network(recipe.network, start), recipe)
    pools = [(volumes, 1 - rehearsal)]
    pools += [(split.volumes(split.patients), rehearsal) for split in rehearsed if rehearsal]

    # Checkpoints are named by all that the weights depend on. A killed run finds its own, and a
    # change to other scans or to another stage trains nothing again.
    segments = guessing or stage.patience
    unused = {"source", "adapt"} if segments else {"source", "adapt", "inference"}
    identity = digest(
        recipe.model_dump_json(exclude=unused | {"rehearsal"}),
        stage.model_dump_json(),
        repr((settings.seed, settings.fold, folds, rehearsal, hardware.precision())),
        trainer_code(without=() if segments else _INFERENCE_CODE),
        *(split.digest for split in (own, *rehearsed)),
        _weights_digest(start or ()),
    )
    weights = train(
        Job(
            recipe=recipe,
            stage=stage,
            seed=settings.seed + settings.fold + bool(args.base_model),
            pools=pools,
            validation=own.volumes(held_out) if held_out else None,
            start=start,
            checkpoint=settings.checkpoints / f"{identity}.npz",
            logs=Path(args.model_run_dir),
        )
    )
    Progress(note="exporting").report()
    _export(Path(args.serving_model_dir), [weights], args.transform_graph_path, settings)
    export.save_weights(Path(args.serving_model_dir), weights, recipe)


@component
def Ensemble(
    settings: Parameter[str],
    transform_graph: InputArtifact[TransformGraph],
    folds: InputArtifact[list[Model]],
    model: OutputArtifact[Model],
) -> None:
    """One model that averages the probabilities of all the folds' networks."""
    parsed = TrainerSettings.model_validate_json(settings)
    folders = (Path(path_utils.serving_model_dir(fold.uri)) for fold in folds)
    members = sorted((export.load_weights(f, parsed.recipe) for f in folders), key=_weights_digest)
    _export(Path(path_utils.serving_model_dir(model.uri)), members, transform_graph.uri, parsed)


def _export(
    folder: Path, members: Sequence[Arrays], transform_graph: str, settings: TrainerSettings
) -> None:
    export.export(
        folder, members, *serving_transform(transform_graph), settings.recipe, settings.mask_values
    )
    described = settings.model_dump_json(include={"recipe", "mask_values", "code"})
    ModelCard(
        fingerprint=digest(described, *map(_weights_digest, members)),
        recipe=settings.recipe.model_dump(mode="json"),
        mask_values=settings.mask_values,
    ).write(folder)


def _weights_digest(weights: Arrays) -> str:
    return digest(*(array.tobytes() for array in weights))
