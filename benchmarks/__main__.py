"""Prints a Markdown table of medians, peak memory and ratios."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from lgeseg.schemas.recipe import Recipe

from benchmarks.inputs import LGESEG, Inputs, erase_first_slice, served
from benchmarks.timing import Timing, in_turns, inside, whole

PYTHON = sys.executable
# For oneDNN, and for PyTorch's other kernels.
_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
# What, our timing, and the peer's name and timing if there is one.
Row = tuple[str, Timing] | tuple[str, Timing, str, Timing]


def inference(inputs: Inputs, peers: Path) -> Iterator[Row]:
    scan, mask = inputs.resized(15, 512)
    with served(inputs.model) as (address, _):
        ours, theirs, fresh, remote = in_turns(
            partial(inside, PYTHON, "ours", "segment", scan, inputs.model),
            partial(inside, peers, "peers", "nnunet", scan, mask),
            partial(inside, PYTHON, "ours", "new_shapes", scan, inputs.model),
            partial(inside, PYTHON, "ours", "segment", scan, address, "server"),
        )
    yield "Segment 15 x 512², warm", ours, "nnU-Net 2d", theirs
    yield "The same, a new shape each time", fresh, "one shape", ours
    yield "The same through gRPC", remote, "in process", ours


def folders(inputs: Inputs, _: Path) -> Iterator[Row]:
    """For each scan: from file to files, with its measures, its report and the index."""
    scans, export = inputs.folder_of(20), inputs.export_of(20)
    with served(inputs.model) as (address, _):
        warm, nifti, dicom, remote = in_turns(
            partial(inside, PYTHON, "ours", "segment_each", scans, inputs.model),
            partial(inside, PYTHON, "ours", "predict", scans, inputs.model),
            partial(inside, PYTHON, "ours", "predict", export, inputs.model),
            partial(inside, PYTHON, "ours", "predict", scans, address, "server"),
        )
    for what, ours in (("NIfTI", nifti), ("DICOM", dicom), ("NIfTI, through gRPC", remote)):
        yield f"`lgeseg.predict`, for each scan: {what}", ours, "the warm call", warm
    yield "`scans`, 20 studies", whole(LGESEG, "scans", export, runs=3)

    out = inputs.folder / "cohort"
    predict = (LGESEG, "predict", inputs.folder_of(200), "--model", inputs.model, "--out", out)
    yield "`predict`, 200 scans", whole(*predict, runs=1)
    yield "The same again, with nothing to do", whole(*predict, runs=3)
    for mask in sorted(out.glob("*_seg.nii.gz"))[:5]:
        erase_first_slice(mask)
    yield "`measure`, 5 of the 200 corrected", whole(LGESEG, "measure", out, runs=1)


def growth(inputs: Inputs, _: Path) -> Iterator[Row]:
    for slices, side_px in ((1, 512), (60, 512), (15, 160), (15, 1024), (60, 1024)):
        scan, _ = inputs.resized(slices, side_px)
        ours = inside(PYTHON, "ours", "segment", scan, inputs.model)
        yield f"Segment {slices} x {side_px}², warm", ours


def commands(inputs: Inputs, _: Path) -> Iterator[Row]:
    scan, mask = inputs.resized(15, 512)
    out, manifest = inputs.folder / "predicted", inputs.folder / "one.csv"
    predict = partial(whole, LGESEG, "predict", scan, "--out", out, "--overwrite", runs=1)
    with served(inputs.model) as (address, _):
        local, remote, bare = in_turns(
            partial(predict, "--model", inputs.model),
            partial(predict, "--server", address),
            partial(whole, PYTHON, "-c", "import tensorflow", runs=1),
        )
    yield "`predict`, one scan, cold", local, "`import tensorflow`", bare
    yield "The same with `--server`", remote, "`import tensorflow`", bare
    manifest.write_text(f"patient,sequence,image,mask\na,LGE,{scan.name},{mask.name}")
    yield "`--help`", whole(LGESEG, "--help")
    yield "`check`, one scan", whole(LGESEG, "check", manifest)
    yield "`evaluate`, one scan", whole(LGESEG, "evaluate", out / "15x512_seg.nii.gz", mask)
    yield "`measure`, one scan", whole(LGESEG, "measure", scan, mask)


def scoring(inputs: Inputs, peers: Path) -> Iterator[Row]:
    for slices, side_px, libraries in (
        (15, 512, ("surface-distance", "MedPy")),
        (15, 160, ("surface-distance",)),
        (60, 1024, ("surface-distance",)),
    ):
        scan, true = inputs.resized(slices, side_px)
        whole(LGESEG, "predict", scan, "--model", inputs.model, "--out", inputs.folder, runs=1)
        predicted = inputs.folder / f"{slices}x{side_px}_seg.nii.gz"
        ours = inside(PYTHON, "ours", "scores", predicted, true)
        for library in libraries:
            theirs = inside(peers, "peers", "scores", library, predicted, true)
            yield f"Score {slices} x {side_px}²", ours, library, theirs


def training(inputs: Inputs, peers: Path) -> Iterator[Row]:
    from lgeseg.models.training.hardware import precision

    recipe, formats = Recipe(), dict.fromkeys((precision(), "float32"))
    sizes = (json.dumps(recipe.network.widths), recipe.patch_px, recipe.adapt.batch_size)
    # lgeseg turns these kernels on, and its environment would be passed on to the peer.
    cases = {"Keras": (("env", "-u", "TF_ENABLE_ONEDNN_OPTS", PYTHON), "steps", "stock")}
    for numbers in formats:
        cases[numbers] = (PYTHON, "steps", "ours", numbers)
        cases[f"PyTorch, {numbers}"] = (peers, "peers", "pytorch", *sizes, numbers)
    timed = in_turns(*(partial(inside, *case) for case in cases.values()))
    timings = dict(zip(cases, timed, strict=True))
    for numbers in formats:
        what, ours = f"A training step, {numbers}", timings[numbers]
        yield what, ours, "stock Keras, float32", timings["Keras"]
        yield what, ours, "PyTorch, no input pipeline", timings[f"PyTorch, {numbers}"]
    yield "`train`, one step a stage", inputs.train("overhead", steps=1)


def main() -> None:
    parts = {p.__name__: p for p in (inference, growth, folders, commands, scoring, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the peers' Python")
    parser.add_argument("--model", type=Path, help="a run folder; else the ready model")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--avx2", action="store_true", help="as on a processor without AVX-512")
    options = parser.parse_args()
    if options.avx2:
        os.environ.update(_AVX2)

    print("| What | lgeseg | Beside | Its time | Its time / ours |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        inputs = Inputs(Path(folder), options.model)
        for name in options.only:
            for what, ours, *peer in parts[name](inputs, options.peers):
                cells = [*peer, f"{peer[1].seconds / ours.seconds:.3g}"] if peer else [""] * 3
                print(f"| {' | '.join(map(str, (what, ours, *cells)))} |", flush=True)


if __name__ == "__main__":
    main()
