"""A run's report, opened in a real browser."""


def test_a_runs_report(opened, trained, tiny):
    run, outcome = trained
    page = opened(run.report)
    assert page.inner_text(".good") == outcome.evaluation.verdict
    dice = outcome.evaluation.cohort["dice/mean"]
    assert page.inner_text("tr:has-text('Adapted to LGE')").endswith(f"{dice:.3f}")
    assert page.is_visible("text=Source only") and page.locator("h3").count() == 3
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
