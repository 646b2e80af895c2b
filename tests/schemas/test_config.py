import re
from types import SimpleNamespace

import pytest
import yaml

from lgeseg.schemas.ablation import ablations
from lgeseg.schemas.config import Config, load_config, parse_config
from lgeseg.schemas.errors import InputError
from lgeseg.schemas.recipe import PAPER

from support import REPOSITORY


def test_a_file_changes_only_what_it_names_and_options_win(tmp_path):
    file = tmp_path / "run.toml"
    file.write_bytes("\ufeffseed = 3\r\nfolds = 2\r\n[recipe.adapt]\r\nsteps = 7\r\n".encode())
    config = load_config("paper", file, seed=4, folds=None)
    assert (config.seed, config.folds, config.recipe.adapt.steps) == (4, 2, 7)
    assert (config.recipe.adapt.batch_size, config.recipe.source) == (4, PAPER.source)


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("dice_flor = 0.5", "Did you mean dice_floor?"),
        ("[recipe.adapt]\nstesp = 5", "Did you mean recipe.adapt.steps?"),
        ("pixel_mm = 1", "Did you mean recipe.preprocessing.pixel_mm?"),
        ("[data.lab]\nmask_value = 1", "Did you mean data.NAME.mask_values?"),
        ("dice_floor = 75", "dice_floor: Input should be less than or equal to 1"),
        ("dice_floor = 0,75", "not valid TOML"),
        ("[recipe]\npatch_px = 100", "multiple of 16"),
    ],
)
def test_mistakes_are_named(toml, message):
    with pytest.raises(InputError) as refusal:
        parse_config("default", toml, "run.toml")
    assert message in str(refusal.value)


def test_the_ablation_has_the_papers_four_rows():
    scratch, source, adapted, full = (row.recipe for row in ablations(Config()).values())
    assert (scratch.source.steps, scratch.rehearsal, source.adapt.steps) == (0, 0, 0)
    assert (adapted.source, adapted.adapt) == (full.source, full.adapt)
    assert adapted.augmentation.rotation_deg == 0 < full.augmentation.rotation_deg


def test_ablate_shares_checkpoints_and_tabulates_each_row(cohort, tmp_path, command, monkeypatch):
    runs = []

    def run_pipeline(plan, config, run):
        runs.append(run)
        return SimpleNamespace(evaluation=SimpleNamespace(cohort={"dice/mean": len(runs) / 8}))

    monkeypatch.setattr("lgeseg.cli.runs.run_with_progress", run_pipeline)
    status, output, _ = command("ablate", cohort, "--out", tmp_path)
    assert status == 0 and {run.checkpoints for run in runs} == {tmp_path / "checkpoints"}
    assert [run.root.name for run in runs] == list(ablations(Config()))
    assert re.search(r"from-scratch +0.125.*source-only +0.250.*0.375.*0.500", output, re.DOTALL)


def test_the_manual_gives_every_recipe_setting_with_its_value():
    def flat(settings, prefix=""):
        for key, value in settings.items():
            if isinstance(value, dict):
                yield from flat(value, f"{key}.")
            else:
                yield prefix + key, "none" if value is None else value

    manual = (REPOSITORY / "docs/configuration.md").read_text().partition("## The recipe")[2]
    rows = re.findall(r"^\| `([\w.]+)` \| (.*?) \| (.*?) \|", manual, re.MULTILINE)
    for column, recipe in enumerate(("default", "paper"), 1):
        stated = {row[0]: yaml.safe_load(row[column]) for row in rows}
        assert stated == dict(flat(load_config(recipe).recipe.model_dump(mode="json")))
