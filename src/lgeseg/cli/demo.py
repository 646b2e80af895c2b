"""`lgeseg demo`: the whole pipeline on a generated cohort, and a picture of the result."""

from pathlib import Path

from lgeseg.api.prediction import predict_files
from lgeseg.api.training import trainable_plan
from lgeseg.cli import runs, terminal
from lgeseg.cohorts import phantom
from lgeseg.imaging import masks, nifti
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.reports.pictures import montage_png
from lgeseg.results.outputs import Output
from lgeseg.schemas.config import load_config
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.features import Split
from lgeseg.schemas.measures import ScarRule

_ADAPT_ON = "patient1,patient2,patient3,patient4,patient5"


def run_demo(out: Path) -> bool:
    """Whether the model was blessed."""
    screen = terminal.console()
    data, run = out / "phantom", RunFolder((out / "run").resolve())
    if run.root.exists() and not data.exists():
        raise InputError(f"{run.root} is not the demo's own. Choose another --out.")
    screen.print(f"The demo's data are synthetic: phantoms, not patients. Writing them to {data}")
    phantom.write_cohort(data, source_patients=8, lge_patients=10)
    config = load_config("demo")
    plan = trainable_plan([data], _ADAPT_ON, config)
    if not runs.run_and_report(plan, config, run).pushed:
        return False

    case = plan.cases(Split.TEST)[-1]
    predictions, picture = out / "predictions", out / "result.png"
    screen.print("\nPredicting a scan with the pushed model.")
    predict_files([case.image], predictions, (None, None), ScarRule.ANCHORED, model=run.root)
    scan, true, values = case.read()
    mask = nifti.read_volume(Output.MASK.path(case.image, predictions))
    predicted = masks.to_labels(mask.voxels, values, mask.name)
    picture.write_bytes(
        montage_png(scan, {"Synthetic LGE phantom: predicted": predicted, "True": true})
    )
    screen.print(f"Look at {picture} and {Output.REPORT.path(case.image, predictions)}")
    screen.print("These scores are for synthetic data, and say nothing about real scans.")
    runs.print_next("train", "YOUR_DATA", "--out", "runs/first")
    return True
