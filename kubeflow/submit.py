"""Starts a run through Kubeflow Pipelines' REST API, and follows it to its end.

The SDK's client sets no timeout, hides a 401 behind its health check, and takes a login page for
an answer. Without it, this also needs no pipeline environment.
"""

import json
import os
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from time import sleep
from typing import Any
from urllib.parse import urlsplit

import requests
import yaml

from lgeseg.schemas.errors import InputError, LgesegError
from lgeseg.schemas.model_card import MODEL_NAME

TOKEN_VARIABLE = "LGESEG_KFP_TOKEN"
_ENDED = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")
_EQUALS = 1
_TIMEOUT_S = 60.0
_POLL_S = 5.0
_MISSED_POLLS = 12


class _Outage(LgesegError):
    """A failure that may pass."""


def submit(
    spec: Path,
    host: str,
    namespace: str | None,
    arguments: Mapping[str, Any],
    say: Callable[[str], None],
) -> None:
    pipeline, api = _read_spec(spec), _Api(host)
    run = {
        "experiment_id": _experiment(api, namespace),
        "display_name": f"{spec.name} {datetime.now():%Y-%m-%d %H-%M-%S}",
        "pipeline_spec": pipeline,
        "runtime_config": {"parameters": arguments},
    }
    try:
        run_id = api.call("runs", json=run)["run_id"]
    except _Outage as error:
        raise LgesegError(f"{error}\nThe run may have started: look in Kubeflow's UI.") from None
    say(f"Started run {run_id}. It goes on if you stop watching.")
    try:
        ended = _follow(api, run_id, say)
    except LgesegError as error:
        raise LgesegError(f"{error}\nRun {run_id} goes on: watch it in Kubeflow's UI.") from None
    if ended["state"] != "SUCCEEDED":
        cause = ended.get("error", {}).get("message") or "Its tasks' logs are in Kubeflow's UI."
        raise LgesegError(f"Run {run_id} ended as {ended['state']}. {cause}")
    say("The run has ended. Its Results task holds the verdict, the scores and the report.")


def _read_spec(spec: Path) -> dict[str, Any]:
    advice = "Make it with: lgeseg kubeflow compile"
    if not spec.is_file():
        raise InputError(f"{spec} does not exist. {advice}")
    try:
        documents = list(yaml.safe_load_all(spec.read_bytes()))
    except yaml.YAMLError as error:
        raise InputError(f"{spec} is not valid YAML: {error}") from None
    match documents:
        case [{"root": _} as pipeline, {"platforms": _} as platform]:
            return {"pipeline_spec": pipeline, "platform_spec": platform}
    raise InputError(f"{spec} is not a compiled pipeline. {advice}")


class _Api:
    def __init__(self, host: str) -> None:
        self._host = (host if "://" in host else f"https://{host}").rstrip("/")
        self._token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise InputError(f"{TOKEN_VARIABLE} must be one line of ASCII text.")

    def call(self, path: str, **request: Any) -> dict[str, Any]:
        """A POST if there is a `json` body, and otherwise a GET."""
        where = f"Kubeflow at {self._host}"
        try:
            reply = requests.request(
                "POST" if "json" in request else "GET",
                f"{self._host}/apis/v2beta1/{path}",
                auth=self._sign,
                timeout=_TIMEOUT_S,
                allow_redirects=False,
                **request,
            )
        except requests.exceptions.SSLError as error:
            raise LgesegError(
                f"TLS to {where} failed: {_root_cause(error)}\n"
                "To trust your own authority, name its PEM file in REQUESTS_CA_BUNDLE."
            ) from None
        except requests.Timeout:
            raise _Outage(f"{where} did not answer in {_TIMEOUT_S:g} s.") from None
        except ValueError:
            raise InputError(f"--host must be an http or https URL, not {self._host}.") from None
        except requests.RequestException as error:
            raise _Outage(f"{where} cannot be reached: {_root_cause(error)}") from None
        try:
            body = reply.json()
        except ValueError:
            body = None
        if reply.status_code == 200 and isinstance(body, dict):
            return body
        passing = reply.status_code >= 500 or reply.status_code in (408, 429)
        raise (_Outage if passing else LgesegError)(f"{where} {self._refusal(reply, body)}")

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _refusal(self, reply: requests.Response, body: object) -> str:
        token = (
            f"The token in {TOKEN_VARIABLE} may be wrong or expired."
            if self._token
            else f"Put a bearer token in {TOKEN_VARIABLE}."
        )
        address = "--host is the API's URL, which on a full Kubeflow ends in /pipeline."
        if reply.is_redirect:
            target = urlsplit(reply.headers["Location"])._replace(query="").geturl()
            return f"redirects to {target}. If that is a login page: {token} If not: {address}"
        if reply.ok:
            return f"answered with a page, not as an API. {address}"
        advice = {
            400: "A multi-user Kubeflow needs --namespace. One older than 2.18 needs a spec "
            "compiled with its --kfp-version.",
            401: token,
            403: f"Check --namespace. {token}",
            404: address,
        }
        reason = body.get("message") if isinstance(body, dict) else None
        lines = [
            f"answered {reply.status_code} {reply.reason}" + (f": {reason}" if reason else "."),
            advice.get(reply.status_code),
        ]
        return "\n".join(filter(None, lines))


def _root_cause(error: BaseException) -> BaseException:
    cause = error.__cause__ or error.__context__
    return _root_cause(cause) if cause else error


def _experiment(api: _Api, namespace: str | None) -> str:
    scope = {"namespace": namespace} if namespace else {}
    named = {"operation": _EQUALS, "key": "display_name", "stringValue": MODEL_NAME}
    found = api.call("experiments", params=scope | {"filter": json.dumps({"predicates": [named]})})
    [experiment, *_] = found.get("experiments") or [
        api.call("experiments", json=scope | {"display_name": MODEL_NAME})
    ]
    return str(experiment["experiment_id"])


def _follow(api: _Api, run_id: str, say: Callable[[str], None]) -> dict[str, Any]:
    shown, missed = "", 0
    while True:
        try:
            run, missed = api.call(f"runs/{run_id}"), 0
        except _Outage:
            if (missed := missed + 1) > _MISSED_POLLS:
                raise
        else:
            if (state := run.get("state") or "PENDING") != shown:
                say(f"  {state}")
            if (shown := state) in _ENDED:
                return run
        sleep(_POLL_S)
