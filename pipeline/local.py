"""Runs the pipeline in this process, with Beam's local runner."""

import uuid
from datetime import UTC, datetime
from pathlib import Path

from lgeseg.components.evaluation import read_evaluation
from lgeseg.imaging.plan import Plan
from lgeseg.pipeline import nodes, records
from lgeseg.pipeline.dag import build_pipeline
from lgeseg.pipeline.outcome import Outcome
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.schemas.config import Config
from lgeseg.schemas.files import write_atomically
from lgeseg.schemas.progress import Progress


def run_locally(plan: Plan, config: Config, run: RunFolder) -> Outcome:
    """The caller has claimed the run folder."""
    run_id = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}"
    pipeline = build_pipeline(plan, config, run)
    connection = pipeline.metadata_connection_config
    records.follow_move(connection, run)
    compiled = nodes.compile_run(pipeline, run_id)
    for node_id in nodes.node_ids(compiled):
        Progress(node_id).report()
        nodes.run_node(compiled, node_id)

    made = records.outputs(connection, run_id)
    evaluation = read_evaluation(Path(made["Evaluator", "evaluation"].uri))
    write_atomically(run.scores, evaluation.model_dump_json(indent=2).encode())
    version = made["Pusher", "pushed_model"].custom_properties["pushed_version"].string_value
    return Outcome(evaluation, run.serving / version if version else None)
