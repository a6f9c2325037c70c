"""`gtrans serve` on a loopback socket: how long a short request waits beside the largest, and its throughput."""

import argparse
import http.client
import json
import select
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from html import escape
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from .. import inputs
from ..store import Store

PARTS = ("waiting", "throughput")
SHORT = "Ein Hund läuft."
GAP = 0.02  # seconds between the repeats of the short request
WINDOWS = {"/translate": 3, "/translate_file": 9}  # seconds for which it is repeated; a file is parsed first
DIRECTION = {"source": "de", "target": "en"}
JSON = "application/json"

MODEL = """The model is a German-English `{architecture}`, as a folder and as its ONNX export. The clients share the
    server's cores, and reach it over a loopback socket."""
TABLES = {
    "serve-waiting": f"""One client sends a request of the default limit's size, made of Multi30k's training sentences.
        Another then asks for three words again and again, for {WINDOWS["/translate"]} seconds beside a text and
        {WINDOWS["/translate_file"]} beside a file. The ratios are to its median time alone. {MODEL}""",
    "serve": f"""Clients ask for one sentence of Multi30k's test 2016 at a time. The last column counts the answers
        that equal a lone client's. {MODEL}""",
}


class Server(NamedTuple):
    port: int
    process: int


class Load(NamedTuple):
    path: str
    media_type: str
    body: bytes


@contextmanager
def serving(folder: Path) -> Iterator[Server]:
    with subprocess.Popen(["gtrans", "serve", str(folder), "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            yield Server(int(server.stdout.readline().rpartition(":")[2]), server.pid)
        finally:
            server.terminate()


def text_load(q: str | list[str]) -> Load:
    return Load("/translate", JSON, json.dumps({"q": q, **DIRECTION}, ensure_ascii=False).encode())


def send(connection: http.client.HTTPConnection, load: Load) -> None:
    connection.request("POST", load.path, load.body, {"Content-Type": load.media_type})


def ask(connection: http.client.HTTPConnection, line: str) -> tuple[float, str]:
    """Gives the seconds and the translation."""
    start = time.perf_counter()
    send(connection, text_load(line))
    translation = json.load(connection.getresponse())["translatedText"]
    return time.perf_counter() - start, translation


def connected(server: Server) -> "closing[http.client.HTTPConnection]":
    return closing(http.client.HTTPConnection("127.0.0.1", server.port))


def largest_loads(server: Server) -> dict[str, Load]:
    with connected(server) as connection:
        connection.request("GET", "/frontend/settings")
        limits = json.load(connection.getresponse())
    lines = inputs.sentences("train")[0]

    def filling(texts: list[str], size: int) -> list[str]:
        taken: list[str] = []
        for text in cycle(texts):
            if (size := size - len(json.dumps(text, ensure_ascii=False).encode()) - 2) < 100:
                return taken
            taken.append(text)
        return taken

    words = " ".join(lines).replace(".", "").split()
    run_ons = [" ".join(words[start : start + 600]) for start in range(0, 60_000, 600)]
    page = "\n".join(filling([f"<p>{escape(line)}</p>" for line in lines], limits["maxFileBytes"]))
    parts = [f'name="{name}"\r\n\r\n{value}' for name, value in DIRECTION.items()]
    parts.append(f'name="file"; filename="a.html"\r\n\r\n{page}')
    form = "".join(f"--cut\r\nContent-Disposition: form-data; {part}\r\n" for part in parts) + "--cut--\r\n"
    return {
        "one text of sentences": text_load(" ".join(filling(lines, limits["maxBytes"]))),
        "texts of 600 words with no full stop": text_load(filling(run_ons, limits["maxBytes"])),
        "an HTML file": Load("/translate_file", "multipart/form-data; boundary=cut", form.encode()),
    }


def short_times(server: Server, seconds: float, beside: Load | None = None) -> list[float]:
    with connected(server) as short, connected(server) as large:
        if beside:
            send(large, beside)
        times, end = [], time.perf_counter() + seconds
        while time.perf_counter() < end:
            times.append(ask(short, SHORT)[0])
            if select.select([large.sock] if beside else [], [], [], GAP)[0]:
                if (status := large.getresponse().status) != 200:
                    raise RuntimeError(f"the large request got the status {status}")
                break
    return times


def waiting(server: Server) -> Iterator[list[str]]:
    loads = largest_loads(server)
    alone = statistics.median(short_times(server, 1))
    for name, load in loads.items():
        times = short_times(server, WINDOWS[load.path], load)
        ratios = (f"{seconds / alone:.1f}x" for seconds in (statistics.median(times), max(times)))
        yield [name, f"{len(load.body) / 1000:,.0f}", f"{1000 * alone:.0f}", *ratios]


def throughput(server: Server, requests: int) -> Iterator[list[str]]:
    lines, alone = inputs.sentences("test_2016_flickr")[0][:200], dict[str, str]()

    def client(share: list[str]) -> list[tuple[str, float, str]]:
        with connected(server) as connection:
            return [(line, *ask(connection, line)) for line in share]

    for clients, count in ((1, len(lines)), (16, requests)):
        shares = [list(islice(cycle(lines), place, count, clients)) for place in range(clients)]
        start = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            answers = [one for share in pool.map(client, shares) for one in share]
        rate = count / (time.perf_counter() - start)
        alone = alone or {line: translation for line, _, translation in answers}
        same = statistics.mean(alone[line] == translation for line, _, translation in answers)
        waits = statistics.quantiles([1000 * seconds for _, seconds, _ in answers], n=100)
        figures = (f"{one:.0f}" for one in (rate, waits[49], waits[98], resident_megabytes(server.process)))
        yield [str(clients), f"{count:,}", *figures, f"{same:.0%}" if clients > 1 else ""]


def resident_megabytes(process: int) -> int:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a German-English model folder, as gtrans train writes it")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--requests", type=int, default=1000, help="of the 16 clients together")
    args = parser.parse_args()
    architecture = json.loads((args.model / "gtrans.json").read_text("utf-8"))["architecture"]
    store = Store.of(__file__, {name: method.format(architecture=architecture) for name, method in TABLES.items()})
    rows: dict[str, list[list[str]]] = {part: [] for part in PARTS}
    with tempfile.TemporaryDirectory() as scratch:
        inputs.call("gtrans", "export", args.model, "--format", "onnx", "--output", export := Path(scratch, "onnx"))
        for engine, folder in (("ONNX", export), ("torch", args.model)):
            with serving(folder) as server:
                parts = {"throughput": throughput(server, args.requests), "waiting": waiting(server)}
                for part in filter(args.parts.__contains__, parts):
                    rows[part] += ([engine, *row] for row in parts[part])
    if rows["waiting"]:
        header = ["Engine", "The large request", "kB", "Alone, ms", "Median beside it", "Longest"]
        store.record("serve-waiting", header, rows["waiting"])
    if rows["throughput"]:
        header = ["Engine", "Clients", "Requests", "A second", "Median ms", "99th percentile", "MB after"]
        store.record("serve", [*header, "Answers as alone"], rows["throughput"])


if __name__ == "__main__":
    main()
