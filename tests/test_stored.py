"""What users have stored opens in every later release. The folders in stored/ are never written again: add new ones.

All are of one sweep. The interrupted ones were killed with a shard in the inbox and a run at its checkpoint.
"""

import shutil

import pytest
from harness import ROOT, digest, query

STORED = ROOT / "tests" / "stored"
FINISHED = STORED / "format-1-finished"
NUMBERS = "select run_id, seed, K, final_reward from {runs} order by all"


@pytest.mark.parametrize("stored", sorted(STORED.iterdir()), ids=lambda path: path.name)
def test_a_stored_folder_opens_resumes_and_is_analysed(syrinx, stored):
    shutil.copytree(stored, syrinx.out)
    shutil.copy(stored / "sweep.toml", syrinx.folder)
    published = syrinx.query("select run_id, run_started::text from {runs}")
    status = syrinx.json("status", syrinx.out, code=0)
    assert status["runs"] == 8 and not status["damaged"] and len(published) > 0
    assert status["done"] == 8 if stored == FINISHED else len(published) < status["done"] < 8

    assert f"{status['done']} kept" in syrinx("run", "sweep.toml").log()
    assert set(published) <= set(syrinx.query("select run_id, run_started::text from {runs}"))
    assert (
        not (syrinx.out / "set-aside").exists() and "8 runs in 2 conditions" in (syrinx.out / "report.html").read_text()
    )
    assert syrinx.query(NUMBERS) == query(FINISHED, NUMBERS)
    assert digest(syrinx.out) == syrinx.undisturbed()

    summary = syrinx.json("summary", syrinx.out, "--metric", "final_reward", "--by", "K", program="syrinx-analysis")
    means = query(FINISHED, "select avg(final_reward) from {runs} group by K order by K")
    assert [row["value"] for row in summary] == pytest.approx([mean for (mean,) in means])
    syrinx("artifacts", syrinx.out, "--to", "copies")
    assert len(list((syrinx.folder / "copies").glob("*/weights.safetensors"))) == 8
