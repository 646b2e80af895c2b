"""`lgeseg demo`: the whole pipeline on a generated cohort, and a picture of the result."""

from pathlib import Path

from lgeseg.api.evaluation import evaluate
from lgeseg.api.prediction import predict
from lgeseg.api.training import trainable_plan
from lgeseg.cli import runs, terminal
from lgeseg.cohorts import phantom
from lgeseg.imaging.inputs import read_labels
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.reports.pictures import montage_png
from lgeseg.schemas.config import load_config
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.evaluation import SCAR_DICE
from lgeseg.schemas.features import Split

_ADAPT_ON = "patient1,patient2,patient3,patient4,patient5"


def run_demo(out: Path) -> bool:
    """Whether the model was blessed."""
    screen = terminal.console()
    data, run = out / "phantom", RunFolder((out / "run").resolve())
    if run.root.exists() and not data.exists():
        raise InputError(f"{run.root} is not the demo's own. Choose another --out.")
    screen.print(f"The demo's data are synthetic: phantoms, not patients. Writing them to {data}")
    phantom.write_cohort(data, source_patients=8, lge_patients=10)
    plan, config = trainable_plan([data], _ADAPT_ON, load_config("demo"))
    if not runs.run_and_report(plan, config, run).pushed:
        return False

    case = plan.cases(Split.TEST)[-1]
    assert isinstance(case.image, Path) and case.mask
    predictions, picture = out / "predictions", out / "result.png"
    screen.print("\nPredicting a scan with the pushed model.")
    with terminal.chatter_to(None):
        [result] = predict(case.image, predictions, model=run.root).results
    scan, true, _ = case.read()
    predicted, _ = read_labels(result.mask, scan, result.mask_values)
    picture.write_bytes(
        montage_png(scan, {"Synthetic LGE phantom: predicted": predicted, "True": true})
    )
    scar_dice = evaluate(result.mask, case.mask).mean.get(SCAR_DICE)
    if result.measures.scar_percent is not None and scar_dice is not None:
        share = f"{result.measures.scar_percent:.0f}% of the wall"
        screen.print(f"Its scar is {share}, with a Dice of {scar_dice:.2f} against the true scar.")
    screen.print(f"Look at {picture} and {result.report}")
    screen.print("These scores are for synthetic data, and say nothing about real scans.")
    runs.print_next("train", "YOUR_DATA", "--out", "runs/first")
    return True
