"""TFX's Pusher, changed so that a version appears whole, and never twice."""

import shutil
from pathlib import Path
from typing import Any

from tfx import components, types
from tfx.components.pusher import executor
from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.proto import pusher_pb2
from tfx.utils import proto_utils

from lgeseg.schemas.errors import InputError
from lgeseg.schemas.model_card import ModelCard, versions

type Artifacts = dict[str, list[types.Artifact]]


class Executor(executor.Executor):
    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> None:
        [pushed] = output_dict["pushed_model"]
        if not self.CheckBlessing(input_dict):
            self._MarkNotPushed(pushed)
            return
        destination = pusher_pb2.PushDestination()
        proto_utils.json_to_proto(exec_properties["push_destination"], destination)
        serving = Path(destination.filesystem.base_directory)
        serving.mkdir(parents=True, exist_ok=True)
        before = versions(serving)
        if before and _same_model(before[-1], Path(self.GetModelPath(input_dict))):
            version = before[-1]
        else:
            # Servers ignore a folder whose name is not a number.
            staging = serving / ".incoming"
            shutil.rmtree(staging, ignore_errors=True)  # what a killed run left
            staging.mkdir()
            try:
                destination.filesystem.base_directory = str(staging)
                staged_at = {"push_destination": proto_utils.proto_to_json(destination)}
                super().Do(input_dict, output_dict, exec_properties | staged_at)
                [staged] = versions(staging)
                # A server takes the highest number, whatever the clock has done meanwhile.
                number = max([int(staged.name), *(int(path.name) + 1 for path in before)])
                version = staged.rename(serving / str(number))
            finally:
                shutil.rmtree(staging)
        self._MarkPushed(pushed, pushed_destination=str(version), pushed_version=version.name)


def _same_model(pushed: Path, new: Path) -> bool:
    try:
        return ModelCard.read(pushed).fingerprint == ModelCard.read(new).fingerprint
    except InputError:
        return False


class Pusher(components.Pusher):
    EXECUTOR_SPEC = ExecutorClassSpec(Executor)
