"""NiftiExampleGen: a planned cohort to TFRecords, one record a volume."""

from pathlib import Path
from typing import Any

import apache_beam as beam
import tensorflow as tf
from numpy.typing import NDArray
from tfx.dsl.component.experimental.annotations import (
    BeamComponentParameter,
    OutputArtifact,
    Parameter,
)
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import Examples

from lgeseg.cohorts.case import Case
from lgeseg.cohorts.plan import Plan
from lgeseg.schemas import features
from lgeseg.schemas.features import Exposure, Split
from lgeseg.schemas.labels import Label
from lgeseg.schemas.progress import Progress

# Level 1 is five times as fast as gzip's default on these records.
_COMPRESSION = tf.io.TFRecordOptions("GZIP", compression_level=1)
_Work = tuple[Case, Exposure, int, Path]


@component(use_beam=True)
def NiftiExampleGen(
    plan: Parameter[str],
    code: Parameter[str],
    examples: OutputArtifact[Examples],
    beam_pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    """`plan` is a `Plan` as JSON. Its digests, and `code`, tell the cache when to run again."""
    cohort = Plan.model_validate_json(plan)
    seen = {*cohort.patients(Split.SOURCE), *cohort.patients(Split.ADAPT)}
    seen |= cohort.seen_by(cohort.start.card) if cohort.start else set()
    fold_of = cohort.fold_of
    examples.split_names = artifact_utils.encode_split_names([s.value for s in cohort.splits])
    # A file a volume: workers need no shuffle, so none holds more than one volume in memory.
    work: list[_Work] = []
    for split in cohort.splits:
        folder = Path(artifact_utils.get_split_uri([examples], split.value))
        folder.mkdir(parents=True, exist_ok=True)
        for index, case in enumerate(cohort.cases(split)):
            exposure = Exposure.SEEN if case.patient in seen else Exposure.UNSEEN
            fold = fold_of.get(case.patient, -1)
            work.append((case, exposure, fold, folder / f"data_tfrecord-{index:05d}.gz"))
    with beam_pipeline as pipeline:
        _ = pipeline | beam.Create(enumerate(work, 1)) | beam.Map(_write, total=len(work))


def _write(item: tuple[int, _Work], total: int) -> None:
    number, (case, exposure, fold, path) = item
    with tf.io.TFRecordWriter(str(path), _COMPRESSION) as writer:
        writer.write(to_example(case, exposure, fold).SerializeToString(deterministic=True))
    Progress(done=number, total=total).report()


def to_example(case: Case, exposure: Exposure, fold: int) -> tf.train.Example:
    scan, labels, values = case.read()
    example = tf.train.Example()
    feature = example.features.feature
    texts = {
        features.PATIENT: case.patient,
        features.SEQUENCE: case.sequence,
        features.EXPOSURE: exposure,
    }
    for name, text in texts.items():
        feature[name].bytes_list.value.append(str(text).encode())
    feature[features.IMAGE].bytes_list.value.append(_serialised(scan.voxels))
    feature[features.MASK].bytes_list.value.append(_serialised(labels))
    feature[features.SPACING].float_list.value.extend(scan.spacing_mm)
    feature[features.LABELLED].int64_list.value.extend(int(s in values.labelled) for s in Label)
    feature[features.FOLD].int64_list.value.append(fold)
    return example


def _serialised(array: NDArray[Any]) -> bytes:
    return bytes(tf.make_tensor_proto(array).SerializeToString())
