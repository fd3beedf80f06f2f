"""A stand-in for a Kubernetes node: it runs a pod's exact command, and shows it only what the pod's spec mounts.

As a program it is the kubelet of a real API server: `pods.py FOLDER`, where the folder has `kubeconfig`.
"""

import base64
import json
import re
import shlex
import signal
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import psutil

BINARIES = Path(__file__).resolve().parent.parent / "target" / "release"
ADDRESS = "127.0.0.1"


class Pod:
    """`find(kind, name)` gives the other objects. Claims are folders under `folder/claims`."""

    def __init__(self, folder, name, spec, find, wrapper=()):
        [self.container] = spec["containers"]
        self.folder, self.find, self.log = folder / "pods" / name, find, (folder / "pods" / name / "log").read_text
        self.folder.mkdir(parents=True)
        self.env = {"PATH": "/usr/local/bin:/usr/bin:/bin"}
        for variable in self.container["env"]:
            self.env[variable["name"]] = variable.get("value", ADDRESS)
        if "nvidia.com/gpu" in self.container["resources"]["limits"]:
            self.env["CUDA_VISIBLE_DEVICES"] = "0"
        self.enter = [*wrapper, "bwrap", *map(str, self.sandbox(name, spec))]
        (self.folder / "exec").write_text(f'exec {shlex.join(self.enter)} "$@"')
        words = self.container["command"] + self.container["args"]
        command = [re.sub(r"\$\((\w+)\)", lambda it: self.env.get(it[1], it[0]), word) for word in words]
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen([*self.enter, *command], stdout=log, stderr=log)

    def sandbox(self, name, spec):
        user = spec["securityContext"]["runAsUser"]
        yield from ["--unshare-user", "--uid", user, "--gid", user, "--unshare-pid", "--die-with-parent"]
        yield from ["--unshare-uts", "--hostname", name[-60:], "--proc", "/proc", "--dev", "/dev", "--chdir", "/"]
        for path in ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"]:
            yield from ["--ro-bind-try", path, path]
        yield from ["--tmpfs", "/usr/local/bin", "--ro-bind", BINARIES / "syrinx", "/usr/local/bin/syrinx"]
        service = self.find("Service", spec["labels"]["app.kubernetes.io/instance"])
        (self.folder / "hosts").write_text(f"{ADDRESS} {service['metadata']['name']}\n")
        yield from ["--ro-bind", self.folder / "hosts", "/etc/hosts"]
        volumes = {volume["name"]: self.volume(volume) for volume in spec["volumes"]}
        for mount in sorted(self.container["volumeMounts"], key=lambda it: it["mountPath"].count("/")):
            source = volumes[mount["name"]] / mount.get("subPath", "")
            yield from ["--ro-bind" if mount.get("readOnly") else "--bind", source, mount["mountPath"]]
        yield from ["--remount-ro", "/", "--clearenv"]
        for variable, value in self.env.items():
            yield from ["--setenv", variable, value]

    def volume(self, volume):
        folder = self.folder / volume["name"]
        if claim := volume.get("persistentVolumeClaim"):
            folder = self.folder.parent.parent / "claims" / claim["claimName"]
        folder.mkdir(parents=True, exist_ok=True)
        if source := volume.get("secret"):
            content = {
                key: base64.b64decode(it) for key, it in self.find("Secret", source["secretName"])["data"].items()
            }
        elif source := volume.get("configMap"):
            found = self.find("ConfigMap", source["name"])
            content = {key: text.encode() for key, text in found["data"].items()}
            content |= {key: base64.b64decode(text) for key, text in found.get("binaryData", {}).items()}
        for item in source["items"] if source else []:
            (folder / item["path"]).write_bytes(content[item["key"]])
            (folder / item["path"]).chmod(item.get("mode", source.get("defaultMode", 0o644)))
        return folder

    def exec(self, *command):
        return subprocess.run([*self.enter, *command], capture_output=True, check=False)

    def passes(self, probe):
        return probe not in self.container or self.exec(*self.container[probe]["exec"]["command"]).returncode == 0

    def signal(self, number):
        """To the container's own process, which lies below bubblewrap's two."""
        try:
            descendants = psutil.Process(self.process.pid).children(recursive=True)
            next(it for it in descendants if it.name() != "bwrap").send_signal(number)
        except (StopIteration, psutil.NoSuchProcess):
            self.process.kill()


class Kubelet:
    def __init__(self, folder):
        self.folder, self.pods, self.reported, self.ready = folder, {}, {}, set()
        config = json.loads((folder / "kubeconfig").read_text())
        self.server = config["clusters"][0]["cluster"]["server"] + "/api/v1/namespaces/lab"
        self.token = config["users"][0]["user"]["token"]
        self.tls = ssl.create_default_context(cafile=folder / "certs" / "apiserver.crt")

    def call(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        request = urllib.request.Request(self.server + path, body and json.dumps(body).encode(), headers, method=method)
        return json.load(urllib.request.urlopen(request, context=self.tls))

    def find(self, kind, name):
        return self.call("GET", f"/{kind.lower()}s/{name}")

    def tend(self, found):
        metadata = found["metadata"]
        name, uid, is_deleted = metadata["name"], metadata["uid"], "deletionTimestamp" in metadata
        if uid not in self.pods:
            # No node has a GPU.
            if is_deleted or "nvidia.com/gpu" in found["spec"]["containers"][0]["resources"]["limits"]:
                return
            self.call("POST", f"/pods/{name}/binding", {"metadata": {"name": name}, "target": {"name": "node"}})
            if (self.folder / "pods" / name).exists():
                (self.folder / "pods" / name).rename(self.folder / "pods" / uid)
            self.pods[uid] = Pod(self.folder, name, found["spec"] | {"labels": metadata["labels"]}, self.find)
        pod = self.pods[uid]
        code = pod.process.poll()
        if code is None and is_deleted:
            pod.signal(signal.SIGTERM)
        if code is None and uid not in self.ready and pod.passes("startupProbe"):
            self.ready.add(uid)
        is_ready = code is None and uid in self.ready
        state = {"running": {}} if code is None else {"terminated": {"exitCode": code if code >= 0 else 128 - code}}
        status = {
            "phase": {None: "Running", 0: "Succeeded"}.get(code, "Failed"),
            "conditions": [{"type": "Ready", "status": str(is_ready)}],
            "containerStatuses": [{"name": pod.container["name"], "ready": is_ready, "state": state}],
        }
        if self.reported.get(uid) != status:
            self.call("PATCH", f"/pods/{name}/status", {"status": status})
            self.reported[uid] = status
        if code is not None and is_deleted:
            self.call("DELETE", f"/pods/{name}", {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})

    def run(self):
        while True:
            for found in self.call("GET", "/pods")["items"]:
                try:
                    self.tend(found)
                except urllib.error.HTTPError as error:
                    print(error.url, error.read(), flush=True)
            time.sleep(0.2)


if __name__ == "__main__":
    Kubelet(Path(sys.argv[1])).run()
