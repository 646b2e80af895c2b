"""`lgeseg demo`: the whole pipeline on a generated cohort, and a picture of the result."""

from pathlib import Path

from lgeseg import terminal, training
from lgeseg.analysis.pictures import montage_png
from lgeseg.imaging import masks, nifti, phantom
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.schemas.config import load_config
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.features import Split

_ADAPT_ON = [f"patient{number}" for number in range(1, 6)]


def run_demo(out: Path) -> bool:
    """Whether the model was blessed."""
    screen = terminal.console()
    data, run = out / "phantom", RunFolder((out / "run").resolve())
    if run.root.exists() and not data.exists():
        raise InputError(f"{run.root} is not the demo's own. Choose another --out.")
    screen.print(f"The demo's data are synthetic: phantoms, not patients. Writing them to {data}")
    phantom.write_cohort(data, source_patients=8, lge_patients=10)
    config = load_config("demo")
    plan = training.checked_plan([data], _ADAPT_ON, config)
    outcome = training.run_pipeline(plan, config, run)
    training.print_outcome(outcome, config)
    if not outcome.pushed:
        return False

    case = plan.cases(Split.TEST)[-1]
    with terminal.chatter_to(run.log):
        from lgeseg import Segmenter

        mask = Segmenter(run.root).segment_file(case.image, out / "predictions")
    scan, true, values = case.read()
    predicted = masks.to_labels(nifti.read_volume(mask).voxels, values, str(mask))
    rows = [("Synthetic LGE phantom: predicted", predicted), ("True", true)]
    (out / "result.png").write_bytes(montage_png(scan.voxels, scan.spacing_mm, rows))
    screen.print(f"Predicted {mask}\nA picture of it is in {out / 'result.png'}")
    screen.print("These scores are for synthetic data, and say nothing about real scans.")
    training.print_next("train", "YOUR_DATA", "--out", "runs/first")
    return True
