"""`lgeseg serve`: a small stand-in for TensorFlow Serving, for a laptop and for tests."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from tensorflow_serving.apis import model_service_pb2_grpc, prediction_service_pb2_grpc

from lgeseg.models.store import serving_folder
from lgeseg.schemas.errors import InputError, LgesegError
from lgeseg.schemas.limits import MAX_MESSAGE_BYTES
from lgeseg.serving.services import ModelService, PredictionService
from lgeseg.serving.versions import LOGGER, Versions

_WORKERS = 2
_POLL_S = 1.0
_DRAIN_S = 60.0
# Threads beyond those for admitted predictions, to answer health checks and to refuse the rest.
_SPARE_THREADS = 8


class Server:
    def __init__(
        self, run: Path | None, host: str = "127.0.0.1", port: int = 8500, queue: int = 16
    ) -> None:
        """Starts serving. Port 0 takes any free port; `address` says which."""
        self._versions = Versions(serving_folder(run))
        self._versions.refresh()
        if not self._versions.current:
            raise InputError(f"{self._versions.folder} holds no working version of a model.")
        threads = _WORKERS + queue + _SPARE_THREADS
        self._server = grpc.server(
            ThreadPoolExecutor(threads),
            maximum_concurrent_rpcs=threads,
            # With SO_REUSEPORT, a second server on the port would silently get half the requests.
            options=[
                ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
                ("grpc.so_reuseport", 0),
            ],
        )
        self._health = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        model_service_pb2_grpc.add_ModelServiceServicer_to_server(
            ModelService(self._versions), self._server
        )
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(
            PredictionService(self._versions, _WORKERS, queue), self._server
        )
        host = f"[{host}]" if ":" in host and "[" not in host else host
        try:
            self.address = f"{host}:{self._server.add_insecure_port(f'{host}:{port}')}"
        except RuntimeError:
            raise LgesegError(f"Cannot listen on {host}:{port}. Is the port in use?") from None
        self._server.start()

    def run_until(self, stop: threading.Event) -> None:
        """Picks up new versions until `stop` is set, then finishes the requests in hand."""
        try:
            while not stop.wait(_POLL_S):
                try:
                    self._versions.refresh()
                except OSError as error:  # a folder that changed while it was being listed
                    LOGGER.warning("Could not look for new versions: %s", error)
        finally:
            self._health.enter_graceful_shutdown()
            self._server.stop(_DRAIN_S).wait()
