"""A local HTTP server that plays the far end of a webhook."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer


@dataclass
class Receiver:
    url: str = ""
    bodies: list = field(default_factory=list)


@contextmanager
def receiving(*statuses):
    """Answers with each of `statuses` in turn, and then with 200."""
    receiver, replies = Receiver(), iter(statuses)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            receiver.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(next(replies, 200))
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        receiver.url = f"http://127.0.0.1:{server.server_port}/hooks/secret-path"
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield receiver
        finally:
            server.shutdown()
            thread.join()
