//! Bringing the cluster to a [`Deployment`] from whatever is there: nothing, the same sweep, or an earlier form of it.

use anyhow::Result;
use serde_json::Value;
use syrinx_sweep::Problem;

use super::kubectl::{condition, is_being_deleted, name};
use super::objects::REVISION;
use super::{Deployment, Kubectl, Role};

/// Starts what is not running or finished as it should be. Returns whether there was any such thing.
pub fn apply(kubectl: &Kubectl, deployment: &Deployment) -> Result<bool> {
    let present = survey(kubectl, deployment)?;
    let find = |kind: &str, wanted: &str| present.iter().find(|it| it["kind"] == kind && name(it) == wanted);
    let (secret, claim) = (find("Secret", &deployment.name), find("PersistentVolumeClaim", &deployment.name));
    if claim.is_some_and(is_being_deleted) {
        let help =
            format!("it goes when its pods have: `{} delete jobs,pods -l {}`", kubectl.typed(), deployment.selector());
        return Err(Problem::new(format!("the volume {} is being deleted", deployment.name), help).into());
    }

    // A Job's pods cannot be changed, so one that differs is replaced. So is one that has failed, which retries it.
    let mut jobs = deployment.jobs();
    let old = |role: Role| find("Job", &deployment.name_of(role));
    let is_good = |(role, job): &(Role, Value)| {
        let revision = |job: &Value| job["spec"]["template"]["metadata"]["annotations"][REVISION].clone();
        old(*role).is_some_and(|old| revision(old) == revision(job) && !is_being_deleted(old) && !has_failures(old))
    };
    let mut kept = Vec::new();
    if secret.is_some() && claim.is_some() && is_good(&jobs[0]) {
        let is_finished = old(Role::Coordinator).is_some_and(|it| condition(it, "Complete").is_some());
        jobs.truncate(if is_finished { 1 } else { jobs.len() });
        kept.extend(jobs.extract_if(.., |job| is_good(job)).map(|it| it.0));
    }

    let mut objects = vec![deployment.config_map(), deployment.service()];
    objects.extend(secret.is_none().then(|| deployment.secret(true)).transpose()?);
    objects.extend(resized(deployment, claim));
    check(kubectl, &objects, &jobs)?;
    let stale = Role::JOBS.into_iter().filter(|role| old(*role).is_some() && !kept.contains(role));
    let mut stale: Vec<_> = stale.map(|role| format!("job/{}", deployment.name_of(role))).collect();
    let starts = !jobs.is_empty();
    if starts && !stale.is_empty() {
        tracing::info!("replacing {}; whatever is running checkpoints first", stale.join(", "));
    }
    // One left by an interrupted fetch would tie the volume to its node.
    stale.extend(find("Pod", &deployment.name_of(Role::Fetch)).map(|pod| format!("pod/{}", name(pod))));
    kubectl.delete(&stale, starts)?;
    objects.extend(jobs.into_iter().map(|it| it.1));
    kubectl.apply(objects, &[])?;
    Ok(starts)
}

fn has_failures(job: &Value) -> bool {
    ["Failed", "FailureTarget"].iter().any(|it| condition(job, it).is_some())
        || job["status"]["failedIndexes"].as_str().is_some_and(|it| !it.is_empty())
}

/// The objects that have the sweep's names.
pub(super) fn survey(kubectl: &Kubectl, deployment: &Deployment) -> Result<Vec<Value>> {
    let mut names =
        ["secret", "pvc", "configmap", "service"].map(|kind| format!("{kind}/{}", deployment.name)).to_vec();
    names.extend(Role::JOBS.map(|role| format!("job/{}", deployment.name_of(role))));
    names.push(format!("pod/{}", deployment.name_of(Role::Fetch)));
    let present = kubectl.get(&names.iter().map(String::as_str).collect::<Vec<_>>())?;
    match present.iter().find(|it| it["metadata"]["labels"]["app.kubernetes.io/name"] != "syrinx") {
        Some(other) => {
            let message = format!("the {} {} is not Syrinx's", other["kind"].as_str().unwrap_or_default(), name(other));
            Err(Problem::new(message, "choose another `--name`").into())
        }
        None => Ok(present),
    }
}

/// The claim, unless it exists and no flag says anything about it.
fn resized(deployment: &Deployment, old: Option<&Value>) -> Option<Value> {
    let mut claim = deployment.claim();
    let Some(old) = old else { return Some(claim) };
    match (&deployment.storage, &deployment.storage_class) {
        (None, None) => return None,
        (None, Some(_)) => claim["spec"]["resources"] = old["spec"]["resources"].clone(),
        (Some(_), None) => claim["spec"]["storageClassName"] = old["spec"]["storageClassName"].clone(),
        (Some(_), Some(_)) => {}
    }
    Some(claim)
}

/// Has the server judge everything first, so that a mistake neither stops a running sweep nor leaves half of one.
fn check(kubectl: &Kubectl, objects: &[Value], jobs: &[(Role, Value)]) -> Result<()> {
    let renamed = jobs.iter().map(|(_, job)| {
        let mut renamed = job.clone();
        renamed["metadata"]["name"] = format!("{}-check", name(job)).into();
        renamed
    });
    kubectl.apply(objects.iter().cloned().chain(renamed).collect(), &["--dry-run=server"]).map_err(|error| {
        let help = "nothing was changed; `--dry-run` prints the objects, which need Kubernetes 1.31 or later";
        Problem::new(format!("the cluster refuses the sweep: {error}"), help).into()
    })
}
