//! The calls to `sbatch`, `squeue`, `scancel` and `scontrol`.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::job::{FORMAT, Job};
use super::{Owner, Submission};

/// Slurm's commands give up by themselves after `MessageTimeout`, which busy sites raise to 100 s.
const LONGEST_CALL: Duration = Duration::from_secs(120);

/// Starts of variables that would hide jobs from us, change what a job is, or pass for a grant of GPUs.
const MISLEADING: [&str; 15] = [
    "SQUEUE_",
    "SCANCEL_",
    "SBATCH_ARRAY_INX",
    "SBATCH_CLUSTERS",
    "SBATCH_CPUS_PER_GPU",
    "SBATCH_ERROR",
    "SBATCH_GPU",
    "SBATCH_GRES",
    "SBATCH_MEM_BIND",
    "SBATCH_NO_REQUEUE",
    "SBATCH_SIGNAL",
    "SBATCH_WAIT",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ROCR_VISIBLE_DEVICES",
];

/// Inside a job, these describe that job. sbatch would pass them on to the next.
const OF_THIS_JOB: [&str; 3] = ["SLURM", "SRUN_", "TMPDIR"];
const OF_THE_CLUSTER: [&str; 4] = ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"];

/// In Slurm's messages, what marks a busy controller, a full queue or nodes that are down.
const PASSING: [&str; 9] = [
    "timed out",
    "unable to contact",
    "temporarily",
    "try again",
    "zero bytes",
    "standby mode",
    "submitjob",
    "maxsubmit",
    "down, drained",
];

/// A command's own words.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

impl Refusal {
    pub fn may_pass(&self) -> bool {
        let text = self.0.to_lowercase();
        PASSING.iter().any(|it| text.contains(it))
    }
}

async fn call(program: &str, arguments: &[impl AsRef<str>], input: &str) -> Result<String, Refusal> {
    let mut command = Command::new(program);
    command.args(arguments.iter().map(AsRef::as_ref));
    let in_job = std::env::var_os("SLURM_JOB_ID").is_some();
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let is_among = |starts: &[&str]| starts.iter().any(|it| name.starts_with(it));
        if is_among(&MISLEADING) || (in_job && is_among(&OF_THIS_JOB) && !OF_THE_CLUSTER.contains(&name.as_str())) {
            command.env_remove(name);
        }
    }
    command.envs(std::env::var_os("SBATCH_CLUSTERS").map(|clusters| ("SLURM_CLUSTERS", clusters)));
    // In a group of its own, so that Ctrl-C does not cut a submission in half.
    command.process_group(0).kill_on_drop(true).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    tracing::debug!("{program} {}", arguments.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(" "));
    let talk = async {
        let mut child = command.spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            // One that refuses its options does not read, and its message says more than a broken pipe.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        child.wait_with_output().await
    };
    let output = tokio::time::timeout(LONGEST_CALL, talk)
        .await
        .map_err(|_| Refusal(format!("{program} timed out after {LONGEST_CALL:?}")))?
        .map_err(|error| Refusal(format!("cannot run {program}: {error}")))?;
    match String::from_utf8_lossy(&output.stderr).trim() {
        _ if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        "" => Err(Refusal(format!("{program} ended with {}", output.status))),
        message => Err(Refusal(message.replace(|it: char| it.is_control() && it != '\n', " "))),
    }
}

async fn sbatch(first: &str, submission: &Submission) -> Result<String, Refusal> {
    let options: Vec<_> = [first].into_iter().chain(submission.options.iter().map(String::as_str)).collect();
    call("sbatch", &options, &submission.script).await
}

/// After an error the job may exist all the same: only the queue can tell.
pub async fn submit(submission: &Submission) -> Result<u64, Refusal> {
    let answer = sbatch("--parsable", submission).await?;
    // Sites wrap sbatch in scripts that print more.
    let id = answer.lines().rev().find_map(|line| line.split(';').next()?.trim().parse().ok());
    id.ok_or_else(|| Refusal(format!("sbatch named no job: {:?}", answer.trim())))
}

/// Asks whether Slurm would take the job.
pub async fn try_out(submission: &Submission) -> Result<(), Refusal> {
    sbatch("--test-only", submission).await.map(drop)
}

/// The folder's jobs, oldest first, with those that ended in the last few minutes.
pub async fn jobs(owner: &Owner) -> Result<Vec<Job>, Refusal> {
    let listing = call("squeue", &["--me", "--all", "--noheader", "--states=all", FORMAT], "").await?;
    let mut jobs: Vec<_> = listing.lines().filter_map(|line| Job::parse(line, &owner.prefix)).collect();
    jobs.sort_by_key(|job| job.id);
    Ok(jobs)
}

/// Slurm itself checks the user and the name, so an id that now belongs to another job is left alone.
async fn scancel(name: &str, filters: impl IntoIterator<Item = String>) -> Result<(), Refusal> {
    let ours = [format!("--user={}", rustix::process::getuid().as_raw()), format!("--name={name}"), "--quiet".into()];
    call("scancel", &ours.into_iter().chain(filters).collect::<Vec<_>>(), "").await.map(drop)
}

/// A job that was seen waiting is spared if it has started since.
pub(super) async fn cancel(name: &str, ids: &[u64], waiting_only: bool) -> Result<(), Refusal> {
    let state = waiting_only.then(|| "--state=PENDING".to_owned());
    scancel(name, state.into_iter().chain(ids.iter().map(u64::to_string))).await
}

/// Cancels by name, which also catches a job whose id sbatch never told. Returns how many were listed.
pub async fn cancel_all(
    owner: &Owner,
    unlisted: &[&Submission],
    chosen: impl Fn(&Job) -> bool,
) -> Result<usize, Refusal> {
    let listed = jobs(owner).await;
    let alive: Vec<_> = listed.iter().flatten().filter(|job| !job.phase().is_over() && chosen(job)).collect();
    let names: BTreeSet<_> = alive.iter().map(|job| &job.name).chain(unlisted.iter().map(|it| &it.name)).collect();
    for name in names {
        scancel(name, []).await?;
    }
    let count = alive.iter().filter(|job| !job.phase().is_leaving()).count();
    // Without a listing, only jobs with other names can be left, and those leave when they find no coordinator.
    if unlisted.is_empty() { listed.map(|_| count) } else { Ok(count) }
}

fn own_job() -> Option<u64> {
    std::env::var("SLURM_JOB_ID").ok()?.parse().ok()
}

pub async fn requeue_own_job() -> Result<(), Refusal> {
    let id = own_job().ok_or_else(|| Refusal("this process is not a job".to_owned()))?;
    call("scontrol", &["requeue", &id.to_string()], "").await.map(drop)
}

/// Whether this process's job will run again. A cancelled job and a pre-empted one get the same signal and show the
/// same state, but Slurm has already counted the restart of one that it requeues.
pub async fn is_requeued(owner: &Owner) -> Result<bool, Refusal> {
    let so_far: u32 = std::env::var("SLURM_RESTART_COUNT").ok().and_then(|it| it.parse().ok()).unwrap_or(0);
    Ok(jobs(owner).await?.iter().any(|job| Some(job.id) == own_job() && job.restarts > so_far))
}
