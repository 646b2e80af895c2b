"""The pushed model as TensorFlow Serving meets it: in a session, with none of our code."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from lgeseg import Segmenter
from lgeseg.cohorts.phantom import make_phantom
from lgeseg.schemas.sequence import Sequence

IN_A_SESSION = """
import json, sys, numpy as np, tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2
folder, out = sys.argv[1:]
[record] = tf.data.TFRecordDataset(folder + "/assets.extra/tf_serving_warmup_requests")
request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
with tf.compat.v1.Session(graph=tf.Graph()) as session:
    graph = tf.compat.v1.saved_model.loader.load(session, ["serve"], folder)
    signature = graph.signature_def[request.model_spec.signature_name]
    feeds = {signature.inputs[n].name: tf.make_ndarray(t) for n, t in request.inputs.items()}
    np.save(out, session.run(signature.outputs["labels"].name, feeds))
ours = [name for name in sys.modules if name.startswith(("lgeseg", "tfx", "tensorflow_transform"))]
ops = [op.name for op in graph.meta_info_def.stripped_op_list.op]
print(json.dumps({"version": tf.__version__, "ours": ours, "ops": ops}))
"""


@pytest.mark.parametrize("version", ["2.21", "2.20"])
def test_the_warm_up_request_runs_in_a_bare_session(version, trained, tmp_path):
    environment = dict(os.environ)
    if version == "2.20":
        if "LGESEG_OLDER_TENSORFLOW" not in environment:
            pytest.skip("`make test` installs TensorFlow 2.20 for this test")
        environment["PYTHONPATH"] = environment["LGESEG_OLDER_TENSORFLOW"]
    pushed = trained[1].pushed
    arguments = [sys.executable, "-c", IN_A_SESSION, pushed, tmp_path / "labels.npy"]
    done = subprocess.run(arguments, env=environment, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["version"].startswith(version) and not seen["ours"]
    assert not [op for op in seen["ops"] if "PyFunc" in op or "Xla" in op]

    phantom = make_phantom(1, Sequence.LGE)
    expected = Segmenter(pushed).segment(phantom.image, phantom.spacing_mm).labels
    differing = np.count_nonzero(np.load(tmp_path / "labels.npy") != expected)
    assert differing < 1e-3 * np.count_nonzero(expected)
