"""Enough of Kubeflow Pipelines' REST API, on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@contextmanager
def kubeflow_api(tls=None):
    """`replies` holds each call's answers in turn; the last one repeats.

    An answer is a JSON body; or a status, a body and headers; or a function that gives none.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(dict(parse_qsl(urlsplit(self.path).query)))

        def do_POST(self):
            self.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

        def answer(self, asked):
            call = f"{self.command} {urlsplit(self.path).path.removeprefix('/apis/v2beta1/')}"
            server.asked[call], server.authorisation = asked, self.headers["Authorization"]
            queue = server.replies.get(call, [(404, "", {})])
            reply = queue.pop(0) if len(queue) > 1 else queue[0]
            if callable(reply):
                reply()
                return
            status, body, headers = (200, reply, {}) if isinstance(reply, dict) else reply
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.host = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.asked = {}
        server.replies = {
            "GET healthz": [{"multi_user": False}],
            "GET experiments": [{}],
            "POST experiments": [{"experiment_id": "experiment-1"}],
            "POST runs": [{"run_id": "run-1"}],
            "GET runs/run-1": [{"state": "SUCCEEDED"}],
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
