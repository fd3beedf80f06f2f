"""`--on kubernetes`. Everything runs in a network namespace of the test's own, so kubectl can reach nothing else.

The last test needs etcd, kube-apiserver, kube-controller-manager and kubectl on the PATH: see docs/kubernetes.md.
"""

import base64
import json
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from harness import ROOT, digest, ends, query, until
from pods import Pod

ON = ["--on", "kubernetes", "--image", "example.org/syrinx:1"]
AWKWARD = "a b $(POD_IP) $(HOME) 'é\" #"


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


@pytest.fixture(autouse=True)
def no_real_cluster(syrinx, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(syrinx.folder / "user-kubeconfig"))
    monkeypatch.setenv("KUBECACHEDIR", str(syrinx.folder / "kube-cache"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture
def inside(syrinx):
    """What to put before a command to run it in the namespace."""
    command = ["unshare", "--map-root-user", "--net", "sh", "-c", "ip link set lo up && echo up && exec sleep 3600"]
    holder = subprocess.Popen(command, stdout=subprocess.PIPE)
    syrinx.started.append(holder)
    assert holder.stdout.readline() == b"up\n"
    return ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]


class Printed:
    """The objects of a `--dry-run`."""

    def __init__(self, syrinx, *arguments, sweep="sweep.toml"):
        self.syrinx, self.text = syrinx, syrinx("run", sweep, *ON, "--name", "s", "--dry-run", *arguments).out()
        self.objects = {(it["kind"], it["metadata"]["name"]): it for it in json.loads(self.text)["items"]}
        self.results = syrinx.folder / "claims" / "s" / "results"

    def find(self, kind, name):
        return self.objects[kind, name]

    def job(self, role):
        return self.find("Job", f"s-{role}")["spec"]

    def container(self, role):
        return self.job(role)["template"]["spec"]["containers"][0]

    def workers(self):
        names = [name[2:] for kind, name in self.objects if kind == "Job" and name != "s-coordinator"]
        return {it: (self.job(it)["parallelism"], self.container(it)["resources"]["limits"]) for it in names}

    def start(self, role, inside):
        template = self.job(role)["template"]
        spec = template["spec"] | {"labels": template["metadata"]["labels"]}
        pod = Pod(self.syrinx.folder, f"{role}-{len(self.syrinx.started)}", spec, self.find, inside)
        pod.process.log = pod.log
        self.syrinx.started.append(pod.process)
        return pod


def program(syrinx, top=""):
    """A program with an executable, a binary file above its folder, and text that Kubernetes would like to expand."""
    script = """
        #!/bin/sh
        printf '{"bytes": %s, "length": %s, "gpu": "%s"}\\n' $(cat ../table.bin "$2" | wc -c) ${#1} \\
            "$CUDA_VISIBLE_DEVICES" >>"$SYRINX_METRICS"
        sleep 0.1
    """
    syrinx.write(script, f"{AWKWARD}/train.sh").chmod(0o755)
    syrinx.write("four", f"{AWKWARD}/data/words")
    (syrinx.folder / "table.bin").write_bytes(bytes(range(256)))
    sweep = f"""
        experiment = "command"
        command = ["./train.sh", "{{text}}", "data/words", "{{seed}}"]
        inputs = ["../table.bin", "data"]
        seeds = 20
        {top}
        params.text = "$(POD_IP) $$(HOME)"
    """
    return syrinx.write(sweep, f"{AWKWARD}/sweep.toml")


@needs("bwrap", "ip")
def test_the_pods_commands_run_a_sweep_through_evictions(syrinx, inside):
    syrinx.song(seeds=2, episodes=20000)
    printed = Printed(syrinx, "--show-secrets", "--cores", 1)
    coordinator = printed.start("coordinator", inside)
    until(lambda: coordinator.passes("startupProbe"))
    assert coordinator.passes("livenessProbe")

    # The probe needs more than an open port.
    stranger = Printed(syrinx, "--show-secrets").find("Secret", "s")["data"]["join.json"]
    (coordinator.folder / "tmp" / "other.json").write_text(
        json.dumps(json.loads(base64.b64decode(stranger)) | {"addresses": ["127.0.0.1:7700"]})
    )
    assert b"certificate" in coordinator.exec("syrinx", "pod", "probe", "/tmp/other.json").stderr

    worker = printed.start("cpu", inside)
    until(lambda: "joined" in worker.log())
    coordinator.signal(signal.SIGTERM)
    ends(coordinator.process, 130)
    assert not coordinator.passes("livenessProbe")
    assert worker.exec("ls", "/etc/syrinx/secret").stdout == b"join.json\n"
    coordinator = printed.start("coordinator", inside)
    until(lambda: worker.log().count("joined") == 2)
    worker.signal(signal.SIGTERM)
    ends(worker.process, 130)
    for pod in [printed.start("cpu", inside), coordinator]:
        ends(pod.process)
    assert coordinator.passes("livenessProbe")

    packed = coordinator.exec("syrinx", "pod", "pack", "/var/lib/syrinx/results").stdout
    syrinx.out.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-xC", syrinx.out], input=packed, check=True)
    assert "kubectl delete jobs" in syrinx("stop", syrinx.out, code=2).log()
    assert digest(syrinx.out) == syrinx.undisturbed()


@needs("bwrap", "ip")
@pytest.mark.parametrize("mounted", [False, True])
def test_a_program_and_its_files_reach_cpu_and_gpu_workers_as_they_are(syrinx, inside, mounted):
    sweep, mount = program(syrinx), []
    if mounted:
        (sweep.parent / "data" / "large").write_bytes(bytes(2 << 20))
        refusal = syrinx("run", sweep, *ON, "--dry-run", code=2).log()
        assert "data/large cannot be sent" in refusal and "--mount" in refusal
        assert len(Printed(syrinx, "--in-image", sweep.parent / "data", sweep=sweep).text) < 30_000
        shutil.copytree(sweep.parent / "data", syrinx.folder / "claims" / "sets" / "mine")
        mount = ["--mount", f"{AWKWARD}/data=sets/mine"]
    printed = Printed(syrinx, "--show-secrets", "--workers", 1, "--gpu-workers", 1, "--cores", 1, *mount, sweep=sweep)
    coordinator = printed.start("coordinator", inside)
    until(lambda: coordinator.passes("startupProbe"))
    for pod in [printed.start("cpu", inside), printed.start("gpu", inside), coordinator]:
        ends(pod.process)

    rows = "select run_id, run_code, text, bytes, length from {runs} order by run_id"
    syrinx("run", sweep, "--no-report", "--slots", 10)
    assert query(printed.results, rows) == syrinx.query(rows)
    assert syrinx.query(rows)[0][2:] == ("$(POD_IP) $$(HOME)", 260, 18)
    assert query(printed.results, "select distinct gpu from {runs} order by gpu") == [("",), ("0",)]


def test_keys_are_printed_only_when_asked_for(syrinx):
    syrinx.song()
    plain, shown = Printed(syrinx), Printed(syrinx, "--show-secrets")
    assert plain.text == Printed(syrinx).text and not syrinx.out.exists()
    assert all("withheld" in it for it in plain.objects.pop(("Secret", "s"))["data"].values())
    assert all(b"PRIVATE KEY" in base64.b64decode(it) for it in shown.objects.pop(("Secret", "s"))["data"].values())
    assert plain.objects == shown.objects


@pytest.mark.parametrize(
    "resources, flags, expected",
    [
        ("", "", {"cpu": (5, {"cpu": "4", "memory": "8192Mi"})}),
        ("", "--workers 2 --cores 3 --memory 500m", {"cpu": (2, {"cpu": "3", "memory": "500Mi"})}),
        (
            "resources.gpus = 0.5",
            "--memory 1.5Gi",
            {"gpu": (10, {"cpu": "2", "memory": "1536Mi", "nvidia.com/gpu": "1"})},
        ),
        ("", "--device cuda --workers 3", {"gpu": (3, {"cpu": "1", "memory": "8192Mi", "nvidia.com/gpu": "1"})}),
        ("resources.gpus = 1", "--workers 2 --gpu-workers 2", "no run fits in a CPU worker"),
        ("resources.cores = 8", "--cores 4", "a run needs 8 cores"),
        ("", "--gpus a100:1", "nodeSelector"),
        ("", "--memory 8", "such as 8G"),
        ("", "--slots 4", "`--slots` does not go"),
        ("", "--dashboard", "`--dashboard` does not go"),
        ("", "--partition short", "Slurm"),
        ("", "--name My_Sweep", "lower-case"),
        ("", "--mount a:b=sets", "no colon"),
        ("", "--mount data", "PersistentVolumeClaim"),
    ],
)
def test_workers_are_sized_for_the_work(syrinx, resources, flags, expected):
    sweep = program(syrinx, resources)
    if isinstance(expected, str):
        assert expected in syrinx("run", sweep, *ON, "--dry-run", *flags.split(), code=2).log()
    else:
        assert Printed(syrinx, *flags.split(), sweep=sweep).workers() == expected


def test_mistakes_are_refused_before_any_cluster_is_asked(syrinx):
    syrinx.song()
    no_kubectl = {"env": {"PATH": ""}, "code": 2}
    assert "--image" in syrinx.run("--on", "kubernetes", **no_kubectl).log()
    assert "add `--on kubernetes`" in syrinx.run("--image", "x", **no_kubectl).log()
    assert "uses only the CPU" in syrinx.run(*ON, "--gpus", 1, **no_kubectl).log()
    assert "not on the PATH" in syrinx.run(*ON, **no_kubectl).log()
    syrinx.run()
    assert "not from the cluster" in syrinx.run(*ON, **no_kubectl).log()


def test_a_pod_template_is_merged_in(syrinx):
    syrinx.song()
    spec = {
        "securityContext": {"runAsUser": None},
        "containers": [{"name": "syrinx", "env": [{"name": "A", "value": "b"}]}],
    }
    syrinx.write(json.dumps({"all": {"spec": spec}, "cpu": {"spec": {"nodeSelector": {"pool": "spot"}}}}), "pods.json")
    printed = Printed(syrinx, "--pod-template", "pods.json")
    pods = [printed.job(role)["template"]["spec"] for role in ["coordinator", "cpu"]]
    assert [pod.get("nodeSelector") for pod in pods] == [None, {"pool": "spot"}]
    assert all("runAsUser" not in pod["securityContext"] and pod["securityContext"]["runAsNonRoot"] for pod in pods)
    assert [it["name"] for it in printed.container("cpu")["env"]] == ["HOME", "A"]
    syrinx.write('{"spec": {}}', "pods.json")
    assert "unknown field `spec`" in syrinx.run(*ON, "--dry-run", "--pod-template", "pods.json", code=2).log()


@pytest.fixture
def kubectl(syrinx, inside, monkeypatch):
    """A real control plane, with our stand-in for a node. The user has the role `edit` in one restricted namespace."""
    folder, real = syrinx.folder, shutil.which("kubectl")
    tokens = {"admin": secrets.token_hex(), "user": secrets.token_hex()}
    syrinx.write(f"{tokens['admin']},admin,1,system:masters\n{tokens['user']},user,2\n", "tokens.csv")
    for user, name in [("admin", "kubeconfig"), ("user", "user-kubeconfig")]:
        cluster = {"server": "https://127.0.0.1:6443", "certificate-authority": str(folder / "certs/apiserver.crt")}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": tokens[user]}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user, "namespace": "lab"}}],
            "current-context": "test",
        }
        syrinx.write(json.dumps(config), name)
    subprocess.run(["openssl", "genrsa", "-out", folder / "sa.key"], check=True, capture_output=True)

    def start(command):
        name, *arguments = shlex.split(command)
        syrinx.start(*arguments, program=shutil.which(name), wrapper=inside)

    def admin(command, check=True):
        words = [*inside, real, "--kubeconfig", folder / "kubeconfig", *shlex.split(command)]
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout

    start("etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379")
    start(
        """kube-apiserver --etcd-servers http://127.0.0.1:2379 --bind-address 127.0.0.1 --advertise-address 127.0.0.1
        --endpoint-reconciler-type none --cert-dir certs --token-auth-file tokens.csv --authorization-mode RBAC
        --service-account-key-file sa.key --service-account-signing-key-file sa.key
        --service-account-issuer https://localhost --service-cluster-ip-range 10.0.0.0/24"""
    )
    until(lambda: admin("get --raw /readyz", check=False) == "ok", timeout=180)
    controllers = "job,garbagecollector,serviceaccount,clusterrole-aggregation,pvc-protection"
    start(f"kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --controllers {controllers}")
    admin("create namespace lab")
    admin("label namespace lab pod-security.kubernetes.io/enforce=restricted")
    admin("create rolebinding user --clusterrole edit --user user")
    until(lambda: admin("auth can-i create jobs --as user", check=False) == "yes\n")
    start(f"{sys.executable} {ROOT / 'tests' / 'pods.py'} {folder}")

    # These two are the kubelet's to answer. The context and the namespace come first.
    shim = f"""
        #!/bin/sh
        case $3 in
        logs) exec cat {folder}/pods/"${{4#job/}}"*/log ;;
        exec) pod=$4; shift 7; sh {folder}/pods/"$pod"/exec "$@" | head -c "-${{CUT:-0}}"; exit ;;
        esac
        exec {real} "$@"
    """
    syrinx.write(shim, "bin/kubectl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder / 'bin'}:{os.environ['PATH']}")
    return admin


@needs("bwrap", "ip", "openssl", "etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
def test_a_real_control_plane(syrinx, inside, kubectl):
    def run(*arguments, sweep="sweep.toml", code=0, **options):
        process = syrinx.start("run", sweep, *ON, "--cores", 1, *arguments, wrapper=inside, **options)
        ends(process, code, timeout=300)
        print(process.log())
        return process

    def uids(kinds="jobs,secrets"):
        return {
            it["metadata"]["name"]: it["metadata"]["uid"] for it in json.loads(kubectl(f"get {kinds} -o json"))["items"]
        }

    def phase(job):
        return kubectl(f"get job {job} -o jsonpath={{.status.conditions[*].type}}")

    # What --dry-run prints is valid to the letter, awkward paths and GPUs included.
    mine = program(syrinx)
    printed = Printed(syrinx, "--show-secrets", "--workers", 2, "--gpu-workers", 1, "--mount", "x=sets/x", sweep=mine)
    syrinx.write(printed.text, "objects.json")
    kubectl("label namespace lab pod-security.kubernetes.io/warn=restricted")
    kubectl("apply --dry-run=server --validate=strict --warnings-as-errors -f objects.json")

    syrinx.song(seeds=6, episodes=20000)
    assert "the cluster refuses" in run("--storage", "ten", code=2).log() and not uids("jobs,secrets,pvc")
    assert "no sweep called" in run("--fetch", code=2).log()
    name = run("--detach", "--workers", 1).out().strip()
    first = uids()

    # A frozen worker keeps the sweep from ending.
    until(lambda: list(syrinx.folder.glob("claims/*/results/runs/part-*")))
    ours = (it for it in psutil.Process().children(recursive=True) if it.is_running())
    [worker] = [it for it in ours if (it.as_dict(["cmdline"])["cmdline"] or [])[:2] == ["syrinx", "worker"]]
    worker.suspend()
    assert "already" in run("--detach", "--workers", 1).log()
    run("--storage", "ten", "--seeds", 5, code=2)
    assert uids() == first
    run("--fetch", "--no-report")
    assert 0 < syrinx.count() < 12

    # An evicted coordinator comes back, and more workers do not disturb it.
    kubectl("delete pods -l app.kubernetes.io/component=coordinator --wait=false")
    worker.resume()
    run("--detach", "--workers", 2)
    assert [it for it, uid in uids().items() if uid != first[it]] == [f"{name}-cpu"]

    # With nobody watching, everything ends by itself.
    until(lambda: all("Complete" in phase(f"{name}-{role}") for role in ["coordinator", "cpu"]), timeout=240)
    assert "ended early" in run("--fetch", env={"CUT": "1536"}, code=1).log() and syrinx.count() < 12
    assert "already" in run("--workers", 2).log()
    assert digest(syrinx.out) == syrinx.undisturbed() and (syrinx.out / "report.html").exists()
    assert "12 done" in syrinx("status", syrinx.out).out()

    (syrinx.out / "notes.txt").write_text("mine")
    assert "12 kept, 2 to run" in run("--workers", 2, "--seeds", 7).log()
    assert syrinx.count() == 14 and uids("secrets") == {name: first[name]}
    assert [it.read_text() for it in syrinx.out.parent.glob("sweep.until-*/notes.txt")] == ["mine"]
    assert "`episodes` was 20000" in run("--workers", 1, "--set", "episodes=10", code=2).log()

    # A run fails, and the GPU worker never gets a node.
    script = mine.with_name("train.sh")
    script.write_text(script.read_text() + '[ "$3" != 2 ]\n')
    log = run("--workers", 1, "--gpu-workers", 1, "--out", "mine", "--no-report", sweep=mine, code=1).log()
    assert "`syrinx logs mine --failed`" in log and query(syrinx.folder / "mine", "select count(*) from {runs}") == [
        (19,)
    ]
    until(lambda: not [it for it in uids("jobs,pods") if "-gpu" in it or "-cpu" in it])

    for advice in [log, run("--fetch").log()]:
        kubectl(advice.splitlines()[-1].split("kubectl ", 1)[1])
    assert not [it for it in uids("jobs,pods,services,secrets,configmaps,pvc") if it.startswith("syrinx")]
