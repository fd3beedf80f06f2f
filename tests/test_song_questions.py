"""The song paper's open questions, from the sweep file to the report."""

import subprocess
import sys
import tomllib

import pytest
from harness import ROOT, ends, query

QUESTIONS = sorted(ROOT.glob("sweeps/song-*.toml"))


def test_runs_from_before_the_questions_keep_their_ids_and_numbers(syrinx):
    syrinx.song(seeds=1)
    syrinx.run()
    assert syrinx.query("select run_id, final_reward from {runs} order by K") == [
        ("6de9f0622477d2eed893354300a48da9", -8.944012684822082),
        ("cd035fcbd32619e9573e41d810332fc2", -8.87046106338501),
    ]
    syrinx.song(seeds=1, grid='K = [1, 2]\nadvantage = ["td", "mc"]\nreward_probability = [1, 0.5]')
    assert "2 kept, 6 to run" in syrinx.run().log()


def test_a_hit_that_is_always_paid_is_the_game_as_it_was(syrinx):
    syrinx.write("""
        experiment = "alien"
        params = { episodes = 2, repeats = 1, test_episodes = 2 }
        grid = { model = ["dqn", "supervised"], reward_probability = [1, 0.5] }
    """)
    syrinx.run("--device", "cpu", "--slots", 1)
    rows = syrinx.query("select reward_probability, run_id from {runs} order by all")
    assert rows[1:] == [(1, "ff067947ab9c1e09cb4f3351e8b2f737"), (None, "a42ed16ed49c556972050a14150dd8bb")]
    losses = "select count(distinct loss) from {curves} join {runs} using (run_id) where model = 'dqn' and episode = 2"
    assert syrinx.query(losses) == [(2,)]


def test_what_does_not_apply_is_null_and_runs_once(syrinx):
    grid = 'K = [2]\nmodel = ["ppo", "a2c", "reinforce"]\nadvantage = ["td", "gae"]\ngae_lambda = [0.5, 0.9]\nepochs = [2, 3]'
    syrinx.song(seeds=1, episodes=20, grid=grid + "\ntutor_seed = [0, 1]")
    syrinx.run()
    applied = """select model, count(*), count(distinct final_reward), count(advantage), count(gae_lambda), count(epochs),
                 count(clip), count(targets), count(critic_learning_rate), count(baseline_rate), count(tutor_seed)
                 from {runs} group by model order by model"""
    assert syrinx.query(applied) == [
        ("a2c", 3, 3, 3, 2, 0, 0, 0, 3, 0, 0),
        ("ppo", 6, 6, 6, 4, 6, 6, 6, 6, 0, 0),
        ("reinforce", 1, 1, 0, 0, 0, 0, 0, 0, 1, 0),
    ]


def test_a_file_of_our_ramp_gives_its_numbers_on_a_remote_worker_under_both_engines(syrinx):
    notes = ["-1,0", "−0,5", "0", "0,5", "1"]
    table = syrinx.write("Bird 7\n\nnote;a;b\n" + "".join(f"{n};{x};{x}\n" for n, x in enumerate(notes)), "song.csv")
    syrinx.write("""
        experiment = "song"
        params = { T = 5, K = 5, dims = 2, episodes = 20 }
        grid.engine = ["native", "torch"]
    """)
    syrinx.run("--out", "ours", "--device", "cpu", "--slots", 1)
    coordinator = syrinx.coordinate("--set", "tutor_file=song.csv")
    ends(syrinx.worker("--device", "cpu"))
    ends(coordinator)
    curves = "select engine, episode, reward from {curves} join {runs} using (run_id) order by all"
    assert syrinx.query(curves) == query(syrinx.folder / "ours", curves) and syrinx.count("curves") == 40
    assert syrinx.query("select distinct tutor, tutor_amplitude from {runs}") == [(None, None)]

    for text, expected in [
        (table.read_text().replace("3;0,5", "3;high"), 'line 7 has "high" in column 2'),
        ("0.1,0.2\n" * 4, "set T = 4 and dims = 2"),
        ("0.1,0.2\n" * 600_000, "larger than the 4 MiB"),
    ]:
        table.write_text(text)
        refusal = syrinx.run("--set", "tutor_file=song.csv", "--out", "bad", code=2).log()
        assert "song.csv" in refusal and expected in refusal
        assert not (syrinx.folder / "bad").exists()


@pytest.mark.parametrize("sweep", QUESTIONS, ids=lambda path: path.stem)
def test_each_ready_sweep_carries_out_its_whole_analysis(syrinx, sweep):
    syrinx("run", sweep, "--seeds", 2, "--set", "episodes=60", "--out", syrinx.out)
    analysis = tomllib.loads(sweep.read_text())["analysis"]
    sections = {section["name"] for kind in analysis.values() if isinstance(kind, list) for section in kind}
    assert {path.stem for path in (syrinx.out / "report").iterdir()} >= sections != set()


def test_ten_seed_studies_are_counted_from_the_papers_grid(syrinx):
    # Nobody reaches the criterion in 60 episodes, and exploration always adds to the error.
    syrinx(
        "run", ROOT / "sweeps" / "song.toml", "--seeds", 20, "--set", "episodes=60", "--out", syrinx.out, "--no-report"
    )
    command = [sys.executable, ROOT / "benchmarks" / "ten_seeds.py", syrinx.out]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    counts = {cells[1].strip(): cells[3].strip() for cells in (line.split("|") for line in lines[2:])}
    assert counts["With K = 1 no seed reaches the criterion, at any T"] == "2 of 2"
    assert counts["With the most rewards every seed does, at any T"] == "0 of 2"
    assert counts["T = K = 8: the error is lower without exploration"] == "2 of 2"
