"""Segments and measures the ventricles, the myocardium and its scar in LGE cardiac MRI."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from lgeseg.schemas.errors import InputError, LgesegError, PipelineError
from lgeseg.schemas.progress import Progress
from lgeseg.schemas.version import VERSION as __version__

if TYPE_CHECKING:
    from lgeseg.api.acceptance import accept
    from lgeseg.api.evaluation import evaluate
    from lgeseg.api.measurement import measure
    from lgeseg.api.prediction import predict
    from lgeseg.api.training import train
    from lgeseg.results.result import Batch, Result
    from lgeseg.schemas.measures import Comparison, Measures
    from lgeseg.serving.segmenter import Segmenter

__all__ = [
    "Batch",
    "Comparison",
    "InputError",
    "LgesegError",
    "Measures",
    "PipelineError",
    "Progress",
    "Result",
    "Segmenter",
    "__version__",
    "accept",
    "evaluate",
    "measure",
    "predict",
    "train",
]
# Imported on demand, so that `import lgeseg` and the command line start at once.
_HOMES = {
    "Batch": "results.result",
    "Comparison": "schemas.measures",
    "Measures": "schemas.measures",
    "Result": "results.result",
    "Segmenter": "serving.segmenter",
    "accept": "api.acceptance",
    "evaluate": "api.evaluation",
    "measure": "api.measurement",
    "predict": "api.prediction",
    "train": "api.training",
}

# TensorFlow reads this as it loads. It leaves oneDNN off on processors without AVX-512, where
# oneDNN still trains these networks about 1.6 times as fast.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        module = import_module(f"{__name__}.{_HOMES[name]}")
    except AttributeError as error:  # Python would take it to mean that `name` does not exist
        raise ImportError(f"A library that lgeseg needs failed to load: {error}") from error
    return getattr(module, name)


def __dir__() -> list[str]:
    return __all__
