"""The cost of orchestration: trivial runs on two slots, beside Ray Tune, Optuna, Dask and HyperQueue. Linux only.

    ./do bench scale                    # every section
    ./do bench scale peers              # or: growth, resume, cost, crowd

Rates for Syrinx count the whole process, start-up included, with every result durable. Rates for the peers count
from their first trial. Each section prints a Markdown table; run it on an otherwise idle machine.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from song import ROOT, header, row

SYRINX = ROOT / "target" / "release" / "syrinx"
TRIVIAL_SONG = 'experiment = "song"\n[params]\nepisodes = 1\nevaluation_episodes = 1\n'
SWEEPS: dict[str, Callable[[int], str]] = {
    "song, seeds": lambda runs: f"seeds = {runs}\n{TRIVIAL_SONG}",
    "song, conditions": lambda runs: f"{TRIVIAL_SONG}[grid]\ngamma = {{ from = 0, to = 1, count = {runs} }}\n",
    "command `true`": lambda runs: (
        f'experiment = "command"\ncommand = ["true"]\ngrid.x = {{ from = 1, to = {runs} }}\n'
    ),
    "persistent Python": lambda runs: (
        f'experiment = "command"\ncommand = ["{sys.executable}", "serve.py"]\npersistent = true\n'
        f"grid.x = {{ from = 1, to = {runs} }}\n"
    ),
}
# The peers' trial: it returns the time at which it ran.
SERVE = """\
import json, sys, time
for line in sys.stdin:
    run = json.loads(line)
    with open(run["metrics"], "a") as metrics:
        print(json.dumps({"value": time.time()}), file=metrics)
    print(run["done"], flush=True)
"""
REMOTE = ["--slots", "0", "--listen", "127.0.0.1:0", "--join-file", "join.json"]
PEER_TRIALS = {"ray": 300, "optuna": 1000, "dask": 3000, "hyperqueue": 3000}


def start(folder: Path, sweep: str, *flags: str) -> subprocess.Popen[str]:
    (folder / "sweep.toml").write_text(sweep)
    (folder / "serve.py").write_text(SERVE)
    command = [str(SYRINX), "run", "sweep.toml", "--out", "out", "--no-report", *flags]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def finish(process: subprocess.Popen[str]) -> tuple[float, float]:
    """Its peak memory in MiB, and its CPU seconds."""
    assert process.stderr
    log = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status or "have results" not in log:
        sys.exit(log)
    return usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime


def sweep(kind: str, runs: int) -> tuple[float, float, int]:
    """Runs a second, peak MiB, and the files left."""
    with tempfile.TemporaryDirectory() as name:
        began = time.perf_counter()
        peak, _ = finish(start(Path(name), SWEEPS[kind](runs), "--slots", "2"))
        return runs / (time.perf_counter() - began), peak, sum(it.is_file() for it in Path(name, "out").rglob("*"))


def peers() -> None:
    header("tool", "trials", "trials a second")
    rates = {}
    for peer, trials in PEER_TRIALS.items():
        command = [sys.executable, str(ROOT / "benchmarks" / "peers" / "orchestrators.py"), peer, str(trials)]
        result = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
        rates[peer] = result["trials_per_s"]
        row(f"{peer} {result['version']}", trials, round(rates[peer]))
    began = time.perf_counter()
    subprocess.run(["xargs", "-P2", "-n1", "true"], input="x\n" * 3000, text=True, check=True)
    row("xargs -P2 true", 3000, round(3000 / (time.perf_counter() - began)))
    header("Syrinx", "runs", "runs a second", "against", "times as fast")
    for kind, runs, rivals in [
        ("song, seeds", 10_000, list(rates)),
        ("command `true`", 3000, ["hyperqueue"]),
        ("persistent Python", 10_000, ["ray", "optuna", "dask"]),
    ]:
        rate, best = sweep(kind, runs)[0], max(rivals, key=rates.__getitem__)
        row(kind, runs, round(rate), best, rate / rates[best])


def growth() -> None:
    header("Syrinx", "runs", "runs a second", "peak MiB", "files")
    for kind in SWEEPS:
        for runs in [10_000, 100_000, 1_000_000][: 3 if kind.startswith("song") else 2]:
            rate, peak, files = sweep(kind, runs)
            row(kind, runs, round(rate), round(peak), files)


def resume() -> None:
    """A million runs, killed at 99%, so with a full inbox. Timed until the first run of the restart begins."""
    import duckdb

    header("Syrinx", "kept", "first run after (s)")
    for kind in ["song, seeds", "song, conditions"]:
        with tempfile.TemporaryDirectory() as name:
            folder, text = Path(name), SWEEPS[kind](1_000_000)
            process, status = start(folder, text, "--slots", "2"), folder / "out" / ".state" / "status.json"
            seen = {"done": 0, "runs_per_second": 1}
            while seen["done"] + 2 * seen["runs_per_second"] < 990_000 or not seen["done"]:
                time.sleep(0.01)
                seen = json.loads(status.read_text()) if status.exists() else seen
                seen["runs_per_second"] = seen["runs_per_second"] or 1
            time.sleep(max(0, (990_000 - seen["done"]) / seen["runs_per_second"]))
            process.kill()
            process.wait()
            began = time.time()
            finish(start(folder, text, "--slots", "2"))
            times = f"select epoch(run_started) as began from '{folder}/out/runs/*.parquet'"
            (result,) = duckdb.execute(f"select count(*), min(began) from ({times}) where began > {began}").fetchall()
            row(kind, 1_000_000 - result[0], result[1] - began if result[0] else "it had finished: run this again")


def cost() -> None:
    """What a coordinator alone spends, with one worker in another process, over TLS."""
    header("for each", "how many", "coordinator's CPU (µs)")
    for unit, count, slots, text in [
        ("run in a batch", 300_000, 2, SWEEPS["song, seeds"](300_000)),
        (
            "row of a curve",
            2_000_000,
            2,
            'experiment = "song"\nseeds = 100\nparams = { T = 2, K = 2, episodes = 20000 }\n',
        ),
        ("run delivered alone", 1500, 100, 'experiment = "command"\ncommand = ["sleep", "0.6"]\nseeds = 1500\n'),
    ]:
        with tempfile.TemporaryDirectory() as name:
            coordinator = start(Path(name), text, *REMOTE)
            worker = [str(SYRINX), "worker", "--join", "join.json", "--slots", str(slots)]
            subprocess.run(worker, cwd=name, stderr=subprocess.DEVNULL, check=True)
            row(unit, count, 1e6 * finish(coordinator)[1] / count)


def crowd(workers: int = 1000, seconds: int = 30, runs_each: int = 3) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    header("workers at once", "runs", "seconds", "expired leases", "coordinator's peak MiB", "its CPU (s)")
    with tempfile.TemporaryDirectory() as name:
        folder, began = Path(name), time.perf_counter()
        text = f'experiment = "song"\nseeds = {workers * runs_each}\nparams.episodes = 1000000\n'
        coordinator = start(folder, text, *REMOTE)
        simulated = subprocess.Popen(
            [SYRINX.parent / "examples" / "crowd", folder / "join.json", str(workers), str(seconds)]
        )
        status, most, expired = folder / "out" / ".state" / "status.json", 0, 0
        while simulated.poll() is None:
            time.sleep(0.5)
            if status.exists():
                seen = json.loads(status.read_text())
                most, expired = max(most, len(seen["workers"])), seen["expired_leases"]
        if simulated.returncode:
            coordinator.kill()
        peak, cpu = finish(coordinator)
        row(most, workers * runs_each, time.perf_counter() - began, expired, round(peak), cpu)


def main() -> None:
    sections: dict[str, Callable[[], None]] = {it.__name__: it for it in [peers, growth, resume, cost, crowd]}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("section", nargs="?", choices=sections)
    chosen = parser.parse_args().section
    for name, section in sections.items():
        if chosen in (None, name):
            section()


if __name__ == "__main__":
    main()
