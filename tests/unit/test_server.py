"""The server's routes, guards and queues, around a stand-in model."""

import asyncio
import io
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from support.serving import FORM, JSON, call, hesitant, send, stand_in_server, upload

from gtrans_plugin import InputError
from gtrans_plugin.inference.memory import OTHER_CONTEXT, Memory
from gtrans_plugin.inference.steps import batch_by_batch
from gtrans_plugin.server import downloads, receiving
from gtrans_plugin.server.access import Access
from gtrans_plugin.server.languages import Languages
from gtrans_plugin.server.parsing import in_own_process
from gtrans_plugin.server.queues import SharedBatches, Turns

DOG, WOMAN = "Ein Hund läuft.", "Eine Frau liest."
DIRECTION = {"source": "de", "target": "en"}
ASKED = {"q": DOG, **DIRECTION}
GERMAN, ENGLISH = "Der Hund schläft auf der Straße.", "The dog is sleeping in the street."
UNSURE = ["the model is unsure"]
LONG = [f"Ein Hund sieht {count} Hunde." for count in range(100)]


@pytest.fixture(scope="module")
def server():
    with stand_in_server(origins=["https://friend.example"]) as running:
        yield running


def fetch(server, url):
    return send(server.port, None, urlsplit(url).path, {}, "GET").getresponse()


def test_a_second_client_can_use_every_route(server):
    library = pytest.importorskip("libretranslate_aio")
    with library.LibreTranslate(server.url) as client:
        assert client.health() and [(one.code, one.targets) for one in client.languages()] == [
            ("de", ["en"]),
            ("en", []),
        ]
        settings = client.frontend_settings()
        assert ".html" in settings.supported_files_format and settings.language.target.name == "English"
        assert client.translate("😀" * settings.char_limit, "de", "en").translated_text == "😀" * settings.char_limit
        assert client.translate([DOG, WOMAN], "de", "en").translated_text == ["A dog runs.", "A woman reads."]
        found = client.translate(DOG, "auto", "en", alternatives=2)
        assert (found.detected_language.language, found.alternatives) == ("de", ["A hound runs.", "A pup runs."])
        assert [client.detect(text)[0].language for text in (GERMAN, ENGLISH)] == ["de", "en"]
        file = io.BytesIO(f"<p>{DOG}</p>".encode())
        file.name = "dog.html"
        url = client.translate_file(file, "de", "en").translated_file_url
        assert url.startswith(server.url) and fetch(server, url).read() == b"<p>A dog runs.</p>"
        with pytest.raises(library.ForbiddenError, match="Suggestions are disabled"):
            client.suggest(DOG, "A dog.", "de", "en")
        with pytest.raises(library.BadRequestError, match="fr is not supported"):
            client.translate(DOG, "de", "fr")


def test_an_answer_tells_which_sentences_need_review(server):
    _, answer = call(server.port, ASKED | {"q": [f"😀 {DOG} {WOMAN}", DOG], "alternatives": 1})
    doubted, sure = answer["review"]
    assert doubted["doubts"] == [{"text": "A woman reads.", "start": 14, "end": 28, "reasons": UNSURE}]
    assert answer["translatedText"][0][14:28] == "A woman reads." and doubted["reasons"] == UNSURE
    assert doubted["confidence"] < 0.2 < sure["confidence"] and sure["reasons"] == sure["doubts"] == []
    assert [one["reasons"] for review in answer["review"] for one in review["alternatives"]] == [UNSURE, []]


@pytest.mark.parametrize("copies", [1, 5], ids=["short", "long"])
def test_html_is_translated_block_by_block(server, copies):
    page = '<!-- Hund --><h1>Ein Hund</h1><p>Eine Frau\nliest.</p><script>Hund</script><p translate="no">Hund</p>'
    _, answer = call(server.port, ASKED | {"q": [page * copies, "Ein Hund l&auml;uft.", ""], "format": "html"})
    expected = page.replace("Ein Hund", "A dog").replace("Eine Frau\nliest", "A woman reads")
    assert answer["translatedText"] == [expected * copies, "A dog runs.", ""]
    assert [doubt["text"] for doubt in answer["review"][0]["doubts"]] == ["A woman reads."] * copies


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("", "source=de&target=en&q=Ein Hund läuft.", "A dog runs."),  # as curl -d sends it
        ("", "source=DE&target=en-us&q=Ein+Hund&q=Ein%20Buch", ["A dog", "A book"]),
        ("?source=de&target=en&q=Ein+Hund+l%C3%A4uft.", "", "A dog runs."),
        ("", "source=en&target=en&q=Ein+Hund", "Ein Hund"),
    ],
)
def test_forms_and_queries_are_utf8(server, path, body, expected):
    assert call(server.port, body.encode(), f"/translate{path}", FORM)[1]["translatedText"] == expected
    assert call(server.port, body.encode() + b"&x=%E4", f"/translate{path}", FORM)[0] == 400


def test_auto_detects_the_language(server):
    def detected(q, **more):
        _, answer = call(server.port, ASKED | {"q": q, "source": "auto"} | more)
        return answer.get("error") or (answer["detectedLanguage"]["language"], answer["translatedText"])

    assert detected(ENGLISH) == ("en", ENGLISH)
    assert [detected(q)[0] for q in (GERMAN, "Hund", "Hallo", "OK", "17")] == ["de"] * 5
    assert detected(f"<script>/* {ENGLISH * 20} */</script><p>{GERMAN}</p>", format="html")[0] == "de"
    assert "seems to be in French" in detected("Le chien dort dans la rue devant la maison.")
    assert call(server.port, {"q": GERMAN}, "/detect")[1][0]["confidence"] > 90


def test_auto_chooses_among_sources_and_allows_for_one_that_the_identifier_lacks():
    sorbian = "Pos spi na dróze pśed domom a źiśi graju w zagroźe."
    languages = Languages([("de", "en"), ("fr", "en"), ("qaa", "en")])
    texts = [GERMAN, "Le chien dort dans la rue.", sorbian, ENGLISH]
    assert [languages.detect_source(text, "en").language for text in texts] == ["de", "fr", "qaa", "en"]
    with pytest.raises(InputError, match="give source, one of qaa, qab"):
        Languages([("qaa", "en"), ("qab", "en")]).detect_source(sorbian, "en")


@pytest.mark.parametrize(
    ("asked", "served", "expected"),
    [
        ("pt-br", "pt-BR pt-PT", "pt-BR"),
        ("pb", "pt-BR pt-PT", "pt-BR"),
        ("pt", "pt-PT", "pt-PT"),
        ("zh-Hans", "zh zh_TW", "zh"),
        ("zt", "zh zh_TW", "zh_TW"),
        ("de", "deu_Latn", "deu_Latn"),
        ("pt-PT", "pt-BR", None),
        ("", "en", None),
        ("\0", "en", None),
    ],
)
def test_a_code_finds_its_language(asked, served, expected):
    languages = Languages([("xx", code) for code in served.split()])
    if expected:
        assert languages.target(asked) == expected
    else:
        with pytest.raises(InputError, match="is not supported"):
            languages.target(asked)


def test_a_file_is_fetched_once_and_only_with_its_ticket(server):
    _, answer = upload(server.port, "../Bücher.txt", f"{DOG}\r\n{WOMAN}\r\n".encode(), source="auto", target="en")
    url = answer["translatedFileUrl"]
    assert answer["review"]["doubts"] == [{"text": "A woman reads.", "place": "line 2", "reasons": UNSURE}]
    assert [fetch(server, other).status for other in (url[:-1], f"{server.url}download_file/dog.en.txt")] == [404] * 2
    response = fetch(server, url)
    assert response.read() == b"A dog runs.\r\nA woman reads.\r\n"
    assert response.headers["Content-Disposition"].endswith("filename*=UTF-8''B%C3%BCcher.en.txt")
    assert response.headers["Content-Type"] == "application/octet-stream"
    assert fetch(server, url).status == 404


@pytest.mark.parametrize(
    ("name", "content", "status", "message"),
    [
        ("a.pdf", b"%PDF", 400, "file format not supported"),
        ("", b"", 400, "file format not supported"),
        ("a.txt", b"Hund\nl\xe4uft", 400, "a.txt, line 2"),
        ("a.txt", ENGLISH.encode(), 400, "in English already"),
        ("a.txt", b"a" * 50_001, 413, "50000 bytes"),
    ],
    ids=range(5),
)
def test_a_bad_file_gets_its_cause(server, name, content, status, message):
    code, answer = upload(server.port, name, content, source="auto", target="en")
    assert code == status and message in answer["error"]


def test_a_table_needs_its_column(server):
    table = f"id,text\n1,{DOG}\n".encode()
    status, answer = upload(server.port, "a.csv", table, **DIRECTION)
    assert status == 400 and answer["error"].endswith("name one of 'id', 'text' as the column")
    _, answer = upload(server.port, "a.csv", table, column="text", **DIRECTION)
    assert b"A dog runs." in fetch(server, answer["translatedFileUrl"]).read()


def test_a_template_comes_back_as_a_catalogue_with_its_approved_messages(server, monkeypatch):
    memory = Memory([("Hund", "Hound", "pet")])
    monkeypatch.setattr(server.models, "approvals", lambda _, messages: memory.approvals(messages))
    _, answer = upload(server.port, "a.pot", b'msgid "Hund"\nmsgstr ""\n', **DIRECTION)
    assert answer["review"]["doubts"] == [{"text": "Hound", "place": "line 1", "reasons": [OTHER_CONTEXT]}]
    response = fetch(server, answer["translatedFileUrl"])
    assert response.headers["Content-Disposition"].endswith('"a.en.po"') and b'msgstr "Hound"' in response.read()


def test_a_parser_is_stopped_with_its_request():
    with pytest.raises(asyncio.TimeoutError):  # the child is waited for, so this would otherwise take an hour
        asyncio.run(asyncio.wait_for(in_own_process(time.sleep, 3600), 0.1))


def test_files_that_nobody_fetches_expire_and_cannot_fill_the_memory(monkeypatch):
    monkeypatch.setattr(downloads, "KEPT_SECONDS", 0)

    async def story():
        store, file = downloads.Downloads(15), receiving.Upload("a.txt", b"a" * 10)
        ticket = store.put(file)
        with pytest.raises(asyncio.QueueFull), store.room_for(file):
            pass
        await asyncio.sleep(0.01)
        with store.room_for(file):
            return store.take(ticket)

    assert asyncio.run(story()) is None


def test_the_key_guards_each_route_that_reads_text():
    with stand_in_server(key="k") as server:
        for key, status in (("k", 200), ("other", 403), ("", 403)):
            fields = DIRECTION | {"api_key": key}
            answers = [call(server.port, fields | {"q": DOG}, path) for path in ("/translate", "/detect")]
            assert [code for code, _ in (*answers, upload(server.port, "a.txt", b"Hund", **fields))] == [status] * 3


@pytest.mark.parametrize(
    ("headers", "on_this_machine", "on_a_network"),
    [
        ({}, True, True),
        ({"origin": "http://localhost:5000", "sec-fetch-site": "same-origin"}, True, True),
        ({"host": "192.0.2.7:5000", "origin": "http://192.0.2.7:5000"}, True, True),
        ({"host": "[::1]:5000", "origin": "http://[::1]:5000"}, True, True),
        ({"host": "box.local", "origin": "http://box.local"}, True, True),
        ({"host": "friend.example", "origin": "https://friend.example", "sec-fetch-site": "same-origin"}, True, True),
        ({"origin": "https://friend.example", "sec-fetch-site": "cross-site"}, True, True),
        ({"origin": "moz-extension://1f2e", "sec-fetch-site": "cross-site"}, True, True),
        ({"origin": "https://other.example"}, False, False),
        ({"origin": "https://friend.example.other.example"}, False, False),
        ({"origin": "null"}, False, False),
        ({"origin": "http://localhost:3000", "sec-fetch-site": "same-site"}, False, False),
        ({"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"}, False, False),
        ({"host": "rebound.example:5000", "origin": "http://rebound.example:5000"}, False, False),
        ({"host": "localhost.rebound.example", "sec-fetch-site": "same-origin"}, False, False),
        ({"host": "rebound.example:5000"}, False, True),
        ({"host": "[broken"}, False, True),
    ],
)
def test_which_posts_pass(headers, on_this_machine, on_a_network):
    headers = {"host": "localhost:5000"} | headers
    refusals = [Access(["https://friend.example"], [], is_local).refusal("POST", headers) for is_local in (True, False)]
    assert [refusal is None for refusal in refusals] == [on_this_machine, on_a_network]
    assert Access(["*"]).refusal("POST", headers) is None


def test_only_a_named_site_gets_answers_but_any_may_link_to_the_page(server):
    def response(headers, body=ASKED, path="/translate", method="POST"):
        found = send(server.port, body, path, JSON | headers, method).getresponse()
        return found.status, found.headers["Access-Control-Allow-Origin"]

    for origin, expected in (("https://friend.example",) * 2, ("https://other.example", None)):
        preflight = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "content-type"}
        answers = [response({"Origin": origin}), response({"Origin": origin} | preflight, None, method="OPTIONS")]
        assert answers == [(200 if expected else 403, expected)] * 2
    for mode, status in (("navigate", 200), ("no-cors", 403)):
        assert response({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": mode}, None, "/", "GET") == (status, None)


@pytest.mark.parametrize(
    ("sent", "trickles", "answer"),
    [
        (b"", False, b""),
        (b"POST /translate HTTP/1.1\r\nHost: x\r\nSlow: ", True, b""),
        (b"POST /translate_file HTTP/1.1\r\nHost: x\r\nContent-Length: 20000\r\n\r\n" + b"a" * 10**4, False, b"408"),
        (b"POST /translate HTTP/1.1\r\nHost: x\r\nContent-Length: 9000\r\n\r\n", True, b"408"),
    ],
    ids=["silence", "a slow head", "a stalled body", "a slow body"],
)
def test_a_stalled_request_is_dropped(server, monkeypatch, sent, trickles, answer):
    monkeypatch.setattr(receiving, "STALL_SECONDS", 0.2)
    with socket.create_connection(("127.0.0.1", server.port), timeout=0.03) as client:
        client.sendall(sent)
        for _ in range(130):
            try:
                assert client.recv(1000)[9:12] == answer
                return
            except TimeoutError:
                client.sendall(b"a" * trickles)
            except ConnectionResetError:  # our last byte crossed the closing
                return
    pytest.fail("the connection is still open")


class HeldModel:
    """It stops inside each batch of `LONG` until it is let go."""

    def __init__(self):
        self.has_started, self.may_go_on, self.batches = threading.Event(), threading.Event(), 0

    def __call__(self, text):
        if "sieht" in text:
            self.has_started.set()
            self.batches += 1
            assert self.may_go_on.wait(30)
        return hesitant(text)


def test_a_short_request_does_not_wait_for_a_long_one_whose_work_ends_when_its_client_goes():
    model = HeldModel()
    with stand_in_server(model=model) as server:
        long = send(server.port, ASKED | {"q": LONG})
        assert model.has_started.wait(30)
        assert call(server.port, ASKED)[1]["translatedText"] == "A dog runs."
        long.close()
        while len(server.server_state.tasks):
            time.sleep(0.01)
        model.may_go_on.set()
        assert call(server.port, ASKED | {"q": [DOG] * 100})[1]["translatedText"] == ["A dog runs."] * 100
    assert model.batches == 1


def test_every_long_request_gets_its_own_answer(server):
    with ThreadPoolExecutor(4) as clients:
        answers = list(clients.map(lambda at: call(server.port, ASKED | {"q": LONG[at::4]})[1], range(4)))
    expected = [f"A dog sees {count} dogs." for count in range(100)]
    assert [answer["translatedText"] for answer in answers] == [expected[at::4] for at in range(4)]


def test_long_requests_take_turns_and_a_full_queue_refuses():
    order, has_started, may_go_on = [], threading.Event(), threading.Event()

    def work(name, batches):
        def run(pause):
            for _ in range(batches):
                has_started.set()
                may_go_on.wait()
                order.append(name)
                pause(0)
            return name

        return run

    async def clients():
        turns = Turns(most_waiting=1)
        first = asyncio.create_task(turns.run(work("large", 50)))
        await asyncio.to_thread(has_started.wait)
        second, third = (asyncio.create_task(turns.run(work("small", 1))) for _ in range(2))
        await asyncio.sleep(0.2)
        may_go_on.set()
        return await asyncio.gather(first, second, third, return_exceptions=True)

    *answers, refusal = asyncio.run(clients())
    assert answers == ["large", "small"] and isinstance(refusal, asyncio.QueueFull)
    assert order == ["large", "small", *["large"] * 49]


def test_waiting_short_requests_share_a_batch_and_a_full_queue_refuses():
    batches, started, release = [], threading.Event(), threading.Event()

    def translate(route, texts):
        started.set()
        release.wait()
        batches.append(texts)
        if "bad" in texts:
            raise InputError("bad")
        return [text.upper() for text in texts]

    async def clients():
        queue = SharedBatches(translate, most_waiting=4)
        worker, first = asyncio.create_task(queue.work()), asyncio.create_task(queue.translate("route", ["a"]))
        await asyncio.to_thread(started.wait)
        asked = (["b", "c"], ["bad"], ["d"], ["gone"], ["e"])
        rest = [asyncio.create_task(queue.translate("route", texts)) for texts in asked]
        await asyncio.wait(rest[-1:])
        rest.pop(3).cancel()
        release.set()
        answers = await asyncio.gather(first, *rest, return_exceptions=True)
        worker.cancel()
        return [type(one) if isinstance(one, Exception) else one for one in answers]

    assert asyncio.run(clients()) == [["A"], ["B", "C"], InputError, ["D"], asyncio.QueueFull]
    assert batches[:2] == [["a"], ["b", "c", "bad", "d"]]


def test_a_search_in_turns_is_given_one_batch_at_a_time():
    given = []

    def search(sentences):
        given.append(sentences)
        return ({place: sentence.upper()} for place, sentence in enumerate(sentences))

    batches = batch_by_batch(search, most_characters=8, most_sentences=2)(["ccc", "a", "ddddd", "bb"])
    assert (next(batches), given) == ({1: "A", 3: "BB"}, [["a", "bb"]])
    assert list(batches) == [{0: "CCC"}, {2: "DDDDD"}]
