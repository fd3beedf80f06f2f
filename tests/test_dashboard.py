"""The live page: over HTTP, and in Chromium where that is installed."""

import http.client
import json
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import urllib.parse

import psutil
import pytest
from harness import BINARIES, ends, files, until
from playwright.sync_api import expect, sync_playwright
from test_command import python
from test_seeds import sweep

HOSTILE = "<img src=x onerror=alert(1)></svg><script>alert(2)</script>"

# A run ends when the test makes its gate, or the gate `all`.
GATED = f"""
while not any(Path(gate).exists() for gate in ["all", f"gate-{{seed}}"]):
    time.sleep(0.01)
if params["arm"] != "plain" and seed == 1:
    print("\\n".join(map(str, range(200))), {HOSTILE!r})
    sys.exit(3)
for step in range(5):
    report(step=step, loss=step * params["rate"] + seed)
"""


def gated(syrinx):
    grid = f'seeds = 5\nretries = 0\n[grid]\narm = ["plain", {json.dumps(HOSTILE)}]\nrate = [1, 2]\n'
    python(syrinx, GATED, grid)
    return syrinx.start_run("--dashboard", "--slots", 20)


def release(syrinx, *gates):
    for gate in gates:
        (syrinx.folder / (gate if gate == "all" else f"gate-{gate}")).touch()


class Page:
    """The page that a process serves."""

    def __init__(self, syrinx, process):
        self.file = syrinx.folder / until(lambda: re.search(r"cat (\S+\.url)\n", process.log()))[1]
        self.url = self.file.read_text().strip()
        address = urllib.parse.urlsplit(self.url)
        self.port, self.token = address.port, address.path.strip("/")

    def request(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def get(self, name):
        response = self.request(f"/{self.token}/{name}")
        assert response.status == 200, response.text
        return json.loads(response.text)

    def state(self, **expected):
        def reached():
            state = self.get("state")
            return "map" in state and expected.items() <= state["status"].items() and state

        return until(reached)

    def figures(self, runs):
        return until(lambda: (drawn := self.get("figures")) and drawn["runs"] == runs and drawn)


def serve(syrinx, *arguments, **options):
    process = syrinx.start("status", syrinx.out, "--serve", *arguments, **options)
    return process, Page(syrinx, process)


def test_only_the_token_opens_the_page_and_only_on_loopback(syrinx):
    syrinx.song()
    syrinx.run()
    before = files(syrinx.out)
    process, page = serve(syrinx)
    [listening] = [it for it in psutil.Process(process.pid).net_connections() if it.status == "LISTEN"]
    assert listening.laddr == ("127.0.0.1", page.port)
    assert page.token not in process.log() + process.out() and page.file.stat().st_mode & 0o777 == 0o600

    nearly = page.token[:-1] + ("0" if page.token[-1] != "0" else "1")
    for path in ["/", "/state", "/main.js", f"/{nearly}/", f"/{page.token[:-1]}/state", f"/x/{page.token}/"]:
        assert page.request(path).status == 403, path
    for host, status in [
        ("localhost:9", 200),
        ("[::1]:9", 200),
        ("example.test", 403),
        ("localhost.example.test", 403),
    ]:
        assert page.request(f"/{page.token}/", Host=host).status == status, host
    assert page.request(f"/{page.token}/state", "POST").status == 405
    for name in ["../sweep.toml", "sweep.toml", "log?run=..", "log"]:
        assert page.request(f"/{page.token}/{name}").status == 404, name
    for path in ["/", f"/{page.token}/"]:
        headers = page.request(path).headers
        assert headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert "unsafe" not in headers["Content-Security-Policy"] and headers["Referrer-Policy"] == "no-referrer"

    taken = syrinx("status", syrinx.out, "--serve", "--port", page.port, code=2)
    assert "--port" in taken.log()
    page.figures(runs=4)
    process.send_signal(signal.SIGINT)
    ends(process, 130)
    assert not page.file.exists() and files(syrinx.out) == before


def test_a_terminal_is_shown_the_address_and_no_file_holds_it(syrinx):
    syrinx.song()
    syrinx.run()
    ours, theirs = pty.openpty()
    process = subprocess.Popen([BINARIES / "syrinx", "status", syrinx.out, "--serve"], stderr=theirs)
    syrinx.started.append(process)
    with open(ours) as terminal:
        port = re.search(r"http://127\.0\.0\.1:(\d+)/[0-9a-f]{32}/", terminal.readline())[1]
        assert f"ssh -N -L {port}:127.0.0.1:{port} {socket.gethostname()}" in terminal.readline()
    os.close(theirs)
    assert not list((syrinx.out / ".state").glob("*.url"))


def test_both_servers_follow_a_sweep_and_one_outlasts_it(syrinx):
    run = gated(syrinx)
    pages = [Page(syrinx, run), serve(syrinx)[1]]
    release(syrinx, 0, 1, 2)
    for page in pages:
        state = page.state(done=10, failed=2, running=8)
        [table] = page.get("layout")["blocks"]
        assert (table["rows"]["values"], table["columns"]["values"]) == (["plain", HOSTILE], ["1", "2"])
        counts = {
            (row, column): (state["map"]["done"][at], state["map"]["failed"][at]) for at, row, column in table["cells"]
        }
        assert counts == {(0, 0): (3, 0), (0, 1): (3, 0), (1, 0): (2, 1), (1, 1): (2, 1)}
        failure = until(lambda page=page: page.get("state")["failures"])[0]
        assert HOSTILE in page.get(f"log?run={failure['id']}")["log"]
        curves = until(lambda page=page: [it for it in page.figures(runs=10)["parts"] if it["name"] == "curves-loss"])[
            0
        ]
        assert "over 2 to 3 seeds" in curves["caption"] and "<script" not in curves["svg"]
        assert len(re.findall('stroke-width="1.6"', curves["svg"])) == 4, "a line for each condition"
    assert "map" not in syrinx.json("status", syrinx.out)

    drawn = pages[1].get("figures")
    assert pages[1].get(f"figures?have={drawn['version']}") is None, "nothing is drawn again without new runs"
    run.kill()
    assert sum(pages[1].state(live=False, done=10, failed=2, running=0)["map"]["done"]) == 10
    release(syrinx, "all")
    syrinx.run("--seeds", 6, code=1)
    assert pages[1].state(live=False, done=22)["map"]["done"] == [6, 6, 5, 5]
    pages[1].figures(runs=22)


def test_curves_use_runs_that_are_not_yet_published_and_count_each_once(syrinx):
    run = gated(syrinx)
    release(syrinx, 0)
    until(lambda: syrinx.live()["done"] == 4 and syrinx.count() == 4)
    inbox, kept = syrinx.out / ".state" / "inbox", syrinx.folder / "kept"
    kept.mkdir()

    def keep_shards():
        for shard in inbox.glob("*/*.tar"):
            try:
                shutil.copy(shard, kept)
            except FileNotFoundError:
                pass
        return list(kept.iterdir())

    release(syrinx, 2, 3, 4)
    until(keep_shards)
    until(lambda: keep_shards() and syrinx.live()["done"] == 16)
    run.kill()
    run.wait()
    _, page = serve(syrinx)
    whole = page.figures(runs=16)
    # Every run of these shards is now there twice or three times.
    for segment in ["part-000098-00000000", "part-000099-00000000"]:
        shutil.copytree(kept, inbox / segment)
    again = until(lambda: (drawn := page.get("figures"))["version"] > whole["version"] and drawn)
    assert again["runs"] == 16 and again["parts"] == whole["parts"]
    # And now only there.
    part = max((syrinx.out / "runs").glob("part-*"))
    if syrinx.count() > 4:
        part.unlink()
        (syrinx.out / "curves" / part.name).unlink()
    assert syrinx.count() < serve(syrinx)[1].figures(runs=16)["runs"]


def test_the_map_of_a_large_grid_stays_small(syrinx):
    syrinx.song(seeds=1, grid="K = [1]\ngamma = { from = 0, to = 1, count = 30001 }")
    run = syrinx.coordinate("--dashboard")
    page = Page(syrinx, run)
    page.state(waiting=30001)
    sizes = page.get("layout")["sizes"]
    assert sum(sizes) == 30001 and len(sizes) <= 1500
    until(lambda: "map" in syrinx.live())
    assert (syrinx.out / ".state" / "status.json").stat().st_size < 20_000


def test_the_map_has_the_runs_that_were_not_needed(syrinx):
    sweep(syrinx, seeds=100, grid="x = [0.0, 9.0]")
    assert "--seeds" not in syrinx.run().log(), "nothing is left for more seeds to decide"
    state = serve(syrinx)[1].state(live=False, waiting=0)
    assert sum(state["map"]["spared"]) == 200 - syrinx.count() > 0


@pytest.fixture
def tab():
    """A browser tab that can reach only loopback. Any error, dialog or breach of the page's policy fails the test."""
    chromium = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    offline.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium, args=offline).new_page()
        expect.set_options(timeout=30_000)
        troubles = []
        tab.on("pageerror", troubles.append)
        tab.on("dialog", troubles.append)
        tab.on("console", lambda message: "Policy" in message.text and troubles.append(message.text))
        yield tab
        assert not troubles


def test_the_page_updates_in_place_and_says_when_the_sweep_has_ended(syrinx, tab):
    run = gated(syrinx)
    tab.set_viewport_size({"width": 380, "height": 600})
    tab.goto(Page(syrinx, run).url.rstrip("/"))
    expect(tab.locator("#legend")).to_contain_text("20 running")
    release(syrinx, 0, 1)
    expect(tab.locator("summary")).to_have_count(2)
    expect(tab.locator("#results-count")).to_have_text("from 6 runs")
    tab.get_by_label(f"1 done, 3 running, 1 failed: arm = {HOSTILE}, rate = 2").click()
    log = tab.locator("details[open] pre")
    expect(log).to_contain_text(HOSTILE)
    log.evaluate("log => log.scrollTop = 100")
    place = log.bounding_box()["y"]
    assert tab.evaluate("scrollY") > 0

    release(syrinx, 2, 3)
    expect(tab.locator("figure").first).to_contain_text("over 3 to 4 seeds")
    assert (log.bounding_box()["y"], log.evaluate("log => log.scrollTop")) == (place, 100)
    assert tab.locator("body img, body script").count() == 0
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")

    release(syrinx, "all")
    expect(tab.locator("#notice")).to_contain_text("server has ended")
    expect(tab.locator("#phase")).to_have_text("Finished with failures")
    expect(tab.locator("#results-count")).to_have_text("from 18 runs")
    ends(run, 1)


def test_the_page_says_when_the_coordinator_and_then_the_server_have_gone(syrinx, tab):
    run = gated(syrinx)
    until(lambda: syrinx.live()["running"] == 20)
    server, page = serve(syrinx)
    tab.goto(page.url)
    expect(tab.locator("#phase")).to_have_text("Running")
    run.kill()
    expect(tab.locator("#notice")).to_contain_text("The coordinator has gone, with 20 runs still to do")
    server.kill()
    expect(tab.locator("#notice")).to_contain_text("server does not answer")

    jobs = syrinx.run("--on", "slurm", "--detach", "--dry-run").out()
    name = re.search(r"syrinx-sweep-\w+\.coordinator[\w.]*", jobs)[0]
    syrinx.write(f"#!/bin/sh\necho '7|PENDING|0|0:00||Priority|{name}|'", "bin/squeue").chmod(0o755)
    (syrinx.out / ".state" / "slurm").mkdir()
    _, other = serve(syrinx, "--port", page.port, env={"PATH": str(syrinx.folder / "bin")})
    expect(tab.locator("#notice")).to_contain_text("Another server has this port")
    tab.goto(other.url)
    expect(tab.locator("#phase")).to_have_text("Waiting for Slurm")
    expect(tab.locator("#notice")).to_contain_text("the coordinator is Slurm job 7")
