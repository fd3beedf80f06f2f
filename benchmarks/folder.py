"""Large results folders and large files: what each command takes in time and memory. Linux only.

    ./do bench folder                   # every section
    ./do bench folder logs              # or: runs, gigabyte

Each section prints a Markdown table. Files are read from the page cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import scale
from song import header, row

TALKATIVE = """\
import json, random, sys
for line in sys.stdin:
    run = json.loads(line)
    print(random.randbytes(10_000).hex("\\n", 40))
    with open(run["run_dir"] + "/model", "wb") as file:
        file.write(random.randbytes(20_000))
    print(run["done"], flush=True)
"""
# The first attempt saves a gigabyte and waits to be stopped. The second finds it, and leaves it as its artifact.
LARGE = """\
cd "$SYRINX_RUN_DIR"
[ -e state ] && exit
head -c 1G /dev/zero >state
echo '{"checkpoint": true}' >>"$SYRINX_METRICS"
sleep 600
"""
RUN = ["run", "sweep.toml", "--out", "out", "--no-report"]


class Timed:
    def __init__(self, folder: Path, *arguments: str) -> None:
        self.began = time.perf_counter()
        self.process = subprocess.Popen(
            [scale.SYRINX, *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    def end(self, case: str, code: int = 0) -> None:
        _, status, usage = os.wait4(self.process.pid, 0)
        if os.waitstatus_to_exitcode(status) != code:
            sys.exit(f"{case}: exit {os.waitstatus_to_exitcode(status)}")
        seconds, cpu = time.perf_counter() - self.began, usage.ru_utime + usage.ru_stime
        row(case, f"{seconds:.2f}", f"{cpu:.2f}", f"{usage.ru_maxrss / 1024:.0f}")


def commands(folder: Path, sweep: str, one: str) -> None:
    (folder / "sweep.toml").write_text(sweep)
    Timed(folder, *RUN).end("the sweep")
    lines = ["plan sweep.toml --out out", "status out", "logs out", f"logs out --where {one}", "artifacts out"]
    for line in [*lines, f"artifacts out --where {one} --to copy", f"forget out --where {one}"]:
        Timed(folder, *line.split()).end(f"`{line}`")
    Timed(folder, *RUN).end("a resume, with its closing table")


def runs(folder: Path) -> None:
    commands(folder, scale.SWEEPS["song, seeds"](1_000_000), "seed=777")


def logs(folder: Path) -> None:
    (folder / "talk.py").write_text(TALKATIVE)
    sweep = f'experiment = "command"\ncommand = ["{sys.executable}", "talk.py"]\npersistent = true\nseeds = 20000'
    commands(folder, sweep, "seed=777")


def gigabyte(folder: Path) -> None:
    (folder / "large.sh").write_text(LARGE)
    (folder / "sweep.toml").write_text('experiment = "command"\ncommand = ["sh", "large.sh"]')
    coordinator, worker = Timed(folder, *RUN, *scale.REMOTE), Timed(folder, "worker", "--join", "join.json")
    while not list(folder.glob("out/.state/checkpoints/*")):
        time.sleep(0.05)
    worker.process.terminate()
    worker.end("a worker writes a checkpoint and sends it", 130)
    Timed(folder, "worker", "--join", "join.json").end("another fetches it, and sends it as an artifact")
    coordinator.end("their coordinator")
    Timed(folder, "artifacts", "out", "--to", "copy").end("`artifacts out --to copy`")


def main() -> None:
    sections = {section.__name__: section for section in [runs, logs, gigabyte]}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("section", nargs="?", choices=sections)
    chosen = parser.parse_args().section
    for name in [chosen] if chosen else sections:
        header(name, "seconds", "CPU seconds", "peak MiB")
        with tempfile.TemporaryDirectory() as folder:
            sections[name](Path(folder))


if __name__ == "__main__":
    main()
