"""RunReport: the page that a person reads after a run."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types import Artifact
from tfx.types.standard_artifacts import Model, ModelBlessing, ModelRun
from tfx.utils import path_utils

from lgeseg.cohorts.plan import Plan
from lgeseg.components.blessing import read_evaluation
from lgeseg.imaging.volume import Volume
from lgeseg.models.export import RECORDS_SIGNATURE
from lgeseg.reports.run_report import run_report
from lgeseg.schemas import features
from lgeseg.schemas.config import Config
from lgeseg.schemas.history import HISTORY_FILE, History
from lgeseg.schemas.labels import Labels

REPORT_FILE = "report.html"


class Report(Artifact):
    TYPE_NAME = "lgeseg.Report"


@component
def RunReport(
    plan: Parameter[str],
    config: Parameter[str],
    code: Parameter[str],
    model: InputArtifact[Model],
    blessing: InputArtifact[ModelBlessing],
    trainer_runs: InputArtifact[list[ModelRun]],
    report: OutputArtifact[Report],
) -> None:
    loaded = tf.saved_model.load(path_utils.serving_model_dir(model.uri))

    cohort, settings = Plan.model_validate_json(plan), Config.model_validate_json(config)
    folds = cohort.fold_of

    def segment(scan: Volume, patient: str) -> Labels:
        """As the Evaluator did."""
        record = {
            features.IMAGE: tf.io.serialize_tensor(scan.voxels)[None],
            features.SPACING: tf.constant(scan.spacing_mm),
            features.FOLD: tf.constant([folds.get(patient, -1)], tf.int64),
        }
        batch = {name: value[None] for name, value in record.items()}
        [labels] = loaded.signatures[RECORDS_SIGNATURE](**batch)["labels"]
        return np.asarray(tf.io.parse_tensor(labels, tf.uint8))

    runs = sorted(trainer_runs, key=lambda run: run.id)
    # An artifact lies in <node>/<output>/<execution>.
    histories = {
        Path(run.uri).parts[-3]: History.model_validate_json(
            Path(run.uri, HISTORY_FILE).read_bytes()
        )
        for run in runs
    }
    page = run_report(
        read_evaluation(blessing.uri),
        histories,
        cohort,
        settings,
        segment,
    )
    Path(report.uri, REPORT_FILE).write_bytes(page)
