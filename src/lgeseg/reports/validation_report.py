"""What a validation paper needs: scores, Bland-Altman plots, limits of agreement and ICCs."""

import numpy as np
from matplotlib.figure import Figure

from lgeseg.analysis.scores import FINDING_HEADINGS, HEADINGS, OVERLAPS, REGIONS
from lgeseg.reports import pages
from lgeseg.schemas.labels import FINDINGS, Label
from lgeseg.schemas.measures import TITLES, Comparison


def validation_report(comparison: Comparison) -> bytes:
    scans = comparison.scans.values()
    spread = {
        name: float(np.std(own, ddof=1))
        for name in comparison.mean
        if len(own := [scores[name] for scores in scans if name in scores]) > 1
    }
    scored = {name.partition("/")[2] for name in comparison.mean}
    page = pages.render(
        "validation_report.html",
        comparison=comparison,
        spread=spread,
        tables=[
            (HEADINGS, [name for name in (*REGIONS, "mean") if name in scored]),
            (FINDING_HEADINGS, [finding.name for finding in FINDINGS if finding.name in scored]),
        ],
        overlaps=OVERLAPS,
        scored=[name for name in (*Label.__members__, "mean") if name in scored],
        titles=TITLES,
        plots={key: _bland_altman(comparison, key) for key in comparison.agreement},
    )
    return pages.sealed(page)


def _bland_altman(comparison: Comparison, key: str) -> Figure:
    predicted, true = np.array(comparison.measurements(key))
    found = comparison.agreement[key]
    figure = Figure((4, 3), layout="constrained")
    axes = figure.subplots()
    axes.axhline(0, color="grey", linewidth=0.6)
    axes.axhline(found.bias, color="#d55e00")
    for limit in found.limits:
        axes.axhline(limit, color="#d55e00", linestyle="--", linewidth=1)
    axes.plot((predicted + true) / 2, predicted - true, "o", color="#0072b2", markersize=4)
    axes.set(xlabel="mean of the two", ylabel="predicted minus true", title=TITLES[key])
    return figure
