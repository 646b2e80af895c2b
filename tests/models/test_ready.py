"""The model that comes with lgeseg."""

import numpy as np
import pytest

from lgeseg import Segmenter
from lgeseg.analysis.scores import score
from lgeseg.cohorts.cohort import find_cohort
from lgeseg.models.store import READY_FOLDER
from lgeseg.pipeline.planning import plan_run
from lgeseg.schemas.config import Config, load_config
from lgeseg.schemas.labels import FINDINGS, MSCMRSEG, STRUCTURES
from lgeseg.schemas.model_card import ModelCard
from lgeseg.schemas.sequence import Sequence

from support import real_data


def test_its_card_agrees_with_its_configuration():
    card, config = ModelCard.read(READY_FOLDER), load_config(file=READY_FOLDER / "recipe.toml")
    assert card.licence == config.licence and "non-commercial research" in card.licence
    assert (card.mask_values, card.findings, card.phantoms_only) == (MSCMRSEG, FINDINGS, False)
    assert len(card.trained_on) == 66 and not card.scores


def test_it_is_small_and_names_no_path_or_patient():
    content = b"".join(path.read_bytes() for path in READY_FOLDER.rglob("*") if path.is_file())
    assert len(content) < 10e6
    assert not [word for word in (b"/tmp/", b"/home/", b"/root/", b"Case_") if word in content]


def test_lge_scans_alone_adapt_it_and_inherit_its_network(cohort, tmp_path):
    for path in cohort.glob("*/patient[12]_LGE*"):
        (tmp_path / path.name).symlink_to(path)
    plan, config = plan_run([tmp_path], [], Config(recipe={"patch_px": 64}), None)
    assert plan.start.folder == READY_FOLDER.resolve() and config.recipe.patch_px == 128


@pytest.mark.slow
def test_it_outlines_hearts_from_a_hospital_that_it_has_never_seen():
    segmenter, dice = Segmenter(), []
    cases = find_cohort([real_data("mscmrseg")], {}).cases
    for case in [case for case in cases if case.sequence is Sequence.LGE][-5:]:
        scan, true, _ = case.read()
        found = segmenter.segment(scan.voxels, scan.spacing_mm).labels
        dice.append(score(found, true, scan.spacing_mm, STRUCTURES)["dice/mean"])
    assert min(dice) > 0.7 and np.mean(dice) > 0.83
