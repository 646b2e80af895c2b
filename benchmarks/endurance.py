"""Long checks: a server under load, a run that is killed again and again, and a large cohort."""

import gzip
import hashlib
import json
import os
import random
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated

import nibabel as nib
import numpy as np
import typer

import lgeseg
from lgeseg.cohorts.cohort import find_cohort
from lgeseg.environment.installer import pipeline_python
from lgeseg.models.store import find_model
from lgeseg.schemas.errors import LgesegError
from lgeseg.schemas.model_card import versions

from benchmarks.inputs import LGESEG, Inputs, served
from benchmarks.timing import run_once

_STAGE = re.compile(r"^  (\w[\w ]*?) +(\d+):(\d\d)$", re.MULTILINE)
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _scratch(context: typer.Context) -> None:
    context.obj = Path(context.with_resource(tempfile.TemporaryDirectory()))


@app.command()
def soak(
    context: typer.Context,
    run: Annotated[Path | None, typer.Argument()] = None,
    requests: int = 500,
) -> None:
    """Eight clients. A new version comes after 40% of the requests, a corrupt one after 60%."""
    folder, model = context.obj, find_model(run)
    shutil.copytree(model, folder / "1")
    local = lgeseg.Segmenter(model)
    scans = [case.read()[0] for case in Inputs(folder, None).cases]
    expected = [local.segment(scan.voxels, scan.spacing_mm).nested for scan in scans]
    arrivals = {requests * 2 // 5: 2, requests * 3 // 5: 3}

    with served(folder) as (address, pid), ThreadPoolExecutor(8) as clients:

        def ask(number: int) -> bool:
            if version := arrivals.get(number):
                staged = shutil.copytree(model, folder / "staged")
                if version == 3:
                    (staged / "saved_model.pb").write_bytes(b"corrupt")
                staged.rename(folder / str(version))
            if (number + 1) % 50 == 0:
                [memory] = re.findall("VmRSS:(.*)", Path(f"/proc/{pid}/status").read_text())
                print(f"After {number + 1} requests the server holds {memory.strip()}", flush=True)
            scan = scans[number % len(scans)]
            found = lgeseg.Segmenter(server=address).segment(scan.voxels, scan.spacing_mm)
            return np.array_equal(found.nested, expected[number % len(scans)])

        equal = sum(clients.map(ask, range(requests)))
        _require(equal == requests, f"{equal} of {requests} replies equal the local masks")
        _require(_comes_to_serve(address, 2), "the new version is served, and not the corrupt one")


def _comes_to_serve(address: str, version: int) -> bool:
    """A short soak can end while the version is still loading."""
    for _ in range(120):
        with suppress(LgesegError):
            return bool(lgeseg.Segmenter(server=address, version=version).card)
        time.sleep(1)
    return False


@app.command()
def kills(context: typer.Context, stops: int = 10) -> None:
    """Stops the demo at a random moment in each of several stages, drawn by their length."""
    unbroken, killed = context.obj / "unbroken", context.obj / "killed"
    demo = [LGESEG, "demo", "--out"]
    stages = _stage_seconds(run_once([*demo, unbroken])[1])
    names, draws = list(stages), random.Random(0)
    weighted = sorted(names, key=lambda name: draws.expovariate(stages[name] + 0.01))
    for turn, index in enumerate(sorted(map(names.index, weighted[:stops]))):
        how = signal.SIGINT if turn % 3 == 2 else signal.SIGKILL
        wait_s = draws.uniform(0, 0.8 * stages[names[index]])
        with subprocess.Popen(
            [*demo, killed], stdout=subprocess.PIPE, text=True, process_group=0
        ) as run:
            assert run.stdout
            before = names[index - 1] if index else "Running the pipeline"
            next(line for line in run.stdout if line.strip().startswith(before))
            time.sleep(wait_s)
            # As from a terminal, or a power cut: the pipeline's own process gets it too.
            os.killpg(run.pid, how)
        print(f"{how.name} {wait_s:.1f} s after {names[index]} began: {run.returncode}", flush=True)
    run_once([*demo, killed])
    pushed = len(versions(killed / "run/serving"))
    _require(pushed == 1, f"{pushed} version is pushed")
    _require_same_scores(unbroken / "run", killed / "run")


@app.command()
def scale(context: typer.Context, copies: int = 10, recipe: str = "default") -> None:
    """The cohort many times over: locally, and with the scans read on two Dask workers."""
    folder, rows = context.obj, []
    for case in find_cohort([Inputs(folder, None).data], {}).cases:
        image = nib.load(case.image)
        voxels = np.asarray(image.dataobj).copy()
        for copy in range(copies):
            voxels[0, 0, 0] += 1  # equal scans would be refused
            path = folder / f"{copy}-{case.image.name}"
            nib.Nifti1Image(voxels, None, image.header).to_filename(path)
            rows.append(f"{copy}-{case.patient},{case.sequence},{path},{case.mask or ''}")
    (folder / "cohort.csv").write_text("\n".join(["patient,sequence,image,mask", *rows]))
    adapt_on = ",".join(f"{c}-patient{n}" for c in range(copies) for n in range(1, 6))

    def train(name: str, scheduler: str = "") -> Path:
        (folder / "few.toml").write_text(
            f"dice_floor = 0\nscar_floor = 0\ndask_scheduler = '{scheduler}'\n"
            "recipe.source.steps = 200\nrecipe.adapt.steps = 10"
        )
        options = ["--recipe", recipe, "--config", folder / "few.toml", "--adapt-on", adapt_on]
        timing, output = run_once(
            [LGESEG, "train", folder / "cohort.csv", "--out", folder / name, *options]
        )
        print(f"{name}, {len(rows)} volumes: {timing}; {_stage_seconds(output)}", flush=True)
        return folder / name

    local = train("local")
    with _dask_cluster(folder) as scheduler:
        on_dask = train("dask", scheduler)
    records = _record_digests(local)
    _require(records == _record_digests(on_dask), f"the {len(records)} records are equal")
    _require_same_scores(local, on_dask)


@contextmanager
def _dask_cluster(folder: Path) -> Iterator[str]:
    python, details = pipeline_python(print), folder / "scheduler.json"
    variables = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1] / "src")}
    roles = (("scheduler", "--port", "0"), ("worker", "--nworkers", "2", "--nthreads", "1"))
    with ExitStack() as stack:
        for role in roles:
            words = [python, "-m", "dask", *role, *_LOOPBACK, "--scheduler-file", details]
            process = stack.enter_context(
                subprocess.Popen(words, env=variables, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.terminate)
            while not (details.exists() and details.read_text().endswith("}")):
                assert process.poll() is None, "Dask's scheduler did not start"
                time.sleep(0.2)
        yield json.loads(details.read_text())["address"]


def _record_digests(run: Path) -> dict[tuple[str, ...], bytes]:
    return {
        file.parts[-2:]: hashlib.sha256(gzip.decompress(file.read_bytes())).digest()
        for file in run.glob("artifacts/NiftiExampleGen/examples/*/*/*")
    }


def _stage_seconds(output: str) -> dict[str, int]:
    return {name: 60 * int(m) + int(s) for name, m, s in _STAGE.findall(output)}


def _require_same_scores(*runs: Path) -> None:
    one, other = (json.loads((run / "scores.json").read_text())["cohort"] for run in runs)
    same = one.keys() == other.keys() and all(np.isclose(one[k], other[k], 1e-6) for k in one)
    dice = f"{one['dice/mean']:.6f} and {other['dice/mean']:.6f}"
    _require(same, f"all {len(one)} scores are equal, with a mean Dice of {dice}")


def _require(holds: bool, claim: str) -> None:
    print(f"{'True' if holds else 'FALSE'}: {claim}", flush=True)
    if not holds:
        raise typer.Exit(1)


if __name__ == "__main__":
    app()
