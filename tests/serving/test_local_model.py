import os
import subprocess
import sys

_SEGMENT_ONE_SLICE = """
import lgeseg
from lgeseg.cohorts.phantom import make_phantom
from lgeseg.schemas.sequence import Sequence

phantom = make_phantom(1, Sequence.LGE)
print(lgeseg.Segmenter().segment(phantom.image[5:6], phantom.spacing_mm).labels.shape[0])
"""


def test_a_single_slice_stays_out_of_onednns_reference_kernel():
    done = subprocess.run(
        [sys.executable, "-c", _SEGMENT_ONE_SLICE],
        env=os.environ | {"ONEDNN_VERBOSE": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    lines = done.stdout.splitlines()
    convolutions = [line for line in lines if "exec,cpu,convolution," in line]
    assert "1" in lines and convolutions
    assert not [line for line in convolutions if ",ref:" in line]
