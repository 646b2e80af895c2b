import os
import sys

import pytest

from lgeseg import cli
from lgeseg.imaging.phantom import make_phantom, write_cohort
from lgeseg.schemas.anatomy import MSCMRSEG, Sequence
from lgeseg.schemas.config import parse_config
from lgeseg.schemas.model_card import ModelCard

from support import ADAPT_ON, TINY

# Test modules import TFX directly, before lgeseg.pipeline has turned this probe off.
os.environ["NO_GCE_CHECK"] = "true"


@pytest.fixture
def command(monkeypatch, capfd):
    """Runs the command line in this process, and returns its exit status, output and errors."""

    def run(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["lgeseg", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, *capfd.readouterr()

    return run


@pytest.fixture(scope="session")
def tiny():
    return parse_config("demo", TINY, "TINY")


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """Patients 1 to 3 have all three sequences. Patients 4 and 5 have only LGE."""
    folder = tmp_path_factory.mktemp("data") / "phantom"
    write_cohort(folder, source_patients=3, lge_patients=5)
    return folder


@pytest.fixture(scope="session")
def volumes(tiny):
    """A dataset of prepared LGE phantoms."""
    import tensorflow as tf

    from lgeseg.models.patches import Prepared
    from lgeseg.models.preprocessing import prepare_image, prepare_labels

    def prepared(patient):
        phantom, settings = make_phantom(patient, Sequence.LGE), tiny.recipe.preprocessing
        spacing = tf.constant(phantom.spacing_mm)
        image = prepare_image(tf.constant(phantom.image), spacing, settings)
        shares = prepare_labels(tf.constant(phantom.labels), spacing, settings)
        return Prepared(image, shares, tf.ones(3, tf.bool), spacing[0])

    stacked = tf.nest.map_structure(lambda *parts: tf.stack(parts), *map(prepared, range(11, 19)))
    return tf.data.Dataset.from_tensor_slices(stacked)


@pytest.fixture(scope="session")
def model(tiny, volumes, tmp_path_factory):
    """A SavedModel that has learnt the phantom. It is made without TFX, so it exists on Arm too."""
    from lgeseg.models.export import export
    from lgeseg.models.preprocessing import prepare_image
    from lgeseg.models.training import Job, train

    folder, recipe = tmp_path_factory.mktemp("model"), tiny.recipe
    stage = recipe.source.model_copy(update={"steps": 700, "epoch_steps": 100})
    weights = train(Job(recipe, stage, 0, [(volumes, 1.0)], None, None, folder / "saved", folder))

    def prepare(image, spacing):
        return prepare_image(image, spacing, recipe.preprocessing)

    export(folder / "1", [weights], prepare, None, recipe, MSCMRSEG)
    ModelCard(fingerprint="test", recipe={}, mask_values=MSCMRSEG).write(folder / "1")
    return folder / "1"


@pytest.fixture(scope="session")
def segmenter(model):
    from lgeseg import Segmenter

    return Segmenter(model)


@pytest.fixture(scope="session")
def trained(cohort, tiny, tmp_path_factory):
    """The whole pipeline's run folder and outcome. Tests that change the folder copy it first."""
    from lgeseg.imaging.plan import make_plan
    from lgeseg.pipeline.local import run_locally
    from lgeseg.pipeline.run_folder import RunFolder

    run = RunFolder(tmp_path_factory.mktemp("runs") / "first run é")
    with run.claimed():
        return run, run_locally(make_plan([cohort], ADAPT_ON, tiny), tiny, run)
