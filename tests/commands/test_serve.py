"""`gtrans serve`, over a loopback socket."""

import http.client
import json
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.error import HTTPError

import pytest
from support.commands import refused
from support.serving import JSON, call, send

from gtrans_plugin import Translator
from gtrans_plugin.text.lines import read_lines

pytestmark = pytest.mark.slow

LibreTranslateAPI = pytest.importorskip("libretranslatepy").LibreTranslateAPI

DOG, KEY = "Der Hund schläft.", "sécret"
ASKED = {"q": DOG, "source": "de", "target": "en", "api_key": KEY}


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


def translated(port, *request, **options):
    status, answer = call(port, *request, **options)
    assert status == 200, answer
    return answer["translatedText"]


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
    assert client.detect(DOG)[0]["language"] == "de"
    with pytest.raises(HTTPError, match="403"):
        LibreTranslateAPI(f"http://127.0.0.1:{port}/").translate(DOG, "de", "en")
    assert call(port, None, "/health", method="GET") == (200, {"status": "ok"})


def test_lists_alternatives_and_multipart_forms(port, onnx_folder):
    best, *others = (one.text for one in next(Translator(onnx_folder, nbest=3).stream_nbest([DOG])))
    assert translated(port, ASKED | {"q": [DOG, ""]}) == [best, ""]
    assert translated(port, ASKED | {"q": []}) == []
    _, answer = call(port, ASKED | {"alternatives": 2})
    assert (answer["translatedText"], answer["alternatives"]) == (best, others)
    parts = "".join(
        f'--x\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{value}\r\n' for name, value in ASKED.items()
    )
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    assert translated(port, f"{parts}--x--\r\n".encode(), headers=form) == best


def test_every_answer_goes_to_its_own_request(port, onnx_folder, text):
    lines = list(read_lines(text / "test.de"))
    with ThreadPoolExecutor(16) as clients:
        answers = list(clients.map(lambda q: translated(port, ASKED | {"q": q}), [lines, *lines] * 3))
    expected = Translator(onnx_folder).review(lines)
    assert answers == [[one.text for one in expected], *(one.text for one in expected)] * 3
    reviews = call(port, ASKED | {"q": lines})[1]["review"]
    assert [one["confidence"] for one in reviews] == pytest.approx([one.confidence for one in expected], abs=1e-3)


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
        (ASKED | {"source": "fr"}, 400, "fr is not supported as a source"),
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


def test_the_users_own_wording_and_sites(onnx_folder, tmp_path):
    (terms := tmp_path / "terms.tsv").write_text("note\ta\tb\npet\tHund\tbeagle\n")
    (memory := tmp_path / "memory.tsv").write_text("a\tb\nDie Katze schläft.\tQuiet, the cat is asleep.\n", "utf-8")
    wording = ["--glossary", terms, "--columns", "a,b", "--memory", f"de-en={memory}", "--keep", "Vogel"]
    with serving(onnx_folder, *wording, "--cors", "HTTPS://Friend.example:443/") as server:
        term, approved, kept = translated(
            server.port, ASKED | {"q": [DOG, "Die Katze schläft.", "Der Vogel sieht die Katze."]}
        )
        assert "beagle" in term and approved == "Quiet, the cat is asleep." and "Vogel" in kept
        headers = [{"Origin": "https://friend.example"}, {"Origin": "https://other.example"}, {"Host": "other.example"}]
        assert [send(server.port, ASKED, headers=JSON | one).getresponse().status for one in headers] == [200, 403, 403]


def test_bad_flags_are_refused_at_the_start(onnx_folder, tmp_path):
    assert "missing.tsv" in refused("gtrans serve", onnx_folder, "--port 0 --glossary missing.tsv")
    assert "must be like https://example.org" in refused("gtrans serve", onnx_folder, "--cors example.org")
    shutil.copytree(onnx_folder, other := tmp_path / "other")
    about = json.loads((other / "gtrans.json").read_text())
    (other / "gtrans.json").write_text(json.dumps(about | {"source_languages": ["en"], "target_languages": ["de"]}))
    assert "as in --memory de-en=FILE" in refused("gtrans serve", onnx_folder, other, "--port 0 --memory a.tsv")


def test_a_torch_folder_beside_an_export(onnx_folder, released, tmp_path):
    folder = tmp_path / "other"
    shutil.copytree(released / "folder", folder)
    assert "both translate de to en" in refused("gtrans serve", onnx_folder, folder, "--port 0")
    with serving(folder) as server:
        assert translated(server.port, ASKED) == Translator(folder).translate(DOG)
        assert "Address already in use" in refused("gtrans serve", onnx_folder, "--port", [server.port])
