"""Times syrinx-analysis beside SciPy and NumPy.

    cargo build --release && python benchmarks/analysis.py [--results DIR]...

Ours is the whole process: start-up, reading a CSV file, computing and printing. A peer's time is its computing
alone, with the data already in memory. Each is the best of several runs, and the answers are checked to agree.
Needs numpy, scipy and GNU time.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Floats = NDArray[np.float64]
T = TypeVar("T")
RESAMPLES = 10_000
ENDS = [0.025, 0.975]


@dataclass
class Case:
    name: str
    csv: str
    arguments: str
    answer: Callable[[list[dict[str, Any]]], Floats]
    peers: dict[str, Callable[[], Floats]]
    tolerance: float


def band(rng: np.random.Generator) -> Case:
    curves = rng.normal(size=(10, 5000)) + np.linspace(-20, -4, 5000)

    def with_scipy() -> Floats:
        found = stats.bootstrap((curves,), np.mean, n_resamples=RESAMPLES, method="percentile", batch=500, rng=rng)
        return np.array(found.confidence_interval)

    def with_numpy() -> Floats:
        """A float32 matrix product with resample counts, in blocks that stay in cache, and NumPy's SIMD sort."""
        weights = (rng.multinomial(10, [0.1] * 10, size=RESAMPLES) / 10).astype(np.float32).T
        ranks = [round(end * (RESAMPLES - 1)) for end in ENDS]
        ends = []
        for block in np.array_split(curves.T.astype(np.float32), 100):
            means = block @ weights
            means.sort(axis=1)
            ends.append(means[:, ranks])
        return np.concatenate(ends).T.astype(np.float64)

    lines = (f"{seed},{step},{value}" for seed, curve in enumerate(curves) for step, value in enumerate(curve))
    return Case(
        "Band: 10 curves of 5,000 episodes",
        "seed,episode,reward\n" + "\n".join(lines),
        "summary --metric reward --by episode --interval percentile",
        lambda rows: np.array([[row[end] for row in rows] for end in ("low", "high")]),
        {"SciPy": with_scipy, "NumPy": with_numpy},
        0.15,
    )


def two_groups(x: Floats, y: Floats) -> str:
    return "group,value\n" + "\n".join(f"{name},{value}" for name, values in (("x", x), ("y", y)) for value in values)


def cliff(rng: np.random.Generator) -> Case:
    n = 1000
    x, y = rng.normal(0.3, size=n), rng.normal(size=n)

    def delta(x: Floats, y: Floats, axis: int) -> Any:
        return 2 * stats.mannwhitneyu(x, y, axis=axis, method="asymptotic").statistic / n**2 - 1

    def with_scipy() -> Floats:
        found = stats.bootstrap((x, y), delta, n_resamples=RESAMPLES, method="percentile", batch=500, rng=rng)
        return np.array(found.confidence_interval)

    def with_numpy() -> Floats:
        """Our own algorithm: ranks found once, then running sums of resample counts. The data have no ties."""
        block, below, deltas = 50, np.searchsorted(np.sort(y), x), []
        offsets = (n + 1) * np.arange(block)[:, None]
        for _ in range(RESAMPLES // block):
            drawn = rng.integers(1, n + 1, size=(block, n)) + offsets
            before = np.bincount(drawn.ravel(), minlength=block * (n + 1)).reshape(block, -1).cumsum(axis=1)
            wins = before.ravel()[below[rng.integers(n, size=(block, n))] + offsets].sum(axis=1)
            deltas.append(2 * wins / n**2 - 1)
        return np.quantile(np.concatenate(deltas), ENDS)

    return Case(
        "Cliff's interval: 1,000 each",
        two_groups(x, y),
        "compare --metric value --by group --interval percentile",
        lambda rows: np.array([rows[0]["delta_low"], rows[0]["delta_high"]]),
        {"SciPy": with_scipy, "NumPy": with_numpy},
        0.005,
    )


def exact_u(rng: np.random.Generator) -> Case:
    x, y = rng.normal(size=200), rng.normal(size=200)

    def with_scipy() -> Floats:
        # SciPy keeps the last table of counts, so a call of another size comes first.
        stats.mannwhitneyu(x[:2], y[:2], method="exact")
        return np.array([stats.mannwhitneyu(x, y, method="exact").pvalue])

    return Case(
        "Exact U: 200 each",
        two_groups(x, y),
        "compare --metric value --by group --method exact",
        lambda rows: np.array([rows[0]["p"]]),
        {"SciPy": with_scipy},
        1e-9,
    )


def best_of(repeats: int, work: Callable[[], T]) -> tuple[float, T]:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def measure(command: list[str], repeats: int) -> tuple[float, float, bytes]:
    """Seconds, peak MiB and output. GNU time reads the peak, since a child of this process would inherit its own."""
    seconds, done = best_of(repeats, lambda: subprocess.run(command, check=True, capture_output=True))
    timed = subprocess.run(["time", "--format=%M", *command], check=True, capture_output=True)
    return seconds, int(timed.stderr.split()[-1]) / 1024, done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", default=str(Path(__file__).parents[1] / "target/release/syrinx-analysis"))
    parser.add_argument("--results", type=Path, action="append", default=[], help="also time this folder's report")
    options = parser.parse_args()

    print("| Job | Ours | Peak memory | Peers | Ratio to the best |\n|---|---:|---:|---|---:|")
    for make in (band, cliff, exact_u):
        case = make(np.random.default_rng(0))
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "data.csv")
            data.write_text(case.csv)
            ours, peak, output = measure([options.binary, *case.arguments.split(), "--format=json", str(data)], 9)
        times = {}
        for name, peer in case.peers.items():
            times[name], theirs = best_of(3, peer)
            np.testing.assert_allclose(case.answer(json.loads(output)), theirs, rtol=0, atol=case.tolerance)
        peers = ", ".join(f"{name} {seconds * 1000:,.0f} ms" for name, seconds in times.items())
        print(f"| {case.name} | {ours * 1000:.1f} ms | {peak:.0f} MiB | {peers} | {min(times.values()) / ours:.1f}x |")

    for results in options.results:
        seconds, peak, _ = measure([options.binary, "report", str(results)], 3)
        page = (results / "report.html").stat().st_size / 1e6
        print(f"Report on {results}: {seconds:.2f} s, {peak:.0f} MiB, a page of {page:.2f} MB")


if __name__ == "__main__":
    main()
