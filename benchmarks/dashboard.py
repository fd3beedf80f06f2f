"""The live page's response times and memory on results folders, and what it costs while a sweep writes to one."""

import argparse
import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

SYRINX = Path(__file__).resolve().parent.parent / "target" / "release" / "syrinx"


def measure(syrinx: Path, folder: Path, seconds: int) -> str:
    server = subprocess.Popen([syrinx, "status", folder, "--serve"], stderr=subprocess.PIPE, text=True)
    assert server.stderr
    url = Path(server.stderr.readline().split()[-1]).read_text().strip()
    direct = build_opener(ProxyHandler({}))

    def get(name: str) -> Any:
        return json.load(direct.open(url + name))

    def until(name: str, key: str) -> float:
        began = time.perf_counter()
        while key not in (get(name) or {}):
            time.sleep(0.02)
        return time.perf_counter() - began

    def processor_seconds() -> float:
        return sum(map(int, Path(f"/proc/{server.pid}/stat").read_text().split()[13:15])) / 100

    try:
        first = [until("state", "map"), until("figures", "parts")]
        later = [statistics.median(until(*it) for _ in range(9)) for it in [("state", "map"), ("figures", "parts")]]
        line = f"{folder}: first map {first[0]:.2f} s, first figures {first[1]:.2f} s"
        line += f"; then status {later[0] * 1e3:.1f} ms, figures {later[1] * 1e3:.1f} ms"
        if seconds:
            before, began, done, lags = processor_seconds(), time.perf_counter(), [], []
            for _ in range(seconds):
                done.append(get("state?wait=1")["status"]["done"])
                drawn = get("figures")["runs"]
                lags.append(sum(count > drawn for count in done))
            share = (processor_seconds() - before) / (time.perf_counter() - began)
            line += f"; {share:.1%} of a core, figures at most {max(lags)} s behind, {done[-1] - done[0]} new runs"
        peak = Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        return f"{line}; {int(peak) >> 10} MiB"
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--follow", type=int, default=0, metavar="SECONDS", help="also ask as an open page does")
    parser.add_argument("--syrinx", type=Path, default=SYRINX)
    arguments = parser.parse_args()
    for folder in arguments.folders:
        print(measure(arguments.syrinx, folder, arguments.follow), flush=True)
