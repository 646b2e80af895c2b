"""Long checks: a server under load, a run that is killed again and again, and a large cohort."""

import json
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel as nib
import numpy as np

from lgeseg.cohorts.cohort import find_cohort
from lgeseg.cohorts.phantom import write_cohort
from lgeseg.schemas.model_card import versions

from benchmarks.inputs import LGESEG, Inputs, served
from benchmarks.timing import run_once

_STAGE = re.compile(r"^  (\w[\w ]*?) +(\d+):(\d\d)$", re.MULTILINE)


def soak(folder: Path, run: str) -> None:
    """Eight clients and 500 requests. A new version comes after 200, a corrupt one after 300."""
    from lgeseg import Segmenter

    model = versions(Path(run, "serving"))[-1]
    shutil.copytree(model, folder / "1")
    local = Segmenter(model)
    scans = [case.read()[0] for case in Inputs(folder, None).cases]
    expected = [local.segment(scan.voxels, scan.spacing_mm).labels for scan in scans]

    with served(folder) as (address, pid), ThreadPoolExecutor(8) as clients:

        def ask(number: int) -> bool:
            if number in (200, 300):
                staged = shutil.copytree(model, folder / "staged")
                if number == 300:
                    (staged / "saved_model.pb").write_bytes(b"corrupt")
                staged.rename(folder / str(number // 100))
            if number % 50 == 49:
                [memory] = re.findall("VmRSS:(.*)", Path(f"/proc/{pid}/status").read_text())
                print(f"After {number + 1} requests the server holds {memory.strip()}", flush=True)
            scan = scans[number % len(scans)]
            found = Segmenter(server=address).segment(scan.voxels, scan.spacing_mm)
            return np.array_equal(found.labels, expected[number % len(scans)])

        print("Replies equal to the local mask:", Counter(clients.map(ask, range(500))))
        Segmenter(server=address, version=2).segment(scans[0].voxels, scans[0].spacing_mm)


def kills(folder: Path) -> None:
    """Stops a phantom run at a random moment in each of ten stages, drawn by their length."""
    write_cohort(folder / "phantom", source_patients=8, lge_patients=10)
    train = [LGESEG, "train", folder / "phantom", "--recipe", "demo", "--out"]
    stages = _stage_seconds(run_once([*train, folder / "unbroken"])[1])
    names, draws = list(stages), random.Random(0)
    weighted = sorted(names, key=lambda name: draws.expovariate(stages[name] + 0.01))
    for index in sorted(map(names.index, weighted[:10])):
        how = draws.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT])
        wait_s = draws.uniform(0, 0.8 * stages[names[index]])
        with subprocess.Popen(
            [*train, folder / "killed"], stdout=subprocess.PIPE, text=True
        ) as run:
            assert run.stdout
            before = names[index - 1] if index else "Running the pipeline"
            next(line for line in run.stdout if line.strip().startswith(before))
            time.sleep(wait_s)
            run.send_signal(how)
        print(f"{how.name} {wait_s:.1f} s after {names[index]} began: {run.returncode}", flush=True)
    run_once([*train, folder / "killed"])
    for name in ("unbroken", "killed"):
        dice = json.loads((folder / name / "scores.json").read_text())["cohort"]["dice/mean"]
        print(f"{name}: Dice {dice:.6f}, {len(versions(folder / name / 'serving'))} version pushed")


def scale(folder: Path) -> None:
    """The cohort once and ten times over. Copies differ in a voxel, or they would be refused."""
    (folder / "few.toml").write_text(
        "dice_floor = 0\nrecipe.source.steps = 200\nrecipe.adapt.steps = 10"
    )
    rows = []
    for case in find_cohort([Inputs(folder, None).data], {}).cases:
        image = nib.load(case.image)
        voxels = np.asarray(image.dataobj).copy()
        for copy in range(10):
            voxels[0, 0, 0] += 1
            path = folder / f"{copy}-{case.image.name}"
            nib.Nifti1Image(voxels, None, image.header).to_filename(path)
            rows.append((copy, f"{copy}-{case.patient},{case.sequence},{path},{case.mask or ''}"))
    for copies in (1, 10):
        lines = [row for copy, row in rows if copy < copies]
        (folder / "cohort.csv").write_text("\n".join(["patient,sequence,image,mask", *lines]))
        adapt_on = ",".join(f"{c}-patient{n}" for c in range(copies) for n in range(1, 6))
        options = ["--config", folder / "few.toml", "--adapt-on", adapt_on]
        timing, output = run_once(
            [LGESEG, "train", folder / "cohort.csv", "--out", folder / str(copies), *options]
        )
        print(f"{len(lines)} volumes: {timing}; {_stage_seconds(output)}", flush=True)


def _stage_seconds(output: str) -> dict[str, int]:
    return {name: 60 * int(m) + int(s) for name, m, s in _STAGE.findall(output)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"soak": soak, "kills": kills, "scale": scale}[sys.argv[1]](Path(scratch), *sys.argv[2:])
