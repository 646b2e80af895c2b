"""What the Evaluator is asked, and how its answer is read."""

import json
from collections.abc import Collection
from pathlib import Path

import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.proto import config_pb2

from lgeseg.analysis import scores
from lgeseg.components.fingerprint import code_digest
from lgeseg.components.metrics import SegmentationScore
from lgeseg.imaging.folders import natural_order
from lgeseg.models.export import RECORDS_SIGNATURE
from lgeseg.schemas import features
from lgeseg.schemas.evaluation import Scored, Scores

_CANDIDATE, _BASELINE = "candidate", "baseline"


def eval_config() -> config_pb2.EvalConfig:
    """Scores the model, and the baseline if it is given one, for the cohort and each patient."""
    code = code_digest("analysis/scores", "components/metrics")
    metrics = [
        config_pb2.MetricConfig(
            module=SegmentationScore.__module__,
            class_name=SegmentationScore.__name__,
            config=json.dumps({"name": name, "code": code}),
        )
        for name in scores.NAMES
    ]
    return config_pb2.EvalConfig(
        model_specs=[
            config_pb2.ModelSpec(
                name=name,
                is_baseline=name == _BASELINE,
                model_type="tf_generic",
                signature_name=RECORDS_SIGNATURE,
            )
            for name in (_CANDIDATE, _BASELINE)
        ],
        metrics_specs=[config_pb2.MetricsSpec(metrics=metrics)],
        slicing_specs=[
            config_pb2.SlicingSpec(),
            config_pb2.SlicingSpec(feature_keys=[features.PATIENT]),
            config_pb2.SlicingSpec(feature_keys=[features.EXPOSURE]),
        ],
    )


def read_scores(folder: Path, without: Collection[str] = ()) -> tuple[Scored, Scored]:
    """The model's and the baseline's, less those of the regions named."""
    candidate: dict[tuple[str, ...], Scores] = {}
    baseline: dict[tuple[str, ...], Scores] = {}
    for sliced in tfma.load_metrics(str(folder)):
        where = tuple(
            text
            for key in sliced.slice_key.single_slice_keys
            for text in (key.column, key.bytes_value.decode())
        )
        for metric in sliced.metric_keys_and_values:
            if not metric.key.is_diff and metric.key.name.partition("/")[2] not in without:
                model = baseline if metric.key.model_name == _BASELINE else candidate
                model.setdefault(where, {})[metric.key.name] = metric.value.double_value.value
    return _scored(candidate), _scored(baseline)


def _scored(slices: dict[tuple[str, ...], Scores]) -> Scored:
    patients = sorted((w[1] for w in slices if w[:1] == (features.PATIENT,)), key=natural_order)
    return Scored(
        cohort=slices.get((), {}),
        unseen=slices.get((features.EXPOSURE, features.Exposure.UNSEEN), {}),
        patients={patient: slices[features.PATIENT, patient] for patient in patients},
    )
