"""The manual's commands, queries, sweeps and links."""

import re
import shlex
import shutil
import tomllib

import duckdb
import pytest
from harness import ROOT, Syrinx

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# These wait for other machines or for the reader, or take minutes. Their options are checked, and other tests run them.
NOT_RUN = re.compile(
    r"--on |--listen|--serve|--watch|worker |stop |--seeds \d{3}|speech|alien|song-|until-decided|^syrinx run song.toml"
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    """Each line's calls of our programs, without redirections."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").replace("./do run", "syrinx run").splitlines()
    lines = [line.replace("cargo run --release -- ", "syrinx ") for line in lines]
    calls = [shlex.split(call.split(" > ")[0], comments=True) for line in lines for call in line.split(" && ")]
    return [call for call in calls if call[:1] in (["syrinx"], ["syrinx-analysis"])]


@pytest.fixture(scope="module")
def song(tmp_path_factory):
    syrinx = Syrinx(tmp_path_factory.mktemp("docs"))
    syrinx("run", ROOT / "sweeps" / "song.toml", "--no-report")
    return syrinx.folder / "results"


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_the_commands_work_in_the_order_given(syrinx, song, page):
    shutil.copytree(ROOT / "sweeps", syrinx.folder / "sweeps")
    shutil.copytree(song, syrinx.folder / "results")
    rows = [f"{model},{condition},{score}" for model in "ab" for condition in "xy" for score in (1, 2, 4)]
    syrinx.write("\n".join(["model,condition,score", *rows]), "scores.csv")
    for program, *arguments in commands(page):
        only_parsed = NOT_RUN.search(" ".join([program, *arguments]))
        shorter = ["--minutes", "1"] if "synthesise" in arguments else []
        syrinx(*arguments, *(["--help"] if only_parsed else shorter), program=program)
        for sweep in [argument for argument in arguments if argument.startswith("sweeps/")]:
            assert (ROOT / sweep).exists()


def test_an_option_that_does_not_exist_is_noticed_even_with_help(syrinx):
    syrinx("run", "sweep.toml", "--partitions", "compute", "--help", code=2)


def test_the_queries_give_rows(song, monkeypatch):
    monkeypatch.chdir(song.parent)
    queries = [
        it for page in PAGES for block in blocks(page, "sql") for it in block.split(";") if "results/song/" in it
    ]
    assert len(queries) >= 3 and all(duckdb.sql(query).fetchall() for query in queries)


def test_the_toml_examples_are_toml_and_the_whole_sweeps_plan(syrinx):
    examples = [block for page in PAGES for block in blocks(page, "toml")]
    sweeps = [example for example in examples if tomllib.loads(example).get("experiment") in ("song", "alien")]
    assert sweeps
    for sweep in sweeps:
        assert syrinx.json("plan", syrinx.write(sweep))["runs"] > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], path
