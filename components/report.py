"""RunReport: the page that a person reads after a run."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types import Artifact
from tfx.types.standard_artifacts import Model, ModelEvaluation, ModelRun
from tfx.utils import path_utils

from lgeseg.cohorts.plan import Plan
from lgeseg.components.evaluation import read_evaluation
from lgeseg.imaging.folders import natural_order
from lgeseg.imaging.volume import Volume
from lgeseg.reports.run_report import run_report
from lgeseg.schemas.config import Config
from lgeseg.schemas.history import HISTORY_FILE, History
from lgeseg.schemas.labels import Labels
from lgeseg.schemas.model_card import SIGNATURE

REPORT_FILE = "report.html"


class Report(Artifact):
    TYPE_NAME = "lgeseg.Report"


@component
def RunReport(
    plan: Parameter[str],
    config: Parameter[str],
    code: Parameter[str],
    model: InputArtifact[Model],
    evaluation: InputArtifact[ModelEvaluation],
    source_evaluation: InputArtifact[ModelEvaluation],
    source_run: InputArtifact[ModelRun],
    lge_runs: InputArtifact[list[ModelRun]],
    report: OutputArtifact[Report],
) -> None:
    loaded = tf.saved_model.load(path_utils.serving_model_dir(model.uri))

    def segment(scan: Volume) -> Labels:
        inputs = {"image": tf.constant(scan.voxels), "spacing": tf.constant(scan.spacing_mm)}
        return np.asarray(loaded.signatures[SIGNATURE](**inputs)["labels"])

    runs = [source_run, *sorted(lge_runs, key=lambda run: natural_order(run.uri))]
    # An artifact lies in <node>/<output>/<execution>.
    histories = {
        Path(run.uri).parts[-3]: History.model_validate_json(
            Path(run.uri, HISTORY_FILE).read_bytes()
        )
        for run in runs
    }
    page = run_report(
        read_evaluation(Path(evaluation.uri)),
        read_evaluation(Path(source_evaluation.uri)).cohort,
        histories,
        Plan.model_validate_json(plan),
        Config.model_validate_json(config),
        segment,
    )
    Path(report.uri, REPORT_FILE).write_bytes(page)
