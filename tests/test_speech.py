"""The speech experiment from corpus to report, on a tiny synthetic corpus."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import BINARIES, ROOT, digest, ends, query, until

TINY = """
experiment = "speech"
seeds = {seeds}
{top}
[params]
corpus = "corpus"
normalise = "speaker"
channels = 4
epochs = 5
loss_function = "cross-entropy"
native_rate = 0.05
fisher_tokens = 100
episodes = 4
tokens_each = 4
{more}
"""
SUPERVISED = '[grid]\nmodel = ["supervised"]\ntokens = ["four", "all"]'


@pytest.fixture(scope="module")
def synthetic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech") / "corpus"
    subprocess.run([BINARIES / "syrinx", "corpus", "synthesise", folder, "--minutes", "1.5"], check=True)
    return folder


@pytest.fixture
def speech(syrinx, synthetic):
    shutil.copytree(synthetic, syrinx.folder / "corpus")
    syrinx.tiny = lambda more="", seeds=1, top="": syrinx.write(TINY.format(more=more, seeds=seeds, top=top))
    return syrinx


def test_the_small_sweep_runs_and_its_report_says_synthetic(speech):
    speech("init", "speech-small")
    smaller = ["corpus=corpus", "channels=4", "epochs=5", "fisher_tokens=20", "episodes=2", "tokens_each=4"]
    ran = speech("run", "speech-small.toml", "--seeds", 2, "--out", speech.out, *(f"--set={it}" for it in smaller))
    page = (speech.out / "report.html").read_text()
    assert "The corpus is synthetic" in page and "The corpus is synthetic" in ran.out()
    assert page.count("<li>Fit to people") == 1 and page.count("</figure>") == 10
    assert speech.query("select count(*), bool_and(synthetic), count(distinct triples) from {runs}") == [(14, True, 1)]
    cells = speech.query("select distinct native, model, coalesce(tokens, 'null') from {runs}")
    rows = [",".join([*cell, "abx", "0.75"]) for cell in cells]
    (speech.out / "human.csv").write_text("\n".join(["native,model,tokens,metric,accuracy", *rows]))
    assert "Not carried out" not in speech("report", speech.out, program="syrinx-analysis").out()
    starts = """select count(*) from {runs} a join {runs} b using (seed)
                where b.native = 'japanese' and b.model = 'none' and a.abx_before = b.abx and a.abx != b.abx"""
    assert speech.query(starts) == [(8,)]
    [(untrained,), (trained,)] = speech.query(
        "select avg(native_accuracy) from {runs} where model = 'none' and native != 'english' group by native order by 1"
    )
    assert untrained < 0.15 and trained > 0.4


def test_each_listener_is_trained_once_and_reaches_its_pupils_on_any_worker(speech):
    speech.tiny(SUPERVISED, seeds=2)
    assert speech.json("plan", "sweep.toml")["runs"] == 8
    coordinator = speech.coordinate()
    workers = [speech.worker(env={"XDG_CACHE_HOME": str(speech.folder / "unused")}) for _ in range(2)]
    for process in [coordinator, *workers]:
        ends(process)
    assert not (speech.folder / "unused").exists(), "workers compute no features"
    assert speech.query("select count(distinct run_worker) from {runs}") == [(2,)]
    assert digest(speech.out) == speech.undisturbed()


def test_a_resume_keeps_the_listeners_and_needs_only_the_corpus_s_content(speech):
    speech.tiny()
    speech.run()
    listener = speech.query("select run_id, run_started::text from {runs}")
    (speech.folder / "corpus").rename(speech.folder / "moved")
    assert speech.json("status", speech.out)["done"] == 1
    speech.write(speech.tiny('[grid]\nmodel = ["none", "dqn"]').read_text().replace('"corpus"', '"moved"'))
    assert "1 kept, 1 to run" in speech.run().log()
    assert speech.query("select run_id, run_started::text from {runs} where model = 'none'") == listener
    assert len(speech.json("summary", speech.out, "--metric", "abx", "--by", "model", program="syrinx-analysis")) == 2

    shutil.rmtree(next((speech.folder / "moved").glob("japanese-*/*")))
    assert "`corpus` was" in speech.run(code=2).log()


def test_an_interrupted_sweep_ends_with_the_same_numbers(speech):
    speech.write(
        speech.tiny('model = "dqn"', top="checkpoint_every = 0.2").read_text().replace("episodes = 4", "episodes = 6")
    )
    for done in [0, 1]:
        process = speech.start_run()
        until(lambda: speech.checkpoints() and speech.json("status", speech.out)["done"] == done)  # noqa: B023
        process.send_signal(signal.SIGINT)
        ends(process, 130)
    speech.run()
    assert digest(speech.out) == speech.undisturbed()


def test_a_failed_listener_fails_its_pupils_with_the_reason(speech):
    speech.write(speech.tiny(SUPERVISED, top="retries = 0\ntimeout = 0.001").read_text())
    log = speech.run(code=1).log()
    assert "4 runs failed" in log
    errors = speech.query("select error from {failures} where attempt = 0")
    assert len(errors) == 2 and all("which failed: it ran past its timeout" in error for (error,) in errors)
    speech.tiny(SUPERVISED)
    speech.run()


def test_damaged_weights_are_never_learned_from_and_forgetting_a_listener_forgets_its_pupils(speech):
    # Wide enough for the weights to be a file of their own.
    speech.write(
        speech.tiny('[grid]\nmodel = ["supervised"]\newc = [1]')
        .read_text()
        .replace("channels = 4\nepochs = 5", "channels = 24\nepochs = 1")
    )
    speech.run()
    [weights] = speech.out.glob("artifacts/*/weights.safetensors")
    with weights.open("r+b") as file:
        file.seek(500_000)
        file.write(b"\0\0\0\1")
    speech.write((speech.folder / "sweep.toml").read_text().replace("[1]", "[1, 2]"))
    assert "weights.safetensors is damaged; `syrinx forget" in speech.run(code=1).log()
    assert "is damaged" in speech("artifacts", speech.out, "--to", "copies", code=1).log()
    assert "Moved 2 runs" in speech("forget", speech.out, weights.parent.name).log()


def test_stronger_consolidation_keeps_more_native_accuracy(speech):
    more = '[grid]\nmodel = ["supervised"]\newc = [0, 1e6]'
    speech.write(
        speech.tiny(more, seeds=2)
        .read_text()
        .replace("episodes = 4\ntokens_each = 4", "episodes = 150\ntokens_each = 16")
    )
    speech.run()
    kept = speech.query("select list(native_accuracy order by ewc) from {runs} where ewc is not null group by seed")
    assert all(strong > free + 0.05 for ([free, strong],) in kept), kept


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            ["test_speakers=english-synthetic/s1", "training_speakers=english-synthetic"],
            "english-synthetic/s1 is in both training and test",
        ),
        (["validation_speakers=S6"], "is in both validation and test"),
        (["test_speakers=s1"], "may be english-synthetic/s1 or japanese-synthetic/s1"),
        (["test_speakers=englsh-synthetic"], "did you mean english-synthetic?"),
        (["validation_speakers=japanese-synthetic"], "no Japanese speaker is left"),
        (["native=none", "model=dqn"], "only be taught to a native listener"),
        (["corpus=nowhere"], "nowhere"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(speech, settings, message):
    speech.tiny()
    assert message in speech.run(*(f"--set={it}" for it in settings), code=2).log()
    assert not speech.out.exists()


def test_a_sweep_without_a_corpus_says_how_to_get_one(syrinx):
    assert "syrinx corpus synthesise" in syrinx("run", ROOT / "sweeps" / "speech.toml", code=2).log()


def test_one_point_trains_its_listener_first(speech):
    speech.tiny(SUPERVISED)
    ran = speech("run", "sweep.toml", "--one", "--format", "json")
    assert ran.log().count("It needs") == 2 and '"abx_before": 0.' in ran.out()


@pytest.mark.skipif("SYRINX_SPEECH" not in os.environ, reason="SYRINX_SPEECH names no folder of real recordings")
def test_real_recordings_teach_an_english_listener_to_tell_r_from_l(speech):
    speech.tiny('[grid]\nnative = ["none", "english"]')
    speech.run(f"--set=corpus={Path(os.environ['SYRINX_SPEECH']).resolve()}", "--set=epochs=2")
    [(english,), (untrained,)] = query(speech.out, "select abx from {runs} order by native")
    assert english > untrained + 0.1
