"""A run's report: the verdict, scores, learning curves, agreement and the worst cases."""

from collections.abc import Callable, Mapping

import numpy as np
from matplotlib.figure import Figure

from lgeseg.analysis.scores import FINDING_HEADINGS, HEADINGS, OVERLAPS, REGIONS
from lgeseg.cohorts.plan import Plan
from lgeseg.imaging.volume import Volume
from lgeseg.reports import pages, pictures
from lgeseg.schemas.config import Config
from lgeseg.schemas.evaluation import MEAN_DICE, Evaluation, Scores
from lgeseg.schemas.features import Split
from lgeseg.schemas.history import History
from lgeseg.schemas.labels import FINDINGS, Label, Labels, region
from lgeseg.schemas.measures import SIZES, TITLES

_WORST = 3
_BLUE, _ORANGE = "#0072b2", "#d55e00"


def run_report(
    result: Evaluation,
    histories: Mapping[str, History],
    plan: Plan,
    config: Config,
    segment: Callable[[Volume, str], Labels],
) -> bytes:
    cases = {case.patient: case for case in plan.cases(plan.scored_split)}
    findings = [finding for finding in FINDINGS if f"dice/{finding.name}" in result.cohort]
    drawn = (Label.RV, Label.Myo, Label.LV, *findings)
    worst = {}
    for patient in sorted(result.patients, key=lambda p: result.patients[p][MEAN_DICE])[:_WORST]:
        scan, true, _ = cases[patient].read()
        predicted = segment(scan, patient)
        framed, shown = (true | predicted) > 0, pictures.spread(len(true))
        worst[patient] = [
            pictures.tiles(
                scan, {label.name: region(labels, label) for label in drawn}, framed, shown
            )
            for labels in (predicted, true)
        ]
    last = {name: history.epochs[-1] for name, history in histories.items() if history.epochs}
    return pages.render(
        "run_report.html",
        result=result,
        start_title="The starting model" if plan.start else "Source only",
        scored="test patients" if plan.scored_split is Split.TEST else "adaptation patients",
        findings=[finding.name for finding in findings],
        finding_headings=FINDING_HEADINGS,
        config=config,
        # Beam's options may hold a credential.
        settings=config.model_dump_json(indent=2, exclude={"beam_args"}),
        splits={split: plan.patients(split) for split in Split},
        headings=HEADINGS,
        overlaps=OVERLAPS,
        regions=REGIONS,
        worst=worst,
        curves=_curves(histories),
        validation={n: e.validation_dice for n, e in last.items() if e.validation_dice is not None},
        agreement=_agreement(list(result.patients.values())),
    )


def _curves(histories: Mapping[str, History]) -> Figure:
    """The LGE Trainers go on from where the source stage, if there is one, ended."""
    figure = Figure((10, 2.8), layout="constrained")
    axes = figure.subplots()
    start = 0
    for name, history in histories.items():
        is_source = name.startswith("Source")
        steps, losses = [start + e.step for e in history.epochs], [e.loss for e in history.epochs]
        axes.plot(
            steps, losses, ".-", markersize=3, color=_BLUE if is_source else _ORANGE, label=name
        )
        start = history.step if is_source else start
    axes.set(xlabel="step", ylabel="training loss")
    axes.legend(frameon=False)
    return figure


def _agreement(patients: list[Scores]) -> Figure:
    figure = Figure((10, 3.3), layout="constrained")
    for axes, size in zip(figure.subplots(1, len(SIZES)), SIZES, strict=True):
        pairs = [
            (p[f"{size}/true"], p[f"{size}/predicted"]) for p in patients if p.get(f"{size}/true")
        ]
        if not pairs:
            axes.set_visible(False)
            continue
        true, predicted = np.transpose(pairs)
        axes.axline((true.mean(), true.mean()), slope=1, color="grey", linewidth=0.8)
        axes.plot(true, predicted, "o", color=_BLUE)
        error = np.mean(np.abs(predicted / true - 1))
        axes.set(xlabel="true", ylabel="predicted", title=f"{TITLES[size]}: {error:.1%} off")
    return figure
