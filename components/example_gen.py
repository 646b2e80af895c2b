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
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.features import Exposure, Split
from lgeseg.schemas.labels import STRUCTURES
from lgeseg.schemas.progress import Progress

# Level 1 is five times as fast as gzip's default on these records.
_COMPRESSION = tf.io.TFRecordOptions("GZIP", compression_level=1)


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
    examples.split_names = artifact_utils.encode_split_names([split.value for split in Split])
    # A file a volume: workers need no shuffle, so none holds more than one volume in memory.
    work: list[tuple[Case, Exposure, Path]] = []
    for split in Split:
        if not (cases := cohort.cases(split)):
            raise InputError(f"The {split} split is empty.")
        folder = Path(artifact_utils.get_split_uri([examples], split.value))
        folder.mkdir(parents=True, exist_ok=True)
        for index, case in enumerate(cases):
            exposure = Exposure.SEEN if case.patient in seen else Exposure.UNSEEN
            work.append((case, exposure, folder / f"data_tfrecord-{index:05d}.gz"))
    with beam_pipeline as pipeline:
        _ = pipeline | beam.Create(enumerate(work, 1)) | beam.Map(_write, total=len(work))


def _write(item: tuple[int, tuple[Case, Exposure, Path]], total: int) -> None:
    number, (case, exposure, path) = item
    with tf.io.TFRecordWriter(str(path), _COMPRESSION) as writer:
        writer.write(to_example(case, exposure).SerializeToString(deterministic=True))
    Progress(done=number, total=total).report()


def to_example(case: Case, exposure: Exposure) -> tf.train.Example:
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
    feature[features.LABELLED].int64_list.value.extend(
        int(s in values.labelled) for s in STRUCTURES
    )
    return example


def _serialised(array: NDArray[Any]) -> bytes:
    return bytes(tf.make_tensor_proto(array).SerializeToString())
