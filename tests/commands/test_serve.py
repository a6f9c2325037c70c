"""`gtrans serve`, over a loopback socket."""

import asyncio
import http.client
import json
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.error import HTTPError

import pytest
from support.commands import refused

from gtrans_plugin import InputError, Translator
from gtrans_plugin.server.batching import Batcher
from gtrans_plugin.server.models import Route
from gtrans_plugin.text.lines import read_lines

pytestmark = pytest.mark.slow

pytest.importorskip("fastapi")
LibreTranslateAPI = pytest.importorskip("libretranslatepy").LibreTranslateAPI

DOG, KEY = "Der Hund schläft.", "sécret"
ASKED = {"q": DOG, "source": "de", "target": "en", "api_key": KEY}
JSON = {"Content-Type": "application/json"}


@contextmanager
def serving(*arguments):
    command = ["gtrans", "serve", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = server.stdout.readline()
            assert line.startswith("listening on http://127.0.0.1:"), server.stderr.read()
            server.port = int(line.rpartition(":")[2])
            yield server
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def port(onnx_folder):
    with serving(onnx_folder, "--api-key", KEY, "--max-bytes", 5000) as server:
        yield server.port


def call(port, body, path="/translate", headers=JSON, method="POST"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request(method, path, json.dumps(body).encode() if isinstance(body, dict) else body, headers)
    response = connection.getresponse()
    return response.status, json.load(response)


def test_the_libretranslate_client_works_unchanged(port, onnx_folder):
    client = LibreTranslateAPI(f"http://127.0.0.1:{port}/", KEY)
    expected = Translator(onnx_folder).translate(f"{DOG}\n\n{DOG}")
    assert (
        client.translate(f"{DOG}\n\n{DOG}", "de", "en")
        == client.translate(f"{DOG}\n\n{DOG}", "auto", "en-US")
        == expected
    )
    assert client.languages() == [
        {"code": "de", "name": "German", "targets": ["en"]},
        {"code": "en", "name": "English", "targets": []},
    ]
    with pytest.raises(HTTPError, match="403"):
        LibreTranslateAPI(f"http://127.0.0.1:{port}/").translate(DOG, "de", "en")
    assert call(port, None, "/health", method="GET") == (200, {"status": "ok"})


def test_lists_alternatives_and_multipart_forms(port, onnx_folder):
    best, *others = (one.text for one in next(Translator(onnx_folder, nbest=3).stream_nbest([DOG])))
    assert call(port, ASKED | {"q": [DOG, ""]}) == (200, {"translatedText": [best, ""]})
    assert call(port, ASKED | {"q": []}) == (200, {"translatedText": []})
    assert call(port, ASKED | {"alternatives": 2}) == (200, {"translatedText": best, "alternatives": others})
    parts = "".join(
        f'--x\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{value}\r\n' for name, value in ASKED.items()
    )
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    assert call(port, f"{parts}--x--\r\n".encode(), headers=form) == (200, {"translatedText": best})


def test_every_answer_goes_to_its_own_request(port, onnx_folder, text):
    lines = list(read_lines(text / "test.de"))
    with ThreadPoolExecutor(16) as clients:
        answers = list(clients.map(lambda line: call(port, ASKED | {"q": line})[1]["translatedText"], lines * 3))
    assert answers == Translator(onnx_folder).translate(lines) * 3


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"{", 400, "Invalid JSON"),
        (b"[" * 4000, 400, "Invalid JSON"),
        (b"\xff", 400, "Invalid JSON"),
        (ASKED | {"q": None}, 400, "missing q"),
        (ASKED | {"q": [1]}, 400, "must be a str"),
        (ASKED | {"q": "\ud800"}, 400, "surrogate"),
        (ASKED | {"target": "fr"}, 400, "fr is not supported"),
        (ASKED | {"source": "en"}, 400, "en is not supported as a source"),
        (ASKED | {"source": ["de"]}, 400, "must be a str"),
        (ASKED | {"format": "pdf"}, 400, "one of text, html"),
        (ASKED | {"alternatives": -1}, 400, "whole number"),
        (ASKED | {"api_key": ["x"]}, 403, "API key"),
        (ASKED | {"q": "a" * 6000}, 413, "5000 bytes"),
        ([b"a" * 3000] * 2, 413, "5000 bytes"),  # in chunks, with no length
    ],
    ids=range(14),
)
def test_an_error_has_the_apis_form(port, body, status, message):
    code, answer = call(port, body)
    assert code == status and list(answer) == ["error"] and message in answer["error"]


def test_waiting_requests_share_a_batch_and_a_full_queue_refuses():
    batches, started, release = [], threading.Event(), threading.Event()

    def translate(route, texts):
        started.set()
        release.wait()
        batches.append(texts)
        if "bad" in texts:
            raise InputError("bad")
        return [[text.upper()] for text in texts]

    async def clients():
        batcher, route = Batcher(translate, most_waiting=3), Route("de", "en")
        worker, first = asyncio.create_task(batcher.work()), asyncio.create_task(batcher.translate(route, ["a"]))
        await asyncio.to_thread(started.wait)
        rest = [asyncio.create_task(batcher.translate(route, texts)) for texts in (["b", "c"], ["bad"], ["d"], ["e"])]
        await asyncio.wait(rest[-1:])
        release.set()
        answers = await asyncio.gather(first, *rest, return_exceptions=True)
        worker.cancel()
        return [type(one) if isinstance(one, Exception) else one for one in answers]

    assert asyncio.run(clients()) == [[["A"]], [["B"], ["C"]], InputError, [["D"]], asyncio.QueueFull]
    assert batches[:2] == [["a"], ["b", "c", "bad", "d"]]


def test_sigterm_finishes_a_request_in_flight_and_no_text_is_logged(onnx_folder):
    with serving(onnx_folder) as server, socket.create_connection(("127.0.0.1", server.port)) as client:
        body = json.dumps(ASKED | {"q": [DOG] * 200}).encode()
        head = "POST /translate?q=Hund HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
        client.sendall(f"{head}Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n".encode())
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        server.terminate()
        client.sendall(body)
        response = http.client.HTTPResponse(client)
        response.begin()
        assert len(json.load(response)["translatedText"]) == 200
        assert server.communicate(timeout=60) == ("", "") and server.returncode == 0


def test_a_torch_folder_beside_an_export(onnx_folder, released, tmp_path):
    folder = tmp_path / "other"
    shutil.copytree(released / "folder", folder)
    assert "both translate de to en" in refused("gtrans serve", onnx_folder, folder, "--port 0")
    with serving(folder) as server:
        assert call(server.port, ASKED)[1] == {"translatedText": Translator(folder).translate(DOG)}
        assert "Address already in use" in refused("gtrans serve", onnx_folder, "--port", [server.port])
