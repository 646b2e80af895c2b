"""`lgeseg.train`: from labelled scans to a run folder with a pushed model."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from pydantic import TypeAdapter

from lgeseg.cohorts.plan import Plan
from lgeseg.cohorts.split import patient_names
from lgeseg.environment import installer
from lgeseg.environment.jobs import run_job
from lgeseg.pipeline.estimate import Estimating, planned_stages
from lgeseg.pipeline.outcome import Outcome
from lgeseg.pipeline.planning import plan_run
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.schemas.config import Config, load_config
from lgeseg.schemas.errors import InputError, PipelineError
from lgeseg.schemas.progress import OnProgress, Progress

type AnyPath = str | PathLike[str]


def train(
    data: AnyPath | Iterable[AnyPath],
    out: AnyPath,
    *,
    adapt_on: str | Sequence[str] = (),
    start: AnyPath | None = None,
    recipe: str = "default",
    config: AnyPath | None = None,
    folds: int | None = None,
    seed: int | None = None,
    on_progress: OnProgress | None = None,
) -> Outcome:
    """Trains and scores a model, and pushes it if it is blessed. A stopped run resumes.

    Args:
        data: folders of labelled scans, or CSV manifests.
        out: the run folder.
        adapt_on: the LGE patients to fine-tune on. The other labelled ones are the test set.
        start: "ready", or a run folder or SavedModel, to adapt in place of a source stage. With no
            bSSFP or T2 scans in `data`, it is "ready".
        recipe: `default`, or `paper` for the published method.
        config: a TOML file of settings, which `folds` and `seed` overrule.
        on_progress: called as each stage begins, and with news of it.

    Raises:
        InputError: the data or the settings are wrong. Nothing has been written.
        PipelineError: a library failed. The run folder's log has the details.
    """
    settings = load_config(recipe, Path(config) if config else None, folds=folds, seed=seed)
    plan, settings = trainable_plan(data, adapt_on, settings, start)
    return run_pipeline(plan, settings, RunFolder(Path(out).resolve()), on_progress)


def trainable_plan(
    data: AnyPath | Iterable[AnyPath],
    adapt_on: str | Sequence[str],
    config: Config,
    start: AnyPath | None = None,
) -> tuple[Plan, Config]:
    if reason := installer.unsupported_reason():
        raise InputError(reason)
    sources = [data] if isinstance(data, str | PathLike) else data
    names = patient_names(adapt_on) if isinstance(adapt_on, str) else adapt_on
    model = start if isinstance(start, str | None) else Path(start)
    plan, config = plan_run([Path(source) for source in sources], names, config, model)
    plan.require_trainable()
    return plan, config


def run_pipeline(
    plan: Plan, config: Config, run: RunFolder, on_progress: OnProgress | None = None
) -> Outcome:
    report = Estimating(planned_stages(plan, config), on_progress or (lambda _: None))
    with run.claimed():
        installer.pipeline_python(report)
        report(Progress("Loading TFX"))
        arguments = {"plan": plan, "config": config, "run": run}
        try:
            outcome = run_job("lgeseg.pipeline.local:run_locally", arguments, report, run.log)
        except PipelineError as error:
            raise PipelineError(
                f"{error}\nSee {run.log}. The same command goes on from the last checkpoint."
            ) from None
    return TypeAdapter(Outcome).validate_python(outcome)
