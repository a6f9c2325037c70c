"""`gtrans serve` on a loopback socket: throughput with 1 and 16 clients, and latency and memory over a long run."""

import argparse
import http.client
import json
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

from ..store import Store
from . import workloads

TABLES = {
    "serve": """Clients ask `gtrans serve` for a sentence at a time, over a loopback socket and on the same cores. The
        model is the ONNX export of the tiny paper's form. The last column counts the answers that equal a lone
        client's."""
}


def ask(port: int, lines: list[str]) -> list[tuple[float, str]]:
    """One client, which waits for each answer. Gives their seconds and translations."""
    connection, answers = http.client.HTTPConnection("127.0.0.1", port), []
    for line in lines:
        start, body = time.perf_counter(), json.dumps({"q": line, "source": "de", "target": "en"}).encode()
        connection.request("POST", "/translate", body, {"Content-Type": "application/json"})
        translation = json.load(connection.getresponse())["translatedText"]
        answers.append((time.perf_counter() - start, translation))
    return answers


def resident_megabytes(process: int) -> int:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS")) // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    args = parser.parse_args()
    work, rows = workloads.tiny(), []
    lines = work.lines("test")
    for kind in ("exact", "`--fast`"):
        command = ["gtrans", "serve", str(work.exported(is_fast=kind != "exact")), "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                port, alone = int(server.stdout.readline().rpartition(":")[2]), dict[str, str]()
                for clients, count in ((1, len(lines)), (16, args.requests)):
                    shares = [list(islice(cycle(lines), client, count, clients)) for client in range(clients)]
                    start = time.perf_counter()
                    with ThreadPoolExecutor(clients) as pool:
                        answers = [one for share in pool.map(ask, [port] * clients, shares) for one in share]
                    rate, asked = count / (time.perf_counter() - start), [line for share in shares for line in share]
                    found = list(zip(asked, (translation for _, translation in answers), strict=True))
                    alone = alone or dict(found)
                    same = statistics.mean(alone[line] == translation for line, translation in found)
                    waits = statistics.quantiles([1000 * seconds for seconds, _ in answers], n=100)
                    figures = (rate, waits[49], waits[98], resident_megabytes(server.pid))
                    rows.append(
                        [
                            kind,
                            str(clients),
                            f"{count:,}",
                            *(f"{one:.0f}" for one in figures),
                            f"{same:.0%}" if clients > 1 else "",
                        ]
                    )
            finally:
                server.terminate()
    header = [
        "Export",
        "Clients",
        "Requests",
        "A second",
        "Median ms",
        "99th percentile",
        "MB after",
        "Answers as alone",
    ]
    Store.of(__file__, TABLES).record("serve", header, rows)


if __name__ == "__main__":
    main()
