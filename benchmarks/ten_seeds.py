"""How often would a study with ten seeds reach each of the song paper's conclusions?

    syrinx run sweeps/song.toml --seeds 1000
    ./do bench ten_seeds results/song

The seeds are cut into separate studies (0 to 9, 10 to 19, and so on), and each is analysed as the paper's was.
"""

import argparse
from pathlib import Path

import duckdb
import numpy as np
from scipy import stats

SEEDS = 10
ALPHA = 0.05
PAIRS_OF_K = 6


class Studies:
    """Each method gives an array with a row for each study."""

    def __init__(self, folder: Path) -> None:
        self.runs = duckdb.read_parquet(str(folder / "runs" / "*.parquet"))
        # A sweep that is under way has more seeds of some conditions than of others.
        fewest = min((count for (count,) in self.runs.aggregate("count(*)", "T, K").fetchall()), default=0)
        self.seeds = fewest - fewest % SEEDS

    def values(self, expression: str, notes: int, rewards: int) -> np.ndarray:
        runs = self.runs.filter(f"T = {notes} and K = {rewards} and seed < {self.seeds}")
        rows = runs.order("seed").select(f"seed, {expression}").fetchall()
        if not rows or [seed for seed, _ in rows] != list(range(self.seeds)):
            raise SystemExit(f"T = {notes}, K = {rewards} needs one run for each seed below {self.seeds or SEEDS}")
        return np.array([value for _, value in rows], dtype=float).reshape(-1, SEEDS)

    def reached(self, notes: int, rewards: int) -> np.ndarray:
        return self.values("episodes_to_criterion is not null", notes, rewards).sum(axis=1)

    def some_reach(self, notes: int, rewards: int) -> np.ndarray:
        return (self.reached(notes, rewards) > 0) & (self.reached(notes, rewards) < SEEDS)

    def final(self, rewards: int) -> np.ndarray:
        return self.values("final_reward", 8, rewards)

    def beats(self, better: int, worse: int) -> np.ndarray:
        """By the two-sided Mann-Whitney test with Bonferroni's adjustment."""
        test = stats.mannwhitneyu(self.final(better), self.final(worse), method="asymptotic", axis=1)
        return (test.pvalue * PAIRS_OF_K < ALPHA) & (test.statistic > SEEDS**2 / 2)

    def exploration_adds_error(self) -> np.ndarray:
        gaps = self.values("note_error - note_error_deterministic", 8, 8)
        return (stats.wilcoxon(gaps, method="exact", axis=1).pvalue < ALPHA) & (np.median(gaps, axis=1) > 0)


def conclusions(studies: Studies) -> list[tuple[str, str, np.ndarray]]:
    """Each with the paper's evidence, and whether each study reaches it."""
    none_reach = np.all([studies.reached(notes, 1) == 0 for notes in (4, 8, 16)], axis=0)
    all_reach = np.all([studies.reached(notes, min(notes, 8)) == SEEDS for notes in (4, 8, 16)], axis=0)
    return [
        ("With K = 1 no seed reaches the criterion, at any T", "0 of 10", none_reach),
        ("With the most rewards every seed does, at any T", "10 of 10", all_reach),
        ("T = 16, K = 2: no seed does", "0 of 10", studies.reached(16, 2) == 0),
        ("T = 16, K = 4: only some do", "3 of 10", studies.some_reach(16, 4)),
        ("T = 4, K = 2: only some do", "2 of 10", studies.some_reach(4, 2)),
        ("T = 4, K = 2: fewer than half do", "2 of 10", studies.reached(4, 2) < SEEDS / 2),
        ("T = 8, K = 2: only some do", "2 of 10", studies.some_reach(8, 2)),
        ("T = 8, K = 4: only some do", "5 of 10", studies.some_reach(8, 4)),
        ("T = 8: K = 8 ends above K = 4", "adjusted p = 0.0011", studies.beats(8, 4)),
        ("T = 8: K = 4 ends above K = 2", "adjusted p = 0.0035", studies.beats(4, 2)),
        ("T = 8: K = 1 and K = 2 show no difference", "p = 0.43", ~(studies.beats(1, 2) | studies.beats(2, 1))),
        ("T = K = 8: the error is lower without exploration", "p = 0.002", studies.exploration_adds_error()),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path, help="the results folder of sweeps/song.toml")
    rows = conclusions(Studies(parser.parse_args().results))
    print("| Conclusion | Published | Studies that reach it | 95% interval (Clopper-Pearson) |\n|---|---|---:|---:|")
    for conclusion, published, held in rows:
        low, high = stats.binomtest(int(held.sum()), len(held)).proportion_ci()
        print(f"| {conclusion} | {published} | {held.sum()} of {len(held)} | {low:.0%} to {high:.0%} |")


if __name__ == "__main__":
    main()
