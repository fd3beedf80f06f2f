//! The objects themselves, as JSON: in it, no text of the user's can be taken for anything but text.

use std::collections::BTreeSet;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use syrinx_sweep::digest;

use super::{Deployment, Pool, RESULTS, Role};
use crate::network::Credentials;

pub(super) const REVISION: &str = "syrinx/revision";
pub(super) const CONTAINER: &str = "syrinx";

const PORT: u16 = 7700;
const USER: u32 = 65532;
const VOLUME: &str = "/var/lib/syrinx";
const SWEEP: &str = "/etc/syrinx/sweep.toml";
const SECRETS: &str = "/etc/syrinx/secret";
const OWN_JOIN_FILE: &str = "/tmp/join.json";
const CREDENTIALS_KEY: &str = "credentials.json";
const JOIN_KEY: &str = "join.json";

/// It is not Base64, so the API server cannot take it for a key.
const WITHHELD: &str = "(withheld; --show-secrets prints it)";

/// The coordinator waits up to two minutes for its workers' checkpoints, and then publishes.
const GRACE_SECONDS: u32 = 180;

/// Longer than the 5 minutes in which a dead node's pods are evicted and the 6 in which its volumes are freed.
const WORKER_PATIENCE: &str = "20m";

/// Crashes, such as for lack of memory, that the coordinator's pod is forgiven.
const RESTARTS: u32 = 6;

/// Enough for even a lone worker to outlast runs that kill it, until the coordinator has set them aside.
const WORKER_RESTARTS: u32 = 5 * crate::scheduler::MOST_LOSSES;

const FETCH_SECONDS: u32 = 4 * 3600;

impl Deployment {
    /// With new credentials, or with none.
    pub fn objects(&self, with_secrets: bool) -> Result<Value> {
        let mut objects = vec![self.secret(with_secrets)?, self.claim(), self.config_map(), self.service()];
        objects.extend(self.jobs().into_iter().map(|it| it.1));
        Ok(list(objects))
    }

    pub(super) fn jobs(&self) -> Vec<(Role, Value)> {
        let workers = self.pools.iter().map(|pool| (pool.role(), self.workers(pool)));
        [(Role::Coordinator, self.coordinator())].into_iter().chain(workers).collect()
    }

    fn labels(&self, role: Option<Role>) -> Value {
        let mut labels = json!({ "app.kubernetes.io/name": "syrinx", "app.kubernetes.io/instance": self.name });
        if let Some(role) = role {
            labels["app.kubernetes.io/component"] = role.name().into();
        }
        labels
    }

    fn object(&self, api: &str, kind: &str, role: Option<Role>, body: Value) -> Value {
        let name = role.map_or_else(|| self.name.clone(), |role| self.name_of(role));
        let mut object = json!({ "apiVersion": api, "kind": kind, "metadata": { "name": name } });
        if let Some(namespace) = &self.namespace {
            object["metadata"]["namespace"] = namespace.as_str().into();
        }
        object["metadata"]["labels"] = self.labels(role);
        body.as_object().into_iter().flatten().for_each(|(key, value)| object[key] = value.clone());
        object
    }

    pub(super) fn secret(&self, with_secrets: bool) -> Result<Value> {
        let credentials = Credentials::generate()?;
        let join = credentials.join_file(vec![format!("{}:{PORT}", self.name)]);
        let shown = |json: Vec<u8>| if with_secrets { BASE64_STANDARD.encode(json) } else { WITHHELD.to_owned() };
        let data = json!({ CREDENTIALS_KEY: shown(serde_json::to_vec(&credentials)?), JOIN_KEY: shown(serde_json::to_vec(&join)?) });
        // Immutable, since new keys would shut running workers out.
        Ok(self.object("v1", "Secret", None, json!({ "immutable": true, "data": data })))
    }

    pub(super) fn claim(&self) -> Value {
        let size = self.storage.as_deref().unwrap_or("10Gi");
        let mut spec = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": size } } });
        if let Some(class) = &self.storage_class {
            spec["storageClassName"] = class.as_str().into();
        }
        self.object("v1", "PersistentVolumeClaim", None, json!({ "spec": spec }))
    }

    pub(super) fn config_map(&self) -> Value {
        let mut body = json!({ "data": { "sweep.toml": self.inputs.sweep } });
        for (place, file) in self.inputs.files.values().enumerate() {
            // JSON would spell out each control character in six, and YAML parsers refuse some.
            let is_plain = |text: &&str| text.chars().all(|it| matches!(it, ' '..='~' | '\n' | '\t'));
            match str::from_utf8(&file.content).ok().filter(is_plain) {
                Some(text) => body["data"][key(place)] = text.into(),
                None => body["binaryData"][key(place)] = BASE64_STANDARD.encode(&file.content).into(),
            }
        }
        self.object("v1", "ConfigMap", None, body)
    }

    pub(super) fn service(&self) -> Value {
        let spec =
            json!({ "selector": self.labels(Some(Role::Coordinator)), "ports": [{ "name": "tls", "port": PORT }] });
        self.object("v1", "Service", None, json!({ "spec": spec }))
    }

    fn coordinator(&self) -> Value {
        // Kubernetes expands `$(NAME)` in these, so nothing of the user's is among them: that is all in the sweep file.
        let mut arguments = vec![
            "run".to_owned(),
            SWEEP.to_owned(),
            format!("--out={RESULTS}"),
            "--slots=0".to_owned(),
            // The pod's own address suits IPv4 and IPv6 alike.
            format!("--listen=$(POD_IP):{PORT}"),
            format!("--join-file={OWN_JOIN_FILE}"),
            format!("--pod-credentials={SECRETS}/{CREDENTIALS_KEY}"),
        ];
        arguments.extend(self.flags.iter().cloned());
        let mut pod = Pod::new("syrinx", arguments, json!({ "cpu": "1", "memory": "2Gi" }));
        pod.secret(&self.name, CREDENTIALS_KEY);
        pod.results(&self.name);
        self.add_inputs(&mut pod);
        pod.env(json!({ "name": "POD_IP", "valueFrom": { "fieldRef": { "fieldPath": "status.podIP" } } }));
        pod.env(json!({ "name": "XDG_CACHE_HOME", "value": format!("{VOLUME}/cache") }));
        pod.container["ports"] = json!([{ "name": "tls", "containerPort": PORT }]);
        // The kubelet's own gRPC probe cannot show a certificate, and a TCP probe passes for a frozen process.
        let probe = |period: u32, failures: u32| {
            let exec = json!({ "command": ["syrinx", "pod", "probe", OWN_JOIN_FILE] });
            json!({ "exec": exec, "timeoutSeconds": 10, "periodSeconds": period, "failureThreshold": failures })
        };
        // The port opens only after the inputs and the stored results have been read, which may take long.
        pod.container["startupProbe"] = probe(3, 2400);
        pod.container["livenessProbe"] = probe(30, 5);
        let spec = json!({ "backoffLimit": RESTARTS, "podFailurePolicy": failure_policy("FailJob") });
        self.job(Role::Coordinator, spec, pod)
    }

    fn workers(&self, pool: &Pool) -> Value {
        let arguments = vec![
            "worker".to_owned(),
            format!("--join={SECRETS}/{JOIN_KEY}"),
            format!("--slots={}", pool.cores),
            format!("--device={}", if pool.gpus > 0 { "cuda" } else { "cpu" }),
            format!("--patience={WORKER_PATIENCE}"),
        ];
        let mut resources = json!({ "cpu": pool.cores.to_string(), "memory": format!("{}Mi", pool.memory_mib) });
        if pool.gpus > 0 {
            resources["nvidia.com/gpu"] = pool.gpus.to_string().into();
        }
        let mut pod = Pod::new("syrinx", arguments, resources);
        pod.secret(&self.name, JOIN_KEY);
        // A container's own has 64 MB, too little for PyTorch's data loaders.
        pod.volume("shm", "/dev/shm", "emptyDir", json!({ "medium": "Memory" }));
        if self.inputs.for_workers {
            self.add_inputs(&mut pod);
        }
        let spec = json!({
            "completionMode": "Indexed",
            "completions": pool.workers,
            "parallelism": pool.workers,
            "backoffLimitPerIndex": WORKER_RESTARTS,
            "podFailurePolicy": failure_policy("FailIndex"),
            // A worker exits with 0 only when the sweep has ended. The others then go too, scheduled or not.
            "successPolicy": { "rules": [{ "succeededCount": 1 }] },
        });
        self.job(pool.role(), spec, pod)
    }

    pub(super) fn fetcher(&self) -> Value {
        let mut pod = Pod::new("sleep", vec![FETCH_SECONDS.to_string()], json!({ "cpu": "500m", "memory": "256Mi" }));
        pod.results(&self.name);
        let template = self.template(Role::Fetch, pod);
        let mut object = self.object("v1", "Pod", Some(Role::Fetch), json!({ "spec": template["spec"] }));
        template["metadata"]
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, it)| object["metadata"][key] = it.clone());
        object
    }

    fn job(&self, role: Role, mut spec: Value, pod: Pod) -> Value {
        let has_inputs = role == Role::Coordinator || self.inputs.for_workers;
        // Never two coordinators on one volume.
        spec["podReplacementPolicy"] = "Failed".into();
        spec["template"] = self.template(role, pod);
        let inputs = has_inputs.then_some((&self.inputs.sweep, &self.inputs.fingerprint));
        let revision = digest(json!([spec, inputs]).to_string().as_bytes()).unwrap_or_default();
        spec["template"]["metadata"]["annotations"][REVISION] = revision.into();
        self.object("batch/v1", "Job", Some(role), json!({ "spec": spec }))
    }

    fn template(&self, role: Role, Pod { container, volumes }: Pod) -> Value {
        let mut template = json!({
            "metadata": { "labels": self.labels(Some(role)) },
            "spec": {
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": GRACE_SECONDS,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                // Process 1 is then the runtime's own, which reaps orphans; and signals act on ours as they do anywhere.
                "shareProcessNamespace": true,
                "securityContext": {
                    "runAsNonRoot": true,
                    "runAsUser": USER,
                    "runAsGroup": USER,
                    "fsGroup": USER,
                    "fsGroupChangePolicy": "OnRootMismatch",
                    "seccompProfile": { "type": "RuntimeDefault" },
                },
                "containers": [container],
                "volumes": volumes,
            },
        });
        template["spec"]["containers"][0]["image"] = self.image.as_str().into();
        if role == Role::Gpu {
            let toleration = json!({ "key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule" });
            template["spec"]["tolerations"] = json!([toleration]);
        }
        self.patches.apply(role, &mut template);
        template
    }

    fn add_inputs(&self, pod: &mut Pod) {
        let mut items = vec![json!({ "key": "sweep.toml", "path": "sweep.toml" })];
        pod.mount(json!({ "name": "inputs", "mountPath": SWEEP, "subPath": "sweep.toml", "readOnly": true }));
        for (place, (path, file)) in self.inputs.files.iter().enumerate() {
            items.push(
                json!({ "key": key(place), "path": key(place), "mode": if file.executable { 0o555 } else { 0o444 } }),
            );
            let path = path.to_string_lossy();
            pod.mount(json!({ "name": "inputs", "mountPath": path, "subPath": key(place), "readOnly": true }));
        }
        pod.volumes.push(json!({ "name": "inputs", "configMap": { "name": self.name, "items": items } }));

        // A pod that lists one claim as two volumes never starts.
        let claims: BTreeSet<_> = self.inputs.mounts.iter().map(|it| &it.claim).collect();
        for (place, claim) in claims.into_iter().enumerate() {
            let name = format!("data-{place}");
            pod.volumes
                .push(json!({ "name": name, "persistentVolumeClaim": { "claimName": claim, "readOnly": true } }));
            for mount in self.inputs.mounts.iter().filter(|it| it.claim == *claim) {
                let path = mount.path.to_string_lossy();
                pod.mount(json!({ "name": name, "mountPath": path, "subPath": mount.inside, "readOnly": true }));
            }
        }
    }
}

pub(super) fn list(objects: Vec<Value>) -> Value {
    json!({ "apiVersion": "v1", "kind": "List", "items": objects })
}

/// A ConfigMap's keys cannot be paths.
fn key(place: usize) -> String {
    format!("file-{place}")
}

/// An eviction or a SIGTERM (130) is nobody's fault. Exits 1 and 2 are verdicts, which another pod would only repeat.
fn failure_policy(give_up: &str) -> Value {
    let codes = |values: &[u8]| json!({ "containerName": CONTAINER, "operator": "In", "values": values });
    json!({ "rules": [
        { "action": "Ignore", "onPodConditions": [{ "type": "DisruptionTarget", "status": "True" }] },
        { "action": "Ignore", "onExitCodes": codes(&[130]) },
        { "action": give_up, "onExitCodes": codes(&[1, 2]) },
    ] })
}

/// A pod of one container, as it is put together.
struct Pod {
    container: Value,
    volumes: Vec<Value>,
}

impl Pod {
    fn new(program: &str, arguments: Vec<String>, resources: Value) -> Self {
        let container = json!({
            "name": CONTAINER,
            "image": null,
            "command": [program],
            "args": arguments,
            "env": [{ "name": "HOME", "value": "/tmp" }],
            "resources": { "requests": resources, "limits": resources },
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": { "drop": ["ALL"] },
            },
            "volumeMounts": [],
        });
        let mut pod = Self { container, volumes: Vec::new() };
        pod.volume("tmp", "/tmp", "emptyDir", json!({}));
        pod
    }

    fn push(&mut self, list: &str, item: Value) {
        self.container[list].as_array_mut().expect("`new` makes the lists").push(item);
    }

    fn env(&mut self, variable: Value) {
        self.push("env", variable);
    }

    fn mount(&mut self, mount: Value) {
        self.push("volumeMounts", mount);
    }

    fn volume(&mut self, name: &str, path: &str, kind: &str, source: Value) {
        self.volumes.push(json!({ "name": name, kind: source }));
        self.mount(json!({ "name": name, "mountPath": path }));
    }

    /// Only this key, so that workers never see the coordinator's.
    fn secret(&mut self, name: &str, key: &str) {
        let source = json!({ "secretName": name, "defaultMode": 0o440, "items": [{ "key": key, "path": key }] });
        self.volume("secret", SECRETS, "secret", source);
    }

    fn results(&mut self, claim: &str) {
        self.volume("results", VOLUME, "persistentVolumeClaim", json!({ "claimName": claim }));
    }
}
