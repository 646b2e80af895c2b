"""The commands that run the pipeline on Kubeflow."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lgeseg.options import AdaptOn, ConfigFile, Folds, RecipeName

commands = typer.Typer(help="Run the pipeline on Kubeflow Pipelines 2.", no_args_is_help=True)


@commands.command("compile")
def compile_(
    data: Annotated[list[str], Argument(help="Where the data lie on the volume.")],
    out: Annotated[Path, Option(help="The YAML file to write.")],
    image: Annotated[str, Option(help="Built from kubeflow/Dockerfile.")] = "lgeseg:0.1.0",
    claim: Annotated[str, Option(help="The PersistentVolumeClaim.")] = "lgeseg",
    run_folder: Annotated[str, Option(help="The run folder on the volume.")] = "runs/lgeseg",
    gpus: Annotated[int, Option(min=0, help="For each Trainer; 0 trains on the CPU.")] = 1,
    mysql: Annotated[
        str, Option(metavar="USER@HOST:PORT/DATABASE", help="For ML Metadata, instead of SQLite.")
    ] = "",
    mysql_secret: Annotated[
        str, Option(help="The Secret with the key `password`.")
    ] = "lgeseg-mysql",
    adapt_on: AdaptOn = "",
    recipe: RecipeName = "default",
    config: ConfigFile = None,
    folds: Folds = None,
) -> None:
    """Write the pipeline as a Kubeflow spec. The data need not be readable here."""
    from lgeseg import installer, terminal
    from lgeseg.schemas.config import read_config_file
    from lgeseg.schemas.errors import InputError

    installer.require_pipeline()
    if out.suffix not in (".yaml", ".yml"):
        raise InputError(f"--out must end in .yaml, unlike {out}.")
    with terminal.chatter_to(None):
        from lgeseg.kubeflow.settings import Cluster, Request
        from lgeseg.kubeflow.spec import compile_spec

        text = read_config_file(config)
        request = Request(
            data=data, run_folder=run_folder, recipe=recipe, adapt_on=adapt_on, config=text
        )
        cluster = Cluster(
            image=image, claim=claim, gpus=gpus, mysql=mysql, mysql_secret=mysql_secret
        )
        compile_spec(request, folds, cluster, out)
    typer.echo(f"Wrote {out}")


@commands.command()
def submit(
    spec: Annotated[Path, Argument(help="What `compile` wrote.")],
    host: Annotated[str, Option(help="The URL of Kubeflow Pipelines' API.")],
    namespace: Annotated[str | None, Option(help="Yours, on a multi-user Kubeflow.")] = None,
    data: Annotated[list[str] | None, Option(help="Overrules the spec's; may be repeated.")] = None,
    run_folder: Annotated[str | None, Option(help="Overrules the spec's.")] = None,
    adapt_on: Annotated[str | None, Option(help="Overrules the spec's.")] = None,
    recipe: Annotated[str | None, Option(help="Overrules the spec's.")] = None,
) -> None:
    """Start a run and follow it. A bearer token is read from LGESEG_KFP_TOKEN."""
    from lgeseg import installer, terminal

    installer.require_pipeline()
    given = {"data": data, "run_folder": run_folder, "adapt_on": adapt_on, "recipe": recipe}
    with terminal.chatter_to(None) as screen:
        from lgeseg.kubeflow.submit import submit

        submit(
            spec, host, namespace, {k: v for k, v in given.items() if v is not None}, screen.print
        )
