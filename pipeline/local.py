"""Runs the pipeline in this process."""

import uuid
from datetime import UTC, datetime

from lgeseg.cohorts.plan import Plan
from lgeseg.pipeline import nodes, records, results
from lgeseg.pipeline.dag import build_pipeline
from lgeseg.pipeline.outcome import Outcome
from lgeseg.pipeline.redaction import without_voxels
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.schemas.config import Config
from lgeseg.schemas.progress import Progress


@without_voxels()
def run_locally(plan: Plan, config: Config, run: RunFolder) -> Outcome:
    """The caller has claimed the run folder."""
    run_id = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}"
    connection = records.sqlite(run)
    records.follow_move(connection, run)
    compiled = nodes.compile_run(build_pipeline(plan, config, run, connection), run_id)
    for node_id in nodes.node_ids(compiled):
        Progress(node_id).report()
        nodes.run_node(compiled, node_id)
    return results.gather(connection, run_id, run)
