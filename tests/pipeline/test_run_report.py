"""A run's report, opened in a real browser."""


def test_a_runs_report(opened, trained, tiny):
    run, outcome = trained
    page = opened(run.report)
    assert page.inner_text(".good") == outcome.evaluation.verdict
    dice = [outcome.evaluation.cohort[f"dice/{of}"] for of in ("Myo", "LV", "RV", "mean", "Scar")]
    cells = page.inner_text("tr:has-text('Adapted to LGE')").split("\t")[1:]
    assert cells == [f"{one:.3f}" for one in dice]
    assert page.is_visible("text=Source only") and page.locator("h3").count() == 3
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
