"""What the Evaluator is asked, and how its answer is read."""

import json
from pathlib import Path

import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.proto import config_pb2

from lgeseg.analysis import scores
from lgeseg.components.fingerprint import code_digest
from lgeseg.components.metrics import SegmentationScore
from lgeseg.imaging.folders import natural_order
from lgeseg.models.export import RECORDS_SIGNATURE
from lgeseg.schemas import features
from lgeseg.schemas.evaluation import MEAN_DICE, Evaluation, Scores

_BASELINE = "baseline"
# Two runs of one model may differ by a rounding error, which is not "worse".
_ROUNDING = 1e-6


def eval_config(dice_floor: float | None) -> config_pb2.EvalConfig:
    """Blesses a model whose cohort mean Dice reaches the floor, and the baseline's if it has one.

    Without a floor, the model is only scored.
    """
    threshold = config_pb2.MetricThreshold(
        value_threshold=config_pb2.GenericValueThreshold(lower_bound={"value": dice_floor or 0}),
        change_threshold=config_pb2.GenericChangeThreshold(
            direction=config_pb2.MetricDirection.HIGHER_IS_BETTER, absolute={"value": -_ROUNDING}
        ),
    )
    gate = config_pb2.PerSliceMetricThreshold(
        slicing_specs=[config_pb2.SlicingSpec()], threshold=threshold
    )
    code = code_digest("analysis/scores", "components/metrics")
    metrics = [
        config_pb2.MetricConfig(
            module=SegmentationScore.__module__,
            class_name=SegmentationScore.__name__,
            config=json.dumps({"name": name, "code": code}),
            per_slice_thresholds=[gate] if name == MEAN_DICE and dice_floor is not None else [],
        )
        for name in scores.NAMES
    ]
    return config_pb2.EvalConfig(
        model_specs=[
            config_pb2.ModelSpec(model_type="tf_generic", signature_name=RECORDS_SIGNATURE)
        ],
        metrics_specs=[config_pb2.MetricsSpec(metrics=metrics)],
        slicing_specs=[
            config_pb2.SlicingSpec(),
            config_pb2.SlicingSpec(feature_keys=[features.PATIENT]),
            config_pb2.SlicingSpec(feature_keys=[features.EXPOSURE]),
        ],
    )


def read_evaluation(folder: Path) -> Evaluation:
    candidate: dict[tuple[str, ...], Scores] = {}
    baseline: dict[tuple[str, ...], Scores] = {}
    for sliced in tfma.load_metrics(str(folder)):
        where = tuple(
            text
            for key in sliced.slice_key.single_slice_keys
            for text in (key.column, key.bytes_value.decode())
        )
        for metric in sliced.metric_keys_and_values:
            if not metric.key.is_diff:
                model = baseline if metric.key.model_name == _BASELINE else candidate
                model.setdefault(where, {})[metric.key.name] = metric.value.double_value.value
    patients = sorted((w[1] for w in candidate if w[:1] == (features.PATIENT,)), key=natural_order)
    return Evaluation(
        cohort=candidate[()],
        unseen=candidate.get((features.EXPOSURE, features.Exposure.UNSEEN), {}),
        patients={patient: candidate[features.PATIENT, patient] for patient in patients},
        baseline=baseline.get((), {}),
        blessed=any(folder.glob("validations*"))
        and tfma.load_validation_result(str(folder)).validation_ok,
    )
