"""Makes a tiny corpus here, and the features that torchaudio gives for it, which src/tests/torchaudio.rs compares.

pip install numpy soundfile torch==2.11.0 torchaudio==2.11.0 && python corpus/reference/make.py
"""

import json
from pathlib import Path

import numpy as np
import soundfile
import torch
import torchaudio
from torchaudio.functional import compute_deltas, resample

HERE = Path(__file__).resolve().parent
MFCC = torchaudio.transforms.MFCC(
    16_000, 13, log_mels=True, melkwargs={"n_fft": 400, "hop_length": 160, "n_mels": 40}
).double()
SECONDS = 0.26
# Each speaker's file, rate, channels and phones. The first and last windows reach past the file's ends.
RECORDINGS = {
    "a/plain.wav": (16_000, 1, [(0.0, 0.04, "R"), (0.04, 0.2101, "AA"), (0.2101, SECONDS, "L")]),
    "b/down.flac": (44_100, 2, [(0.1, 0.2, "R")]),
    "c/up.flac": (11_025, 1, [(0.1, SECONDS, "R")]),
}


def signal(rate: int, channels: int) -> np.ndarray:
    """A chirp, a tone that swells, a click and noise, so that every band and frame differs."""
    t = np.arange(round(SECONDS * rate))[:, None] / rate
    chirp = 0.3 * np.sin(2 * np.pi * (100 * t + 0.8 * rate * t**2))
    tone = t * np.sin(2 * np.pi * 440 * t * np.arange(1, channels + 1))
    click = 0.3 * (np.abs(t - 0.15) < 0.0002)
    return chirp + tone + click + np.random.default_rng(rate).normal(0, 0.003, tone.shape)


def features(path: Path, phones: list[tuple[float, float, str]]) -> torch.Tensor:
    samples, rate = soundfile.read(path, always_2d=True)
    wave = torch.from_numpy(samples).mean(1)
    # Padded first, by a whole number of samples at both rates, so that the filter's ringing past the end is kept.
    wave = resample(torch.nn.functional.pad(wave, (0, rate)), rate, 16_000, lowpass_filter_width=32, rolloff=0.96)
    wave = torch.nn.functional.pad(wave, (1600, 0))
    middles = [int((start + end) * 8000 + 1e-4) for start, end, _ in phones]
    cepstra = MFCC(torch.stack([wave[middle : middle + 3200] for middle in middles]))
    return torch.cat([cepstra, compute_deltas(cepstra), compute_deltas(compute_deltas(cepstra))], 1)


def main() -> None:
    tokens = []
    for name, (rate, channels, phones) in RECORDINGS.items():
        path = HERE / "english" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, signal(rate, channels), rate, "PCM_16")
        path.with_suffix(".lab").write_text("".join(f"{start} {end} {phone}\n" for start, end, phone in phones))
        tokens.append(features(path, phones))
    deviation, mean = torch.std_mean(tokens[0][:, :, 10], 0)
    rows = [mean, deviation, *torch.cat(tokens).flatten(1)]
    lines = ",\n".join(json.dumps(row.numpy().round(5).tolist(), separators=(",", ":")) for row in rows)
    (HERE / "expected.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
