//! Watching a sweep until its coordinator ends. Nothing depends on this: the watcher may come and go.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::kubectl::{condition, is_being_deleted, name};
use super::objects::CONTAINER;
use super::{Deployment, Kubectl, RESULTS, Role};

/// Looks that may fail in a row, as when a laptop changes networks.
const MOST_MISSES: u32 = 20;

/// Returns the coordinator's exit code. `say` gets its log, in which the results folder is called `results`.
pub fn follow(kubectl: &Kubectl, deployment: &Deployment, results: &str, mut say: impl FnMut(&str)) -> Result<u8> {
    let mut watcher = Watcher { kubectl, deployment, said: BTreeMap::new(), warnings: Warnings::default() };
    let (started, mut misses) = (Instant::now(), 0);
    loop {
        match watcher.look(&mut |line| say(&line.replace(RESULTS, results))) {
            Ok(Some(ending)) => return ending,
            Ok(None) => misses = 0,
            Err(error) if misses == MOST_MISSES => {
                return Err(error.context("lost the cluster; the sweep goes on, and the same command follows it again"));
            }
            Err(error) => {
                tracing::warn!("{error}");
                misses += 1;
            }
        }
        std::thread::sleep(pause(started));
    }
}

/// Short at first, when the user is watching, and then gentle on the server.
pub(super) fn pause(started: Instant) -> Duration {
    (started.elapsed() / 10).clamp(Duration::from_millis(500), Duration::from_secs(20))
}

struct Watcher<'a> {
    kubectl: &'a Kubectl,
    deployment: &'a Deployment,
    /// The lines passed on from each pod of the coordinator; `None` once that is all of them.
    said: BTreeMap<String, Option<usize>>,
    warnings: Warnings,
}

impl Watcher<'_> {
    /// The outer error is this look's, and the inner one the sweep's.
    fn look(&mut self, say: &mut dyn FnMut(&str)) -> Result<Option<Result<u8>>> {
        let Self { kubectl, deployment, .. } = *self;
        let jobs = kubectl.get(&["jobs", "--selector", &deployment.selector()])?;
        let mut pods = kubectl.get(&["pods", "--selector", &deployment.selector_of(Role::Coordinator)])?;
        pods.sort_by_key(|pod| pod["metadata"]["creationTimestamp"].to_string());
        pods.iter().filter(|pod| pod["status"]["phase"] != "Pending").for_each(|pod| self.relay(pod, say));

        let (coordinator, workers): (Vec<_>, Vec<_>) =
            jobs.iter().partition(|job| name(job) == deployment.name_of(Role::Coordinator));
        let Some(coordinator) = coordinator.first().filter(|job| !is_being_deleted(job)) else {
            return Ok(Some(Err(anyhow::anyhow!(
                "the coordinator's Job was deleted; the same command resumes the sweep"
            ))));
        };
        let names = |jobs: &[&Value]| jobs.iter().map(|job| format!("job/{}", name(job))).collect::<Vec<_>>();
        if ["Complete", "Failed"].iter().any(|it| condition(coordinator, it).is_some()) {
            // Workers that never joined would wait for it, perhaps on a GPU.
            kubectl.delete(&names(&workers), false)?;
            return Ok(Some(exit_code(coordinator, pods.last())));
        }
        if !workers.is_empty() && workers.iter().all(|job| condition(job, "Failed").is_some()) {
            let log = kubectl.run(&["logs", &names(&workers)[0], "--container", CONTAINER, "--tail=10"], None);
            log.unwrap_or_else(|error| error.to_string()).lines().for_each(say);
            kubectl.delete(&names(&jobs.iter().collect::<Vec<_>>()), false)?;
            let reason = "every worker has failed, one of them as above, so the sweep is stopped";
            return Ok(Some(Err(anyhow::anyhow!("{reason}; the same command resumes it"))));
        }
        if jobs.iter().any(|job| job["status"]["ready"] != job["spec"]["parallelism"]) {
            self.warnings.tell(kubectl, deployment, coordinator);
        }
        Ok(None)
    }

    fn relay(&mut self, pod: &Value, say: &mut dyn FnMut(&str)) {
        let said = self.said.entry(name(pod).to_owned()).or_insert(Some(0));
        let Some(count) = *said else { return };
        // A pod that was evicted, or whose node is gone, has no log.
        let log = self.kubectl.run(&["logs", name(pod), "--container", CONTAINER, "--request-timeout=60s"], None);
        let new = log.as_deref().unwrap_or_default().lines().skip(count).inspect(|line| say(line)).count();
        *said = (pod["status"]["phase"] == "Running").then_some(count + new);
    }
}

fn exit_code(job: &Value, last_pod: Option<&Value>) -> Result<u8> {
    let Some(failure) = condition(job, "Failed") else { return Ok(0) };
    let statuses = last_pod.and_then(|pod| pod["status"]["containerStatuses"].as_array());
    let ours = statuses.into_iter().flatten().find(|it| it["name"] == CONTAINER);
    let text = |value: &Value| value.as_str().unwrap_or("no reason is given").to_owned();
    let ended = ours.map(|it| &it["state"]["terminated"]).with_context(|| text(&failure["message"]))?;
    match ended["exitCode"].as_u64() {
        Some(code @ (1 | 2)) => Ok(code as u8),
        code => bail!(
            "the coordinator kept crashing, at last with exit code {} ({}); the same command resumes the sweep",
            code.unwrap_or_default(),
            text(&ended["reason"])
        ),
    }
}

/// Why pods do not start: no such image, no room, no volume, over the quota.
#[derive(Default)]
pub(super) struct Warnings(HashSet<(Option<Role>, String)>);

impl Warnings {
    /// Logs each kind once for each role, leaving out those from before `since` was made.
    pub fn tell(&mut self, kubectl: &Kubectl, deployment: &Deployment, since: &Value) {
        // Not everyone may read events.
        for event in kubectl.get(&["events", "--field-selector=type=Warning"]).unwrap_or_default() {
            let text = |pointer: &str| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
            let (about, reason) = (text("/involvedObject/name"), text("/reason"));
            let mut roles = Role::JOBS.into_iter().chain([Role::Fetch]);
            let role = roles.find(|role| about.starts_with(&deployment.name_of(*role)));
            let time = text("/lastTimestamp").max(text("/eventTime")).get(..19);
            let is_new = time >= since["metadata"]["creationTimestamp"].as_str().and_then(|it| it.get(..19));
            // The start-up probe fails as a matter of course.
            let matters = (role.is_some() || about == deployment.name) && is_new && reason != "Unhealthy";
            if matters && self.0.insert((role, reason.to_owned())) {
                tracing::warn!("{about}: {}", text("/message"));
            }
        }
    }
}
