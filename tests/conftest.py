import inspect
import os
import shutil
import sys

import pytest
from filelock import FileLock

from lgeseg import cli
from lgeseg.cohorts.phantom import make_phantom, write_cohort
from lgeseg.components.fingerprint import code_digest, digest
from lgeseg.schemas.config import parse_config
from lgeseg.schemas.labels import FINDINGS, MSCMRSEG, Label
from lgeseg.schemas.model_card import ModelCard
from lgeseg.schemas.sequence import Sequence

from support import ADAPT_ON, TINY

# Test modules import TFX directly, before lgeseg.pipeline has turned this probe off.
os.environ["NO_GCE_CHECK"] = "true"


@pytest.fixture(scope="session", autouse=True)
def _no_arguments():
    """TFX would read pytest's options as its own."""
    del sys.argv[1:]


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

    from lgeseg.models.preprocessing import prepare_image, prepare_labels
    from lgeseg.models.training.patches import Prepared

    def prepared(patient):
        phantom, settings = make_phantom(patient, Sequence.LGE), tiny.recipe.preprocessing
        spacing = tf.constant(phantom.spacing_mm)
        image = prepare_image(tf.constant(phantom.image), spacing, settings)
        shares = prepare_labels(tf.constant(phantom.nested), spacing, settings)
        return Prepared(image, shares, tf.ones(len(Label), tf.bool), spacing[0])

    stacked = tf.nest.map_structure(lambda *parts: tf.stack(parts), *map(prepared, range(11, 19)))
    return tf.data.Dataset.from_tensor_slices(stacked)


@pytest.fixture(scope="session")
def model(tiny, request, tmp_path_factory):
    """A SavedModel that has learnt the phantom, made without TFX. It is kept in pytest's cache."""
    code = code_digest("models/", "schemas/model_card", "cohorts/phantom")
    key = digest(code, tiny.model_dump_json(), inspect.getsource(train_model))
    kept = request.config.cache.mkdir(f"model-{key}") / "1"
    with FileLock(kept.with_name("lock")):
        if not kept.exists():
            train_model(tiny.recipe, request.getfixturevalue("volumes"), kept.parent).rename(kept)
    return shutil.copytree(kept, tmp_path_factory.mktemp("model") / "1")


def train_model(recipe, volumes, folder):
    from lgeseg.models.export import export
    from lgeseg.models.preprocessing import prepare_image
    from lgeseg.models.training.loop import Job, train

    stage = recipe.source.model_copy(update={"steps": 700, "epoch_steps": 100})
    weights = train(Job(recipe, stage, 0, [(volumes, 1.0)], None, None, folder / "saved", folder))

    def prepare(image, spacing):
        return prepare_image(image, spacing, recipe.preprocessing)

    card = ModelCard(
        fingerprint="test",
        recipe=recipe.model_dump(mode="json"),
        mask_values=MSCMRSEG,
        findings=FINDINGS,
    )
    export(folder / "new", [weights], prepare, None, recipe, card)
    return folder / "new"


@pytest.fixture(scope="session")
def segmenter(model):
    from lgeseg import Segmenter

    return Segmenter(model)


@pytest.fixture(scope="session")
def trained(cohort, tiny, tmp_path_factory):
    """The whole pipeline's run folder and outcome. Tests that change the folder copy it first."""
    from lgeseg.cohorts.plan import make_plan
    from lgeseg.pipeline.local import run_locally
    from lgeseg.pipeline.run_folder import RunFolder

    run = RunFolder(tmp_path_factory.mktemp("runs") / "first run é")
    with run.claimed():
        return run, run_locally(make_plan([cohort], ADAPT_ON, tiny), tiny, run)


@pytest.fixture
def opened():
    """Opens a page. It must fit its width, log nothing, and ask only for files beside it."""
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    complaints = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))

        def open_(path, width=1366):
            beside = path.parent.as_uri()
            page.on("request", lambda r: r.url.startswith(beside) or complaints.append(r.url))
            page.set_viewport_size({"width": width, "height": 768})
            page.goto(path.as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            return page

        yield open_
        browser.close()
    assert not complaints


def pytest_collection_modifyitems(items):
    for item in items:
        if {"model", "trained"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
