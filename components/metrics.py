"""Dice, HD, ASD and every other score as a TFMA metric, computed by `analysis.scores`."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow as tf
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.metrics import metric_types

from lgeseg.analysis import scores
from lgeseg.schemas import features
from lgeseg.schemas.evaluation import Scores
from lgeseg.schemas.labels import Label, Labels

type Means = dict[metric_types.MetricKey, float]


class SegmentationScore(metric_types.Metric):
    """The mean over scans of one of `scores.NAMES`, such as `dice/Myo` or `hd95/RV`.

    `code` changes nothing. It is part of the Evaluator's configuration, and so of its cache key.
    """

    def __init__(self, name: str, code: str = "") -> None:
        super().__init__(_computations, name=name)


def _computations(name: str, model_names: list[str] | None = None) -> list[Any]:
    computations = []
    for model in model_names or [""]:
        key = metric_types.MetricKey(name=name, model_name=model)
        # TFMA runs equal computations once, so all the scores share this first one.
        every = [_hidden(name, model) for name in scores.NAMES]
        computations += [
            metric_types.MetricComputation(every, [_ScoreScan(model)], _Average(model)),
            metric_types.DerivedMetricComputation([key], partial(_select, key)),
        ]
    return computations


def _hidden(name: str, model: str) -> metric_types.MetricKey:
    """TFMA drops results whose names start with an underscore."""
    return metric_types.MetricKey(name=f"_{name}", model_name=model)


def _select(key: metric_types.MetricKey, means: Means) -> Means:
    """Nothing, for a structure that none of these scans' data sets label."""
    own = _hidden(key.name, key.model_name)
    return {key: means[own]} if own in means else {}


class _ScoreScan(metric_types.Preprocessor):
    """Runs once a scan, whereas a combiner runs once for every slicing that the scan is in."""

    def __init__(self, model: str) -> None:
        super().__init__(name=f"score_scan_{model}")
        self._model = model

    def process(self, extracts: dict[str, Any]) -> Iterator[Scores]:
        record, predicted = extracts[tfma.FEATURES_KEY], extracts[tfma.PREDICTIONS_KEY]
        yield scores.score(
            _labels(predicted[self._model] if self._model else predicted),
            _labels(record[features.MASK]),
            tuple(record[features.SPACING].tolist()),
            [s for s, flag in zip(Label, record[features.LABELLED], strict=True) if flag],
        )


def _labels(serialised: Any) -> Labels:
    return np.asarray(tf.io.parse_tensor(np.asarray(serialised, object).item(), tf.uint8))


class _Average(beam.CombineFn):
    def __init__(self, model: str) -> None:
        self._model = model

    def create_accumulator(self) -> list[Scores]:
        return []

    def add_input(self, scans: list[Scores], scan: Scores) -> list[Scores]:
        return [*scans, scan]

    def merge_accumulators(self, parts: Iterable[list[Scores]]) -> list[Scores]:
        return [scan for part in parts for scan in part]

    def extract_output(self, scans: list[Scores]) -> Means:
        return {_hidden(name, self._model): mean for name, mean in scores.average(scans).items()}
