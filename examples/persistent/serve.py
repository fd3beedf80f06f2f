"""Estimates pi, run after run."""

import json
import random
import sys


def train(points: int, seed: int) -> dict[str, float]:
    draw = random.Random(seed)
    return {"pi": 4 * sum(draw.random() ** 2 + draw.random() ** 2 < 1 for _ in range(points)) / points}


for line in sys.stdin:
    run = json.loads(line)
    with open(run["metrics"], "a") as metrics:
        print(json.dumps(train(**run["params"])), file=metrics)
    print(run["done"], flush=True)
