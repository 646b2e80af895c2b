"""Starts a run on Kubeflow Pipelines, and follows it to its end."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import kfp
from kfp_server_api import ApiException
from urllib3.exceptions import HTTPError

from lgeseg.schemas.errors import InputError, LgesegError
from lgeseg.schemas.model_card import MODEL_NAME
from lgeseg.schemas.progress import Progress

TOKEN_VARIABLE = "LGESEG_KFP_TOKEN"
_ENDED = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")
_POLL_S = 5.0
_MISSED_POLLS = 12


def submit(
    spec: Path,
    host: str,
    namespace: str | None,
    arguments: Mapping[str, Any],
) -> None:
    if not spec.is_file():
        raise InputError(f"{spec} does not exist. Make it with: lgeseg kubeflow compile")
    try:
        client = kfp.Client(host, existing_token=os.environ.get(TOKEN_VARIABLE))
        run_id = client.create_run_from_pipeline_package(
            str(spec), dict(arguments), experiment_name=MODEL_NAME, namespace=namespace
        ).run_id
        _say(f"Started run {run_id}. It goes on if you stop watching.")
        state = _follow(client, run_id)
    except ApiException as error:
        raise LgesegError(f"Kubeflow at {host} answered {error.status} {error.reason}.") from None
    except (HTTPError, TimeoutError):
        raise LgesegError(f"Kubeflow at {host} cannot be reached.") from None
    if state != "SUCCEEDED":
        raise LgesegError(f"Run {run_id} ended as {state}. Its tasks' logs are in Kubeflow's UI.")
    _say("The run has ended. Its Results task holds the verdict, the scores and the report.")


def _follow(client: kfp.Client, run_id: str) -> str:
    state, missed = "", 0
    while True:
        try:
            now, missed = client.get_run(run_id).state or "PENDING", 0
        except (ApiException, HTTPError):
            now, missed = state, missed + 1
            if missed > _MISSED_POLLS:
                raise
        if now != state:
            _say(f"  {now}")
        if (state := now) in _ENDED:
            return state
        time.sleep(_POLL_S)


def _say(news: str) -> None:
    Progress(note=news).report()
