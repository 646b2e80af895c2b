"""What a Kubeflow task does in its pod. Tasks share only the volume and ML Metadata."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from kfp import dsl
from ml_metadata.proto.metadata_store_pb2 import ConnectionConfig
from pydantic import BaseModel

from lgeseg.cohorts.plan import Plan
from lgeseg.cohorts.split import patient_names
from lgeseg.kubeflow.settings import MOUNT, PASSWORD_VARIABLE, TOO_OLD, MySql, Request
from lgeseg.models.training import hardware
from lgeseg.pipeline import nodes, records, results
from lgeseg.pipeline.dag import build_pipeline
from lgeseg.pipeline.planning import READY, plan_run
from lgeseg.pipeline.redaction import without_voxels
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.schemas.config import Config, parse_config
from lgeseg.schemas.errors import LgesegError
from lgeseg.schemas.files import write_atomically
from lgeseg.schemas.progress import LOGGER


class _Planned(BaseModel):
    plan: Plan
    config: Config


def check(run_id: str, request: Request, folds: int, mysql: str) -> None:
    """Reads the data once, and leaves the plan for the run's other tasks."""
    with _claimed(request.run_folder) as run:
        if run_id == dsl.PIPELINE_JOB_ID_PLACEHOLDER:
            raise LgesegError(TOO_OLD)
        # A retried pod must not change the plan under tasks that have used it.
        if not (path := _plan_file(run, run_id)).exists():
            config = parse_config(
                request.recipe, request.config, "The config parameter", folds=folds
            )
            data = [Path(MOUNT, source) for source in request.data]
            start = request.start if request.start in ("", READY) else Path(MOUNT, request.start)
            plan, config = plan_run(data, patient_names(request.adapt_on), config, start)
            plan.require_trainable()
            records.follow_move(_connection(run, mysql), run)
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, _Planned(plan=plan, config=config).model_dump_json().encode())


def run_node(run_id: str, run_folder: str, mysql: str, node: str, gpus: int) -> None:
    """TFX does nothing for a node that has already succeeded in this run."""
    with _claimed(run_folder) as run:
        if gpus and not hardware.has_gpu():
            raise LgesegError(_no_gpu_reason())
        planned = _Planned.model_validate_json(_plan_file(run, run_id).read_bytes())
        pipeline = build_pipeline(planned.plan, planned.config, run, _connection(run, mysql))
        compiled = nodes.compile_run(pipeline, run_id)
        if node in nodes.node_ids(compiled):
            nodes.run_node(compiled, node)
        else:
            print(f"This run needs no {node}.")


def _no_gpu_reason() -> str:
    if not find_spec("nvidia"):
        cause = "The image has no CUDA libraries: build it without `--target cpu`."
    elif not Path("/dev/nvidiactl").exists():
        cause = "The pod has no NVIDIA device: check the node's driver and device plugin."
    else:
        cause = "The node's driver may be too old for CUDA 12. TensorFlow's own words are above."
    return (
        f"This task was given a GPU, but TensorFlow finds none. {cause} "
        "To train on the CPU, compile with `--gpus 0`."
    )


def publish(run_id: str, run_folder: str, mysql: str, scores: dsl.Metrics, report: dsl.HTML) -> str:
    """Hands the scores and the report to Kubeflow's UI, and returns the verdict."""
    with _claimed(run_folder) as run:
        outcome = results.gather(_connection(run, mysql), run_id, run)
        Path(report.path).write_bytes(run.report.read_bytes())
    for name, value in outcome.evaluation.cohort.items():
        scores.log_metric(name, value)
    verdict = outcome.evaluation.verdict
    print(verdict)
    return verdict


@contextmanager
def _claimed(run_folder: str) -> Iterator[RunFolder]:
    """A pod waits for any other that is using the folder, such as its own earlier try."""
    LOGGER.addHandler(logging.StreamHandler(sys.stdout))
    LOGGER.propagate = False
    # At INFO, which KFP turns on, TFX logs the database's password.
    logging.getLogger("absl").setLevel(logging.WARNING)
    run = RunFolder(Path(MOUNT, run_folder))
    try:
        with run.claimed(wait=True), without_voxels():
            yield run
    except LgesegError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)


def _plan_file(run: RunFolder, run_id: str) -> Path:
    return run.root / "plans" / f"{run_id}.json"


def _connection(run: RunFolder, mysql: str) -> ConnectionConfig:
    if not mysql:
        return records.sqlite(run)
    password = os.environ[PASSWORD_VARIABLE]
    return ConnectionConfig(mysql=MySql.parse(mysql).model_dump() | {"password": password})
