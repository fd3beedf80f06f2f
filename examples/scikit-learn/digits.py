"""Trains scikit-learn's MLP on its digits, with a checkpoint after every epoch."""

import json
import os
import pickle
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

params = json.loads(os.environ["SYRINX_PARAMS"])
images, digits = load_digits(return_X_y=True)
train_x, test_x, train_y, test_y = train_test_split(images / 16, digits, random_state=params["seed"])

saved = Path(os.environ["SYRINX_RUN_DIR"]) / "model.pickle"
fresh = MLPClassifier(
    solver=params["solver"],
    learning_rate_init=params["rate"],
    momentum=params.get("momentum", 0.0),
    random_state=params["seed"],
)
done, model = pickle.loads(saved.read_bytes()) if saved.exists() else (0, fresh)

with open(os.environ["SYRINX_METRICS"], "a", buffering=1) as metrics:
    for epoch in range(done + 1, params["epochs"] + 1):
        model.partial_fit(train_x, train_y, classes=range(10))
        print(json.dumps({"step": epoch, "loss": model.loss_, "accuracy": model.score(test_x, test_y)}), file=metrics)
        saved.with_suffix(".new").write_bytes(pickle.dumps((epoch, model)))
        saved.with_suffix(".new").replace(saved)
        print(json.dumps({"checkpoint": True}), file=metrics)
