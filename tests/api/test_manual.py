"""The examples of docs/python.md, one after another."""

import re
from pathlib import Path

from lgeseg.api import training
from lgeseg.pipeline.outcome import Outcome
from lgeseg.schemas.evaluation import Evaluation
from lgeseg.schemas.features import Split

from support import REPOSITORY


def test_the_examples_run(model, cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lgeseg-demo/run").mkdir(parents=True)
    Path("lgeseg-demo/phantom").symlink_to(cohort)
    Path("lgeseg-demo/run/serving").symlink_to(model.parent)
    plans = []

    def run_pipeline(plan, *_):
        """The pipeline has an environment of its own, and tests/pipeline runs it there."""
        plans.append(plan)
        scores = {name: {} for name in ("cohort", "unseen", "patients", "baseline")}
        return Outcome(Evaluation(**scores, blessed=False), None)

    monkeypatch.setattr(training, "run_pipeline", run_pipeline)
    names, page = {}, (REPOSITORY / "docs/python.md").read_text()
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert names["scores"].mean["dice/mean"] > 0.8 and Path("validation.html").exists()
    assert names["measures"].lv_mass_g == names["batch"].results[3].measures.lv_mass_g
    assert len(plans[0].patients(Split.ADAPT)) == 4 and names["mask"].exists()
