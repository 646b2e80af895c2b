"""Segments the ventricles and myocardium in late-gadolinium cardiac MRI."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lgeseg.serving.segmenter import Segmenter

__all__ = ["Segmenter"]

# TensorFlow reads this as it loads. It leaves oneDNN off on processors without AVX-512, where
# oneDNN still trains these networks about 1.6 times as fast.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def __getattr__(name: str) -> Any:
    if name == "Segmenter":  # imported on demand, so that the command line starts at once
        from lgeseg.serving.segmenter import Segmenter

        return Segmenter
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
