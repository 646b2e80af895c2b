"""The whole DAG, on a tiny phantom cohort, under the local Beam runner."""

import gzip
import json
import os
import shutil
import traceback
from pathlib import Path
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest

from lgeseg import Segmenter
from lgeseg.cohorts.phantom import make_phantom
from lgeseg.cohorts.plan import make_plan
from lgeseg.pipeline.run_folder import RunFolder
from lgeseg.schemas import limits
from lgeseg.schemas.errors import InputError, LgesegError, PipelineError
from lgeseg.schemas.labels import FINDINGS, MYOPS
from lgeseg.schemas.model_card import ModelCard, versions
from lgeseg.schemas.sequence import Sequence

from support import ADAPT_ON, changed, run_again


def checkpoints(run):
    return {path.name: path.read_bytes() for path in run.checkpoints.iterdir()}


def weights(run, node, config):
    from lgeseg.models.networks import build_network
    from lgeseg.models.weights import read_weights

    newest = max((run.artifacts / node / "model").iterdir(), key=lambda path: int(path.name))
    like = build_network(config.recipe.network).get_weights()
    return read_weights(newest / "Format-Serving", like)


def cache_keys(plan, config, folder):
    from lgeseg.pipeline import nodes, records
    from lgeseg.pipeline.dag import build_pipeline

    run = RunFolder(folder)
    pipeline = build_pipeline(plan, config, run, records.sqlite(run))
    compiled = [node.pipeline_node for node in nodes.compile_run(pipeline, "id").nodes]
    return {node.node_info.id: node.parameters for node in compiled}


@pytest.fixture
def copy(trained, tmp_path):
    """The trained run's folder, which is put back as it was after the test."""
    run = trained[0]
    kept = shutil.copytree(run.root, tmp_path / "kept")
    yield run
    shutil.rmtree(run.root, ignore_errors=True)
    shutil.move(kept, run.root)


def test_a_good_model_is_blessed_and_pushed(trained):
    run, outcome = trained
    result = outcome.evaluation
    assert result.blessed and result.cohort["dice/mean"] > 0.8
    assert versions(run.serving) == [outcome.pushed]
    assert list(result.patients) == ["patient3", "patient4", "patient5"]
    unseen = [result.patients[name]["hd95/RV"] for name in ("patient4", "patient5")]
    assert result.unseen["hd95/RV"] == pytest.approx(np.mean(unseen))
    assert json.loads(run.scores.read_text())["cohort"] == result.cohort
    card = ModelCard.read(outcome.pushed)
    assert (card.format_version, card.mask_values, card.scores) == (2, MYOPS, result.cohort)
    assert card.phantoms_only and card.findings == FINDINGS and len(card.trained_on) == 2
    assert result.cohort["dice_affected/Scar"] > 0.2
    assert card.recipe["patch_px"] == 64


def test_predict_and_evaluate_give_the_evaluators_numbers(trained, cohort, tmp_path, command):
    run, outcome = trained
    scans = [cohort / f"c0t2lge/{name}_LGE.nii.gz" for name in outcome.evaluation.patients]
    assert command("predict", *scans, "--model", run.root, "--out", tmp_path)[0] == 0
    _, output, errors = command("evaluate", tmp_path, cohort / "lgegt", "--json")
    assert json.loads(output)["mean"] == pytest.approx(outcome.evaluation.cohort, rel=1e-6)
    assert "patient1_LGE_manual" in errors


def test_test_patients_never_reach_the_trainers(trained):
    from lgeseg.components.transform import PreparedSplit

    [prepared] = (trained[0].artifacts / "Transform/transformed_examples").iterdir()
    splits = {path.name: PreparedSplit(f"{path}/*").patients for path in prepared.iterdir()}
    assert splits == {"Split-adapt": ADAPT_ON, "Split-source": [*ADAPT_ON, "patient3"]}


def test_no_voxel_reaches_the_statistics_and_no_name_the_model(trained):
    run, outcome = trained
    statistics = list(run.artifacts.glob("StatisticsGen/statistics/*/*/*"))
    assert len(statistics) == 3 and max(path.stat().st_size for path in statistics) < 20_000
    pushed = b"".join(path.read_bytes() for path in outcome.pushed.rglob("*") if path.is_file())
    assert not [n for n in range(1, 6) if f"patient{n}".encode() in pushed]
    assert str(run.root.parent).encode() not in pushed


def test_an_unchanged_run_trains_and_pushes_nothing(copy, cohort, tiny):
    before, pushed = checkpoints(copy), versions(copy.serving)
    outcome, made = run_again(copy, cohort, tiny)
    # There is a baseline now, so the model is evaluated against itself.
    assert made <= {"Evaluator", "BlessingGate", "Packager", "Pusher", "RunReport"}
    assert outcome.evaluation.baseline == outcome.evaluation.cohort
    assert [outcome.pushed] == versions(copy.serving) == pushed and checkpoints(copy) == before


def test_a_worse_model_is_not_pushed_and_starts_from_the_source(copy, cohort, tiny):
    before, pushed = checkpoints(copy), versions(copy.serving)
    config = changed(tiny, dice_floor=0, scar_floor=0, recipe={"adapt": {"steps": 0}})
    outcome, made = run_again(copy, cohort, config)
    assert not made & {"NiftiExampleGen", "Transform"} and checkpoints(copy) == before
    np.testing.assert_equal(weights(copy, "LgeTrainer", tiny), weights(copy, "SourceTrainer", tiny))
    assert outcome.pushed is None and versions(copy.serving) == pushed
    assert "under the latest blessed model's" in outcome.evaluation.verdict


def test_a_moved_folder_predicts_and_retrains_only_a_relabelled_stage(copy, cohort, tiny, tmp_path):
    moved = RunFolder(shutil.move(copy.root, tmp_path / "moved"))
    phantom = make_phantom(4, Sequence.LGE)
    assert Segmenter(moved.root).segment(phantom.image, phantom.spacing_mm).labels.any()

    data = shutil.copytree(cohort, tmp_path / "phantom")
    mask = nib.load(data / "lgegt/patient1_LGE_manual.nii.gz")
    voxels = np.array(mask.dataobj)
    voxels[..., 0] = 0
    nib.Nifti1Image(voxels, None, mask.header).to_filename(mask.get_filename())
    (data / "c0t2lge/patient5_LGE.nii.gz").rename(data / "c0t2lge/patient9_LGE.nii.gz")
    (data / "lgegt/patient5_LGE_manual.nii.gz").rename(data / "lgegt/patient9_LGE_manual.nii.gz")
    before = checkpoints(moved)
    outcome, _ = run_again(moved, data, tiny)
    assert len(checkpoints(moved).keys() - before.keys()) == 1 and outcome.evaluation.baseline
    assert list(outcome.evaluation.patients) == ["patient3", "patient4", "patient9"]


def test_other_voxels_under_the_same_size_and_time_are_read_again(cohort, tiny, tmp_path):
    data = shutil.copytree(cohort, tmp_path / "phantom")
    packed, scan = data / "c0t2lge/patient1_LGE.nii.gz", data / "c0t2lge/patient1_LGE.nii"
    scan.write_bytes(gzip.decompress(packed.read_bytes()))
    packed.unlink()
    before, status = cache_keys(make_plan([data], ADAPT_ON, tiny), tiny, tmp_path), scan.stat()
    content = bytearray(scan.read_bytes())
    content[-2] ^= 1
    scan.write_bytes(content)
    os.utime(scan, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = cache_keys(make_plan([data], ADAPT_ON, tiny), tiny, tmp_path)
    assert after["NiftiExampleGen"] != before["NiftiExampleGen"]


def test_changed_code_reruns_what_depends_on_it(cohort, tiny, tmp_path, monkeypatch):
    plan, read = make_plan([cohort], ADAPT_ON, tiny), Path.read_bytes
    before = cache_keys(plan, tiny, tmp_path)
    for file, expected in {
        "nifti.py": {"NiftiExampleGen"},
        "clahe.py": {"Transform", "SourceTrainer", "LgeTrainer"},
        "losses.py": {"SourceTrainer", "LgeTrainer"},
        "scores.py": {"Evaluator", "StartEvaluator", "RunReport"},
        "packager.py": {"Packager"},
        "server.py": set(),
    }.items():
        monkeypatch.setattr(Path, "read_bytes", lambda p, f=file: read(p) + b"#" * (p.name == f))
        after = cache_keys(plan, tiny, tmp_path)
        assert {node for node in after if after[node] != before[node]} == expected


def test_folds_share_a_source_and_push_their_ensemble(copy, cohort, tiny):
    before = checkpoints(copy)
    config = changed(tiny, folds=2, recipe={"adapt": {"steps": 25}})
    outcome, made = run_again(copy, cohort, config)
    assert {"LgeTrainer1", "LgeTrainer2", "Ensemble"} <= made
    assert len(checkpoints(copy).keys() - before.keys()) == 2
    [ensemble] = copy.artifacts.glob("Ensemble/model/*/Format-Serving/variables/*.data-*")
    [single] = copy.artifacts.glob("LgeTrainer1/model/*/Format-Serving/variables/*.data-*")
    assert ensemble.stat().st_size == pytest.approx(2 * single.stat().st_size, rel=0.05)
    assert outcome.evaluation.cohort["dice/mean"] > 0.5
    assert "Last Dice on held-out patients" in copy.report.read_text()


def test_beams_worker_processes_give_the_same_records_and_scores(trained, cohort, tiny, tmp_path):
    def records(run):
        files = sorted(run.artifacts.glob("NiftiExampleGen/examples/*/*/*"))
        return [gzip.decompress(path.read_bytes()) for path in files]

    run = RunFolder(tmp_path, shared_checkpoints=trained[0].checkpoints)
    workers = ["--direct_running_mode=multi_processing", "--direct_num_workers=2"]
    outcome, _ = run_again(run, cohort, changed(tiny, beam_args=workers))
    assert records(run) == records(trained[0])
    assert outcome.evaluation.cohort == pytest.approx(trained[1].evaluation.cohort, rel=1e-6)


def test_a_failing_evaluator_quotes_no_voxels(copy, cohort, tiny, monkeypatch, caplog):
    config = changed(tiny, recipe={"inference": {"slice_smoothing_mm": 1}})
    monkeypatch.setattr(
        "lgeseg.models.export.limits", SimpleNamespace(**vars(limits) | {"MAX_SLICES": 2})
    )
    with pytest.raises(PipelineError, match="Fail to call signature") as failed:
        run_again(copy, cohort, config)
    shown = caplog.text + "".join(traceback.format_exception(failed.value))
    assert "<data>" in shown and "image has the wrong size" in shown and "\\x00" not in shown


def test_ctrl_c_inside_beam_is_no_failure(cohort, tiny, tmp_path, monkeypatch):
    from lgeseg.cohorts.case import Case
    from lgeseg.pipeline.local import run_locally

    def interrupt(_):
        raise KeyboardInterrupt

    plan, run = make_plan([cohort], ADAPT_ON, tiny), RunFolder(tmp_path / "run")
    monkeypatch.setattr(Case, "read", interrupt)
    with run.claimed(), pytest.raises(KeyboardInterrupt):
        run_locally(plan, tiny, run)


def test_an_anomaly_stops_the_run(cohort, tiny, tmp_path, monkeypatch):
    from lgeseg.pipeline import dag

    schema = dag.schema_text().replace('"T2"', '"T1"')
    monkeypatch.setattr(dag, "schema_text", lambda: schema)
    with pytest.raises(InputError, match=r"source, sequence: .*T2"):
        run_again(RunFolder(tmp_path), cohort, tiny)
    assert not (tmp_path / "artifacts/Transform").exists()


def test_a_model_that_fails_in_a_session_is_not_packaged(trained, tmp_path):
    from lgeseg.components.packager import _phantom_request, try_in_session

    broken = shutil.copytree(trained[1].pushed, tmp_path / "1")
    (broken / "variables/variables.index").write_bytes(b"")
    with pytest.raises(LgesegError, match="not pushed"):
        try_in_session(broken, _phantom_request())


def test_a_run_folder_takes_one_run_at_a_time(cohort, tmp_path, command):
    with RunFolder(tmp_path).claimed():
        status, _, errors = command("train", cohort, "--out", tmp_path)
    assert status == 2 and "Another run is using" in errors


def test_train_needs_a_test_patient_before_it_starts(cohort, tmp_path, command):
    everyone = ",".join(f"patient{n}" for n in range(1, 6))
    status, _, errors = command("train", cohort, "--out", tmp_path / "a", "--adapt-on", everyone)
    assert status == 2 and "no labelled LGE patient is left" in errors
    assert not (tmp_path / "a").exists()
