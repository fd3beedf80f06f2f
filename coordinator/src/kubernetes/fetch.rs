//! Copying the results from the cluster's volume, while the sweep runs or after it.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use syrinx_sweep::Problem;

use super::apply::survey;
use super::follow::{Warnings, pause};
use super::kubectl::{condition, is_being_deleted, name};
use super::objects::CONTAINER;
use super::transfer::Arrival;
use super::{Deployment, Kubectl, RESULTS, Role};

const LONGEST_START: Duration = Duration::from_secs(15 * 60);

pub fn fetch(kubectl: &Kubectl, deployment: &Deployment, to: &Path) -> Result<()> {
    if !survey(kubectl, deployment)?.iter().any(|it| it["kind"] == "PersistentVolumeClaim") {
        let help = format!(
            "give the `--out` or `--name` that it was started with; `{} get pvc -l app.kubernetes.io/name=syrinx` lists the names",
            kubectl.typed()
        );
        return Err(Problem::new(format!("the cluster has no sweep called {}", deployment.name), help).into());
    }
    tracing::info!("copying the results to {}", to.display());
    let coordinators = kubectl.get(&["pods", "--selector", &deployment.selector_of(Role::Coordinator)])?;
    if let Some(running) = coordinators.iter().find(|it| it["status"]["phase"] == "Running" && !is_being_deleted(it)) {
        return copy(kubectl, deployment, name(running), to);
    }

    // Nothing can run in a pod that has ended, so another mounts the volume.
    let pod = deployment.name_of(Role::Fetch);
    let named = [format!("pod/{pod}")];
    kubectl.delete(&named, true)?;
    kubectl.apply(vec![deployment.fetcher()], &[])?;
    let copied = until_ready(kubectl, deployment, &named[0]).and_then(|()| copy(kubectl, deployment, &pod, to));
    copied.and(kubectl.delete(&named, false))
}

fn until_ready(kubectl: &Kubectl, deployment: &Deployment, pod: &str) -> Result<()> {
    let (started, mut warnings) = (Instant::now(), Warnings::default());
    loop {
        match kubectl.get(&[pod])?.pop() {
            Some(found) if condition(&found, "Ready").is_some() => return Ok(()),
            Some(found) if found["status"]["phase"] != "Failed" && started.elapsed() < LONGEST_START => {
                warnings.tell(kubectl, deployment, &found);
            }
            _ => bail!("{pod} did not start; the results are still on the volume, and `--fetch` tries again"),
        }
        std::thread::sleep(pause(started));
    }
}

fn copy(kubectl: &Kubectl, deployment: &Deployment, pod: &str, to: &Path) -> Result<()> {
    let arguments = ["exec", pod, "--container", CONTAINER, "--", "syrinx", "pod", "pack", RESULTS];
    let mut child = kubectl.command(&arguments).spawn()?;
    let arrival = Arrival::unpack(child.stdout.take().context("kubectl has no output")?, to);
    let again = "the results were not copied; they are still on the volume, and `--fetch` tries again";
    // If unpacking failed, the closed pipe ends it.
    let status = child.wait()?;
    let arrival = arrival.context(again)?;
    ensure!(status.success(), again);
    arrival.put_in_place(&deployment.name)
}
