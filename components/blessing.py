"""BlessingGate: turns the Evaluators' scores into the blessing that the Pusher asks for.

TFMA's own thresholds take one baseline, and cannot leave out the patients that it was trained on.
"""

from pathlib import Path

import tensorflow as tf
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model, ModelBlessing, ModelEvaluation
from tfx.utils import path_utils

from lgeseg.analysis.blessing import Baseline, judge
from lgeseg.cohorts.plan import Plan
from lgeseg.components.evaluation import read_scores
from lgeseg.schemas import features
from lgeseg.schemas.evaluation import MEAN_DICE, SCAR_DICE, Evaluation
from lgeseg.schemas.labels import FINDINGS, Label
from lgeseg.schemas.model_card import ModelCard

_EVALUATION_FILE = "evaluation.json"
_BY_FOLDS = " Each patient was scored by a network that was trained without them."
_IN_SAMPLE = " These scores are on the scans that it was trained on, and say nothing of others."


@component
def BlessingGate(
    plan: Parameter[str],
    dice_floor: Parameter[float],
    scar_floor: Parameter[float],
    in_sample: Parameter[int],
    code: Parameter[str],
    model: InputArtifact[Model],
    evaluation: InputArtifact[ModelEvaluation],
    start_evaluation: InputArtifact[ModelEvaluation],
    blessing: OutputArtifact[ModelBlessing],
    latest_blessed: InputArtifact[Model] = None,
) -> None:
    cohort, learnt = Plan.model_validate_json(plan), _card(model).findings
    unlearnt = [finding.name for finding in FINDINGS if finding not in learnt]
    candidate, latest = read_scores(Path(evaluation.uri), without=unlearnt)
    start, _ = read_scores(Path(start_evaluation.uri))
    baselines = []
    if cohort.start:
        seen = cohort.seen_by(cohort.start.card)
        baselines.append(Baseline("the starting model", start.patients, seen))
    if latest_blessed:
        seen = cohort.seen_by(_card(latest_blessed)) | _ever_adapted_on(model)
        baselines.append(Baseline("the latest blessed model", latest.patients, seen))
    floors = {MEAN_DICE: dice_floor} | ({SCAR_DICE: scar_floor} if Label.Scar in learnt else {})
    blessed, verdict = judge(candidate.patients, floors, baselines)

    result = Evaluation(
        **dict(candidate),
        baseline=latest.cohort,
        start=start.cohort,
        blessed=blessed,
        in_sample=bool(in_sample),
        verdict=verdict + _IN_SAMPLE * in_sample + _BY_FOLDS * bool(cohort.scoring_folds),
    )
    Path(blessing.uri, _EVALUATION_FILE).write_text(result.model_dump_json(indent=2), "utf-8")
    # What TFX's Pusher and its resolver of the latest blessed model look for.
    blessing.set_int_custom_property("blessed", int(blessed))
    blessing.set_int_custom_property("current_model_id", model.id)


def read_evaluation(blessing_uri: str) -> Evaluation:
    return Evaluation.model_validate_json(Path(blessing_uri, _EVALUATION_FILE).read_bytes())


def _card(model: Model) -> ModelCard:
    return ModelCard.read(Path(path_utils.serving_model_dir(model.uri)))


def _ever_adapted_on(model: Model) -> set[str]:
    """By name, in any run in this folder. A card knows only the scans, and none in format 1."""
    # An artifact lies in <pipeline root>/<node>/<output>/<execution>.
    files = Path(model.uri).parents[2].glob("Transform/transformed_examples/*/Split-adapt/*.gz")
    name = {features.PATIENT: tf.io.FixedLenFeature([], tf.string)}
    return {
        tf.io.parse_single_example(record, name)[features.PATIENT].numpy().decode()
        for record in tf.data.TFRecordDataset([str(file) for file in files], "GZIP")
    }
