"""Fits a line by gradient descent, and reports to Syrinx. It needs nothing but Python."""

import argparse
import json
import os
import random
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--momentum", type=float, default=0.0)
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()


def report(**metrics: float) -> None:
    """A line with `step` is a row of the curve; one without gives final metrics."""
    with open(os.environ["SYRINX_METRICS"], "a") as file:
        print(json.dumps(metrics), file=file)


# What is left in this folder is kept. After an interruption it is as it was at the last checkpoint.
saved = Path(os.environ["SYRINX_RUN_DIR"]) / "state.json"
done, slope, velocity = json.loads(saved.read_text()) if saved.exists() else (0, 0.0, 0.0)

for step in range(done + 1, args.steps + 1):
    draw = random.Random(f"{args.seed} {step}")
    x = draw.gauss(0, 1)
    miss = slope * x - (3 * x + draw.gauss(0, 0.5))
    velocity = args.momentum * velocity + miss * x
    slope -= args.lr * velocity
    report(step=step, loss=miss**2)
    if step % 50 == 0:
        # Saving under another name and renaming never leaves half a file.
        saved.with_suffix(".new").write_text(json.dumps([step, slope, velocity]))
        saved.with_suffix(".new").replace(saved)
        report(checkpoint=True)

report(error=abs(slope - 3))
print(f"the slope is {slope:.3f}")
