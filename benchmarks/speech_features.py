"""Speech features beside torchaudio's, in CPU time for each token, and their cost on a large corpus.

    ./do bench speech_features [--corpus DIR] [--hours 20] [--only peer|large]

DIR has english-*/SPEAKER/*.flac with labels that the peer reads; without it, a synthetic corpus is turned into FLAC.
Syrinx's time is the whole process from an empty cache (digest, decoding, features, moments and writing), plus reading
every token back. The peer's is its `load` alone, after a warm-up. Each is the least of three, taken in turns.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
SYRINX = ROOT / "target" / "release" / "syrinx"
READ = ROOT / "target" / "release" / "examples" / "read_features"
sys.path.insert(0, str(ROOT / "benchmarks" / "peers"))


class Cost(NamedTuple):
    output: str
    seconds: float
    cpu_seconds: float
    mebibytes: float


def measure(cache: Path, *command: object) -> Cost:
    start = time.perf_counter()
    environment = {**os.environ, "XDG_CACHE_HOME": str(cache)}
    with subprocess.Popen(list(map(str, command)), env=environment, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return Cost(output.strip(), time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def token_count(features: str) -> int:
    return int(np.fromfile(features, "<u8", 1, offset=os.path.getsize(features) - 24)[0])


def beside_peer(corpus: Path | None, scratch: Path) -> None:
    import soundfile
    import speech_torch
    import torch

    torch.set_num_threads(1)
    if corpus is None:
        corpus = scratch / "synthetic"
        measure(scratch, SYRINX, "corpus", "synthesise", corpus, "--minutes=80")
        for wav in corpus.glob("english-*/*/*.wav"):
            soundfile.write(wav.with_suffix(".flac"), *soundfile.read(wav, dtype="int16"))
            wav.unlink()
    english = scratch / "english"
    english.mkdir()
    for source in corpus.glob("english-*"):
        (english / source.name).symlink_to(source.resolve())
    speech_torch.features(torch.zeros(32, 3200))
    ours, theirs, reads = [], [], []
    for attempt in range(3):
        start = time.process_time()
        tokens = speech_torch.load(english, "english")
        theirs.append(1e6 * (time.process_time() - start) / len(tokens))
        prepared = measure(scratch / f"cache-{attempt}", SYRINX, "corpus", "prepare", english)
        assert token_count(prepared.output) == len(tokens)
        reads.append(float(measure(scratch, READ, prepared.output).output))
        ours.append(1e6 * prepared.cpu_seconds / len(tokens) + reads[-1])
    print(f"{len(tokens):,} tokens; CPU microseconds for each: peer {min(theirs):.1f}, Syrinx {min(ours):.1f}")
    print(f"(of which reading {min(reads):.1f}): {min(theirs) / min(ours):.1f}x")
    # Where a float lands just under a whole sample, the peer's `int` falls one short. Syrinx's does not.
    speech_torch.int = lambda value: int(value + 1e-4)
    sample = torch.stack([it.features[:13].flatten() for it in speech_torch.load(english, "english")[::20]])
    cepstra = torch.from_numpy(np.fromfile(prepared.output, "<f4", len(tokens) * 274).reshape(-1, 274)[:, :273])
    # The two order their tokens differently, so each of the peer's is matched to the nearest of ours.
    error = (cepstra[torch.cdist(sample, cepstra).argmin(1)] - sample).abs().max()
    print(f"Largest difference in the cepstra of {len(sample):,} tokens: {error:.5f}")


def large(hours: float, scratch: Path) -> None:
    corpus, cache = scratch / "large", scratch / "cache"
    steps = {"synthesise": measure(cache, SYRINX, "corpus", "synthesise", corpus, f"--minutes={60 * hours}")}
    # A digest is remembered only once the files have settled.
    time.sleep(3)
    for name in ["digest", "digest again", "prepare", "prepare again", "describe"]:
        steps[name] = measure(cache, SYRINX, "corpus", name.split()[0], corpus)
    features = steps["prepare"].output
    steps["read every token"] = measure(cache, READ, features)
    print(f"{hours} hours, {token_count(features):,} tokens, {os.path.getsize(features) / 1e6:,.0f} MB of features")
    print("| Step | Seconds | CPU seconds | Peak MiB |\n|---|--:|--:|--:|")
    for name, cost in steps.items():
        print(f"| {name} | {cost.seconds:.2f} | {cost.cpu_seconds:.2f} | {cost.mebibytes:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--hours", type=float, default=20)
    parser.add_argument("--only", choices=["peer", "large"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # First, because a child's peak memory starts from this process's, which torch would swell.
        if arguments.only != "peer":
            large(arguments.hours, Path(scratch))
        if arguments.only != "large":
            beside_peer(arguments.corpus, Path(scratch))


if __name__ == "__main__":
    main()
