"""Reads a run's results from ML Metadata, and mends its paths after the folder has moved."""

from pathlib import Path

from ml_metadata.proto import metadata_store_pb2
from tfx.orchestration.metadata import Metadata

from lgeseg.pipeline.run_folder import RunFolder

# Below the pipeline root: node, output, execution.
_URI_DEPTH = 3


def sqlite(run: RunFolder) -> metadata_store_pb2.ConnectionConfig:
    return metadata_store_pb2.ConnectionConfig(
        sqlite={"filename_uri": str(run.metadata), "connection_mode": "READWRITE_OPENCREATE"}
    )


def outputs(
    connection: metadata_store_pb2.ConnectionConfig, run_id: str
) -> dict[tuple[str, str], metadata_store_pb2.Artifact]:
    """The run's output artifacts, cached ones too, by node id and output name."""
    found = {}
    with Metadata(connection) as metadata:
        store = metadata.store
        run = store.get_context_by_type_and_name("pipeline_run", run_id)
        executions = {execution.id for execution in store.get_executions_by_context(run.id)}
        for node in store.get_contexts_by_type("node"):
            own = [e.id for e in store.get_executions_by_context(node.id) if e.id in executions]
            for event in store.get_events_by_execution_ids([max(own)]) if own else ():
                if event.type == metadata_store_pb2.Event.OUTPUT:
                    [artifact] = store.get_artifacts_by_id([event.artifact_id])
                    found[node.name.rpartition(".")[2], event.path.steps[0].key] = artifact
    return found


def follow_move(connection: metadata_store_pb2.ConnectionConfig, run: RunFolder) -> None:
    """ML Metadata holds absolute paths. Points them into the run folder as it now stands."""
    with Metadata(connection) as metadata:
        moved = []
        for artifact in metadata.store.get_artifacts():
            uri = str(run.artifacts.joinpath(*Path(artifact.uri).parts[-_URI_DEPTH:]))
            if uri != artifact.uri and Path(uri).exists():
                artifact.uri = uri
                moved.append(artifact)
        if moved:
            metadata.store.put_artifacts(moved)
