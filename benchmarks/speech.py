"""Speech training and ABX beside eager PyTorch, on one core.

    ./do bench speech CORPUS [--channels 8]

CORPUS is laid out as peers/speech_torch.py reads it. Syrinx's time for an update is from the `run_seconds` of a real
sweep, less that of an untrained listener, which is only tested. The peer's is its training loop alone.
"""

import argparse
import copy
import random
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path
from typing import Any

import numpy
import pyarrow.parquet
import safetensors.numpy
import safetensors.torch
import torch
from torch import nn
from torch.nn import functional as F

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "benchmarks" / "peers"))

import alien_torch
import speech_torch as peer

SWEEP = """
experiment = "speech"
[params]
normalise = "speaker"
loss_function = "cross-entropy"
native_rate = 0.02
epochs = 1
fisher_tokens = 1
test_speakers = "bdl"
episodes = 2
tokens_each = 16
epsilon_decay = 0.001
[[union]]
native = "none"
[[union]]
model = "dqn"
tokens = ["four", "all"]
"""


def ours(arguments: argparse.Namespace, folder: Path) -> dict[str, dict[str, Any]]:
    """Each run's row, by its tokens or its native language."""
    (folder / "sweep.toml").write_text(SWEEP)
    syrinx, corpus = arguments.binaries / "syrinx", arguments.corpus
    options = [f"--set=corpus={corpus}", f"--set=channels={arguments.channels}", "--slots=1", "--device=cpu"]
    for command in [["run", "sweep.toml", "--no-report", *options], ["artifacts", "results/sweep", "--to", "files"]]:
        ran = subprocess.run([syrinx, *command], cwd=folder, capture_output=True, text=True, check=False)
        if ran.returncode:
            sys.exit(ran.stderr)
    rows = pyarrow.parquet.read_table(folder / "results/sweep/runs").to_pylist()
    return {row["tokens"] or row["native"]: row for row in rows}


def plain_dqn(listener: nn.Module, nodes: int, sounds: torch.Tensor, updates: int) -> float:
    """Seconds for an update of greedy play on `sounds`, as many of each category, under consolidation."""
    head = nn.Sequential(nn.Linear(nodes + 8, 40), nn.Softplus(), nn.Linear(40, 3), nn.Softplus())
    online = nn.ModuleList([listener, head])
    target, optimiser = copy.deepcopy(online).eval(), torch.optim.SGD(online.parameters(), 0.1)
    springs = [(weight, weight.detach().clone(), torch.full_like(weight, 1e-6)) for weight in listener.parameters()]

    def values(net: nn.ModuleList, tokens: torch.Tensor, facings: torch.Tensor) -> torch.Tensor:
        return net[1](torch.cat([net[0](sounds[tokens]), F.one_hot(facings, 8)], 1))

    memory: deque[tuple[int, ...]] = deque(maxlen=10_000)
    token, facing, start = 0, 0, 0.0
    for step in range(-peer.BATCH - 5, updates):
        start = time.perf_counter() if step == 0 else start
        with torch.no_grad():
            action = int(values(online.eval(), torch.tensor([token]), torch.tensor([facing])).argmax())
        turned, hit = alien_torch.act(facing, action, 4 * token // len(sounds))
        following = random.randrange(len(sounds)) if hit or step % 8 == 0 else token
        memory.append((token, facing, action, hit, following, turned))
        token, facing = following, turned
        if len(memory) >= peer.BATCH:
            s, f, a, r, s2, f2 = torch.tensor(random.sample(memory, peer.BATCH)).T
            with torch.no_grad():
                goal = r + 0.9 * values(target, s2, f2).amax(1)
            optimiser.zero_grad()
            loss = F.smooth_l1_loss(values(online.train(), s, f).gather(1, a[:, None])[:, 0], goal)
            (loss + sum((fisher * (weight - old) ** 2).sum() for weight, old, fisher in springs)).backward()
            optimiser.step()
    return (time.perf_counter() - start) / updates


def abx(arguments: argparse.Namespace, folder: Path, name: str, tokens: list[Any], activations: torch.Tensor) -> None:
    """Both are given the same activations."""
    phones = {phone: place for place, phone in enumerate({phone for token in tokens for phone in token.context})}
    items = numpy.array([[*map(phones.get, token.context), token.phone == "L"] for token in tokens], numpy.uint32)
    safetensors.numpy.save_file({"items": items, "activations": activations.numpy()}, folder / "abx")
    printed = subprocess.check_output([arguments.binaries / "examples" / "abx_timing", folder / "abx"])
    score, triples, seconds = map(float, printed.split())
    heard = [token._replace(features=row) for token, row in zip(tokens, activations)]
    start = time.perf_counter()
    expected = peer.abx(nn.Flatten(), heard)
    show(f"ABX, {name}, {triples:,.0f} triples", seconds, time.perf_counter() - start)
    assert abs(score - expected) <= 0.0005, (score, expected)


def show(case: str, syrinx: float, pytorch: float) -> None:
    print(f"| {case} | {1e3 * syrinx:,.1f} | {1e3 * pytorch:,.1f} | {pytorch / syrinx:.1f}x |", flush=True)


def compare(arguments: argparse.Namespace, folder: Path) -> None:
    runs = ours(arguments, folder)
    update = {
        name: (run["run_seconds"] - runs["none"]["run_seconds"]) / (run["updates"] or 1) for name, run in runs.items()
    }
    japanese = peer.by_speaker(peer.load(arguments.corpus, "japanese"))
    english = peer.by_speaker(peer.load(arguments.corpus, "english"))
    phones = sorted({token.phone for token in japanese})
    x, y = peer.stack(japanese), torch.tensor([phones.index(token.phone) for token in japanese])
    net, batches = peer.network(arguments.channels, len(phones)), torch.randperm(len(x)).split(peer.BATCH)
    peer.fit(net, x, y, batches[:10], 0.02, loss=peer.cross_entropy)
    start = time.perf_counter()
    peer.fit(net, x, y, batches[:200], 0.02, loss=peer.cross_entropy)
    print("| case | Syrinx, ms | eager PyTorch, ms | ratio |\n|---|---|---|---|")
    show("an update of native training", update["japanese"], (time.perf_counter() - start) / 200)
    for name, count in [("four", 16), ("all", 2000)]:
        listener = peer.network(arguments.channels, len(phones) + 2)
        show(
            f"an update of DQN, {name} tokens",
            update[name],
            plain_dqn(listener, len(phones) + 2, peer.stack(english[:count]), 150),
        )

    stored = safetensors.torch.load_file(folder / "files" / runs["japanese"]["run_id"] / "weights.safetensors")
    net.load_state_dict({name: stored.get(name, own) for name, own in net.state_dict().items()})
    liquids = [token for token in english if token.phone in ("R", "L")]
    held_out = [token for token in liquids if token.speaker == peer.HELD_OUT]
    for name, tokens in [("the test speaker", held_out), ("all speakers as one", liquids)]:
        with torch.no_grad():
            abx(arguments, folder, name, tokens, net.eval()(peer.stack(tokens)))
    print(
        f"From the audio, with Syrinx's weights: ABX {runs['japanese']['abx']:.4f}; the peer's {peer.abx(net, held_out)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=lambda path: Path(path).resolve())
    parser.add_argument("--channels", type=int, default=32)
    parser.add_argument("--binaries", type=lambda path: Path(path).resolve(), default=ROOT / "target/release")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        compare(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
