"""The torch engines beside eager PyTorch, on one core or on one GPU.

    ./do bench torch_engines [--device cuda] [--only song|alien] [--scale 4]

Both sides are timed by the clock. Syrinx's time is the `run_seconds` of a real sweep, so it includes starting libtorch,
the test and the report; the peers' is their training loop alone, after a warm-up.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet
import torch

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "benchmarks" / "peers"))


def ours(arguments: argparse.Namespace, experiment: str, seeds: int, unit: str, **parameters: object) -> float:
    """Microseconds for each of a sweep's episodes or updates."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sweep.toml").write_text(f'experiment = "{experiment}"\nseeds = {seeds}\n')
        command = [arguments.syrinx, "run", "sweep.toml", "--no-report", "--slots=1", f"--device={arguments.device}"]
        command += [f"--set={name}={value}" for name, value in parameters.items()]
        ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if ran.returncode:
            sys.exit(ran.stderr)
        runs = pyarrow.parquet.read_table(Path(folder, "results/sweep/runs")).to_pydict()
    assert all(device.startswith(arguments.device) for device in runs["run_device"])
    return 1e6 * sum(runs["run_seconds"]) / sum(runs[unit])


def theirs(arguments: argparse.Namespace, train: Callable[[int], int], episodes: int) -> float:
    """The same for a peer. `train` takes a number of episodes, and returns how many units of work that was."""
    train(1)
    start = time.perf_counter()
    units = train(episodes)
    if arguments.device == "cuda":
        torch.cuda.synchronize()
    return 1e6 * (time.perf_counter() - start) / units


def show(case: str, unit: str, syrinx: float, peer: float) -> None:
    print(f"| {case} | {unit} | {syrinx:,.1f} | {peer:,.0f} | {peer / syrinx:.1f}x |", flush=True)


def song(arguments: argparse.Namespace) -> None:
    import song_torch

    peer = theirs(arguments, lambda episodes: len(song_torch.train(8, 8, episodes, 0)), 450)
    for seeds in [1, 64] if arguments.device == "cpu" else [1, 64, 1024]:
        episodes = arguments.scale * (3000 if seeds == 1 else 1000)
        show(
            f"song, {seeds} seeds",
            "episode",
            ours(arguments, "song", seeds, "episodes", engine="torch", episodes=episodes),
            peer,
        )


def alien(arguments: argparse.Namespace) -> None:
    import alien_torch

    # Leaves out the peer's test, which would weigh on so short a run.
    alien_torch.play = lambda *_: False
    sounds = alien_torch.stimuli("experimental")
    # After the first episode both play greedily, as they do for most of a full run.
    decay = 0.001
    for model, train, episodes, peer_episodes in [
        ("dqn", alien_torch.train_dqn, 10, 2),
        ("supervised", alien_torch.train_supervised, 1000, 100),
    ]:

        def updates(episodes: int, train: Callable = train) -> int:
            return train(
                sounds, argparse.Namespace(episodes=episodes, epsilon_decay=decay, shots="many", verbose=False)
            )[1]

        peer = theirs(arguments, updates, peer_episodes)
        settings = {"model": model, "episodes": arguments.scale * episodes} | (
            {"epsilon_decay": decay} if model == "dqn" else {}
        )
        for seeds in [1] if arguments.device == "cpu" else [1, 10]:
            show(
                f"alien, {model}, {seeds} seeds", "update", ours(arguments, "alien", seeds, "updates", **settings), peer
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", choices=["song", "alien"])
    parser.add_argument("--scale", type=int, default=1, help="make Syrinx's runs this many times as long")
    parser.add_argument("--syrinx", type=lambda path: Path(path).resolve(), default=ROOT / "target/release/syrinx")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.device == "cuda":
        # `set_default_device` would slow the peers, by passing each of their calls through Python once more.
        torch.set_default_tensor_type("torch.cuda.FloatTensor")
    print("| case | unit | Syrinx, µs | eager PyTorch, µs | ratio |\n|---|---|---|---|---|")
    for benchmark in [song, alien]:
        if arguments.only in [None, benchmark.__name__]:
            benchmark(arguments)


if __name__ == "__main__":
    main()
