"""Beam's Dask runner, on worker processes on loopback."""

import gzip
from contextlib import suppress

import apache_beam as beam
import distributed
import pytest
from apache_beam.runners.dask.dask_runner import DaskRunner

from lgeseg.cohorts.plan import make_plan
from lgeseg.pipeline import nodes, records
from lgeseg.pipeline.dag import build_pipeline
from lgeseg.pipeline.run_folder import RunFolder

from support import ADAPT_ON, changed


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        yield cluster
        # Beam's runner never closes its clients.
        with suppress(ValueError):
            while True:
                distributed.default_client().close()


def test_ingest_on_dask_writes_the_records_of_a_local_run(cluster, cohort, tiny, tmp_path):
    def ingest(name, config):
        run = RunFolder(tmp_path / name)
        with run.claimed():
            plan = make_plan([cohort], ADAPT_ON, config)
            pipeline = build_pipeline(plan, config, run, records.sqlite(run))
            nodes.run_node(nodes.compile_run(pipeline, "id"), "NiftiExampleGen")
        files = run.artifacts.glob("NiftiExampleGen/examples/*/*/*")
        return {file.parts[-2:]: gzip.decompress(file.read_bytes()) for file in files}

    before = cluster.scheduler.n_tasks
    on_dask = ingest("dask", changed(tiny, dask_scheduler=cluster.scheduler_address))
    assert len(on_dask) == 11 and on_dask == ingest("local", tiny)
    assert cluster.scheduler.n_tasks > before


def test_the_runner_still_drops_branches_and_merges_tagged_outputs(cluster, tmp_path):
    """Once this fails, the other Beam stages may be able to run on Dask."""

    def tag(number):
        yield beam.pvalue.TaggedOutput("odd" if number % 2 else "even", number)

    def note(number, name):
        (tmp_path / f"{name} {number}").touch()

    argv = [f"--dask_client_address={cluster.scheduler_address}"]
    with beam.Pipeline(DaskRunner(), argv=argv) as pipeline:
        tagged = pipeline | beam.Create([1, 2]) | beam.FlatMap(tag).with_outputs("odd", "even")
        for name in ("odd", "even"):
            _ = tagged[name] | name >> beam.Map(note, name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["even 1", "even 2"]
