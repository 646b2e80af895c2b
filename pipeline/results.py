"""Gathers a finished run's results, and puts those for people at the top of the run folder."""

from pathlib import Path

from ml_metadata.proto.metadata_store_pb2 import ConnectionConfig

from lgeseg.components.blessing import read_evaluation
from lgeseg.components.report import REPORT_FILE
from lgeseg.pipeline import records
from lgeseg.pipeline.outcome import Outcome
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.schemas.files import write_atomically


def gather(connection: ConnectionConfig, run_id: str, run: RunFolder) -> Outcome:
    made = records.outputs(connection, run_id)
    evaluation = read_evaluation(made["BlessingGate", "blessing"].uri)
    write_atomically(run.scores, evaluation.model_dump_json(indent=2).encode())
    write_atomically(run.report, Path(made["RunReport", "report"].uri, REPORT_FILE).read_bytes())
    version = made["Pusher", "pushed_model"].custom_properties["pushed_version"].string_value
    return Outcome(evaluation, run.serving / version if version else None)
