"""The commands that run the pipeline on Kubeflow."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lgeseg.cli.options import AdaptOn, ConfigFile, Folds, RecipeName
from lgeseg.cli.training import From
from lgeseg.schemas.version import VERSION

commands = typer.Typer(help="Run the pipeline on Kubeflow Pipelines 2.", no_args_is_help=True)


@commands.command("compile")
def compile_(
    data: Annotated[list[str], Argument(help="Where the data lie on the volume.")],
    out: Annotated[Path, Option(help="The YAML file to write.")],
    image: Annotated[str, Option(help="Built from kubeflow/Dockerfile.")] = f"lgeseg:{VERSION}",
    claim: Annotated[str, Option(help="The PersistentVolumeClaim.")] = "lgeseg",
    run_folder: Annotated[str, Option(help="The run folder on the volume.")] = "runs/lgeseg",
    gpus: Annotated[int, Option(min=0, help="For each Trainer; 0 trains on the CPU.")] = 1,
    cpus: Annotated[
        int | None, Option(min=1, help="For each Trainer: 6 with a GPU, and otherwise 2.")
    ] = None,
    kfp_version: Annotated[
        str, Option(help="The cluster's Kubeflow Pipelines, if it is older than this.")
    ] = "2.18",
    mysql: Annotated[
        str, Option(metavar="USER@HOST:PORT/DATABASE", help="For ML Metadata, instead of SQLite.")
    ] = "",
    mysql_secret: Annotated[
        str, Option(help="The Secret with the key `password`.")
    ] = "lgeseg-mysql",
    adapt_on: AdaptOn = "",
    start: From = None,
    recipe: RecipeName = "default",
    config: ConfigFile = None,
    folds: Folds = None,
) -> None:
    """Write the pipeline as a Kubeflow spec. The data need not be readable here."""
    from lgeseg.cli import terminal
    from lgeseg.environment.jobs import run_job
    from lgeseg.kubeflow.settings import Cluster, Request, parse_kfp_version
    from lgeseg.schemas.config import read_config_file
    from lgeseg.schemas.errors import InputError

    if out.suffix not in (".yaml", ".yml"):
        raise InputError(f"--out must end in .yaml, unlike {out}.")
    text = read_config_file(config)
    request = Request(
        data=data,
        run_folder=run_folder,
        recipe=recipe,
        adapt_on=adapt_on,
        start=start or "",
        config=text,
    )
    cluster = Cluster(
        image=image,
        claim=claim,
        kfp_version=parse_kfp_version(kfp_version),
        gpus=gpus,
        # A GPU waits for its batches unless several cores augment them.
        cpus=cpus or (6 if gpus else 2),
        mysql=mysql,
        mysql_secret=mysql_secret,
    )
    arguments = {"defaults": request, "folds": folds, "cluster": cluster, "out": out}
    with terminal.showing_progress(terminal.console()) as show:
        run_job("lgeseg.kubeflow.spec:compile_spec", arguments, show)
    typer.echo(f"Wrote {out}")


@commands.command()
def submit(
    spec: Annotated[Path, Argument(help="What `compile` wrote.")],
    host: Annotated[str, Option(help="The URL of Kubeflow Pipelines' API.")],
    namespace: Annotated[str | None, Option(help="Yours, on a multi-user Kubeflow.")] = None,
    data: Annotated[list[str] | None, Option(help="Overrules the spec's; may be repeated.")] = None,
    run_folder: Annotated[str | None, Option(help="Overrules the spec's.")] = None,
    adapt_on: Annotated[str | None, Option(help="Overrules the spec's.")] = None,
    start: Annotated[str | None, Option("--from", help="Overrules the spec's.")] = None,
    recipe: Annotated[str | None, Option(help="Overrules the spec's.")] = None,
) -> None:
    """Start a run and follow it. A bearer token is read from LGESEG_KFP_TOKEN."""
    from lgeseg.kubeflow.submit import submit

    given = {
        "data": data,
        "run_folder": run_folder,
        "adapt_on": adapt_on,
        "start": start,
        "recipe": recipe,
    }
    arguments = {name: value for name, value in given.items() if value is not None}
    submit(spec, host, namespace, arguments, typer.echo)
