"""StartingModel: brings a pushed model into the pipeline, for the LGE Trainer's `base_model`."""

import shutil
from pathlib import Path

from tfx.dsl.component.experimental.annotations import OutputArtifact, Parameter
from tfx.dsl.component.experimental.decorators import component
from tfx.types.standard_artifacts import Model
from tfx.utils import path_utils


@component
def StartingModel(
    folder: Parameter[str], fingerprint: Parameter[str], model: OutputArtifact[Model]
) -> None:
    """A copy, so that the run folder stays whole if the original goes. The cache sees the
    `fingerprint` change where the folder's name does not.
    """
    target = Path(path_utils.serving_model_dir(model.uri))
    shutil.copytree(folder, target, copy_function=shutil.copyfile, dirs_exist_ok=True)
