"""Turns the TFX pipeline into a spec for open-source Kubeflow Pipelines 2: a task for each node.

TFX's own KubeflowV2DagRunner writes specs for Vertex AI, which that backend cannot run.
"""

from pathlib import Path

from kfp import compiler, dsl, kubernetes
from kfp.dsl import HTML, Metrics, Output

from lgeseg.cohorts.plan import Plan
from lgeseg.kubeflow.settings import MOUNT, PASSWORD_VARIABLE, Cluster, MySql, Request
from lgeseg.pipeline import records
from lgeseg.pipeline.dag import build_pipeline
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.schemas.config import parse_config
from lgeseg.schemas.model_card import MODEL_NAME

_CPUS = 2
# Argo ends a task, even in mid-try, this long after its first try began. The default is an hour.
_RETRY = {"num_retries": 3, "backoff_duration": "10s", "backoff_max_duration": "30d"}


# KFP copies the source of these three into the spec, so each imports what it needs.
def check_data(
    run_id: str,
    run_folder: str,
    mysql: str,
    data: list,  # type: ignore[type-arg]
    recipe: str,
    adapt_on: str,
    start: str,
    config: str,
    folds: int,
) -> None:
    from lgeseg.kubeflow import settings, tasks

    request = settings.Request(
        data=data,
        run_folder=run_folder,
        recipe=recipe,
        adapt_on=adapt_on,
        start=start,
        config=config,
    )
    tasks.check(run_id, request, folds, mysql)


def tfx_node(run_id: str, run_folder: str, mysql: str, node: str, gpus: int) -> None:
    from lgeseg.kubeflow import tasks

    tasks.run_node(run_id, run_folder, mysql, node, gpus)


def publish(
    run_id: str, run_folder: str, mysql: str, scores: Output[Metrics], report: Output[HTML]
) -> str:
    from lgeseg.kubeflow import tasks

    return tasks.publish(run_id, run_folder, mysql, scores, report)


def compile_spec(defaults: Request, folds: int | None, cluster: Cluster, out: Path) -> None:
    """The data are not read. Only `folds` shapes the graph, so it is no run parameter."""
    settings = parse_config(defaults.recipe, defaults.config, "--config", folds=folds)
    if cluster.mysql:
        MySql.parse(cluster.mysql)
    run = RunFolder(Path(MOUNT))
    nodes = [
        one.id for one in build_pipeline(Plan(), settings, run, records.sqlite(run)).components
    ]
    # The data decide which of the two a run needs. The other's task does nothing.
    nodes.insert(nodes.index("SourceTrainer"), "StartingModel")
    check, node, finish = (
        dsl.component(function, base_image=cluster.image, install_kfp_package=False)
        for function in (check_data, tfx_node, publish)
    )

    @dsl.pipeline(name=MODEL_NAME, description="Trains, evaluates and pushes an LGE model.")
    def pipeline(
        data: list = defaults.data,  # type: ignore[type-arg]
        run_folder: str = defaults.run_folder,
        recipe: str = defaults.recipe,
        adapt_on: str = defaults.adapt_on,
        start: str = defaults.start,
        config: str = defaults.config,
    ) -> None:
        shared = {
            "run_id": dsl.PIPELINE_JOB_ID_PLACEHOLDER,
            "run_folder": run_folder,
            "mysql": cluster.mysql,
        }
        first = check(
            **shared,
            data=data,
            recipe=recipe,
            adapt_on=adapt_on,
            start=start,
            config=config,
            folds=settings.folds,
        )
        # In series: SQLite and a ReadWriteOnce volume each take one pod at a time.
        last = _placed(first, "CheckData", cluster)
        for tfx_id in nodes:
            cpus, gpus = (cluster.cpus, cluster.gpus) if "Trainer" in tfx_id else (_CPUS, 0)
            last = node(**shared, node=tfx_id, gpus=gpus).after(last)
            _placed(last, tfx_id, cluster, cpus)
            if gpus:
                last.set_accelerator_type("nvidia.com/gpu").set_accelerator_limit(gpus)
        _placed(finish(**shared).after(last), "Results", cluster)

    compiler.Compiler().compile(pipeline, str(out))


def _placed(
    task: dsl.PipelineTask, name: str, cluster: Cluster, cpus: int = _CPUS
) -> dsl.PipelineTask:
    # KFP's cache knows nothing of the volume. TFX's cache does that work.
    task.set_display_name(name).set_caching_options(False)
    task.set_cpu_request(str(cpus)).set_memory_request("4Gi")
    # By default, either failed pods or deleted ones are retried, never both. A release that knows
    # no policy refuses a spec that has one.
    task.set_retry(**_RETRY, policy="Always" if cluster.kfp_version >= (2, 18) else None)
    kubernetes.mount_pvc(task, cluster.claim, MOUNT)
    if cluster.mysql:
        kubernetes.use_secret_as_env(task, cluster.mysql_secret, {"password": PASSWORD_VARIABLE})
    return task
