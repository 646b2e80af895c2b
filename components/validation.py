"""The records' schema as an artifact, and the gate that makes an anomaly stop the run."""

from importlib import resources
from pathlib import Path

from tensorflow_metadata.proto.v0 import anomalies_pb2
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types import artifact_utils
from tfx.types.standard_artifacts import ExampleAnomalies, Schema

from lgeseg.schemas.errors import InputError


def schema_text() -> str:
    return resources.files("lgeseg.schemas").joinpath("schema.pbtxt").read_text()


@component
def RecordSchema(text: Parameter[str], schema: OutputArtifact[Schema]) -> None:
    """Takes the text, not a path as ImportSchemaGen does, so that the cache sees a change."""
    Path(schema.uri, "schema.pbtxt").write_text(text)


@component
def AnomalyGate(anomalies: InputArtifact[ExampleAnomalies]) -> None:
    """ExampleValidator only reports."""
    problems = []
    for split in artifact_utils.decode_split_names(anomalies.split_names):
        report = Path(artifact_utils.get_split_uri([anomalies], split), "SchemaDiff.pb")
        found = anomalies_pb2.Anomalies.FromString(report.read_bytes())
        about = dict(found.anomaly_info)
        if found.HasField("dataset_anomaly_info"):
            about["all records"] = found.dataset_anomaly_info
        problems += [f"  {split}, {name}: {info.description}" for name, info in about.items()]
        if found.data_missing:
            problems.append(f"  {split}: the split is empty")
    if problems:
        raise InputError("\n".join(["The records do not fit the schema:", *problems]))
