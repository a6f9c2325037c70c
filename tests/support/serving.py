"""The server in a thread of the test's own process, around a stand-in model, and a plain client for it."""

import http.client
import json
import socket
import threading
from contextlib import contextmanager

import pytest

from .stand_ins import lines_for, word_by_word

uvicorn = pytest.importorskip("uvicorn")
pytest.importorskip("fastapi")

from gtrans_plugin.server.access import Access  # noqa: E402
from gtrans_plugin.server.app import Limits, make_app  # noqa: E402
from gtrans_plugin.server.languages import Languages  # noqa: E402
from gtrans_plugin.server.receiving import ImpatientProtocol  # noqa: E402

JSON = {"Content-Type": "application/json"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def hesitant(text):
    """It has three words for a dog, and is unsure of each sentence about a woman."""
    best, score = word_by_word(text), -3.0 if "Frau" in text else -0.01
    texts = dict.fromkeys(best.replace("dog", word) for word in ("dog", "hound", "pup"))
    return [(text, score - place / 100) for place, text in enumerate(texts)]


class StandInModels:
    def __init__(self, directions, model):
        self.languages, self.model, self.asked = Languages(directions), model, []

    def approvals(self, direction, messages):
        return {}

    def translate(self, direction, nbest, texts, pause=int):
        self.asked.append(direction)
        return list(lines_for(self.model, count=nbest).translate(texts, 2000, pause))


@contextmanager
def stand_in_server(directions=(("de", "en"),), model=hesitant, key=None, origins=(), max_queue=8):
    """Gives a server that has a `port`, a `url` and its `models`."""
    models = StandInModels(directions, model)
    app = make_app(models, key, Limits(20_000, 50_000, max_queue), Access(origins))
    server = uvicorn.Server(uvicorn.Config(app, http=ImpatientProtocol, log_config=None, timeout_graceful_shutdown=5))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server.models, server.port = models, listener.getsockname()[1]
        server.url = f"http://127.0.0.1:{server.port}/"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield server
        finally:
            server.should_exit = True
            thread.join()


def send(port, body, path="/translate", headers=JSON, method="POST"):
    """Gives the connection, which has the answer."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request(method, path, json.dumps(body).encode() if isinstance(body, dict) else body, headers)
    return connection


def call(port, *request, **options):
    response = send(port, *request, **options).getresponse()
    return response.status, json.load(response)


def upload(port, name, content, **fields):
    parts = [f'name="{field}"\r\n\r\n{value}'.encode() for field, value in fields.items()]
    parts.append(f'name="file"; filename="{name}"\r\n\r\n'.encode() + content)
    body = b"".join(b"--cut\r\nContent-Disposition: form-data; " + part + b"\r\n" for part in parts) + b"--cut--\r\n"
    return call(port, body, "/translate_file", {"Content-Type": "multipart/form-data; boundary=cut"})
