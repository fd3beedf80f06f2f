//! `syrinx status`.

pub mod queue;

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use syrinx_analysis::sequential::Decisions;
use syrinx_coordinator::scheduler::every_run;
use syrinx_coordinator::status::{LISTED, Status};
use syrinx_coordinator::store::Folder;
use syrinx_sweep::Plan;

use crate::cli::{self, Format};
use crate::rounds::Rounds;
use crate::{Exit, load, print, progress};

#[derive(serde::Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    status: &'a Status,
    decisions: Option<serde_json::Value>,
}

pub fn run(arguments: &cli::Status) -> Result<Exit> {
    let folder = load::results_folder(&arguments.dir)?;
    if arguments.serve {
        return crate::dashboard::serve(folder, arguments.port);
    }
    let mut queue = queue::Queue::of(&folder)?;
    loop {
        let stored = || stored(&folder, &load::stored_plan(&folder)?);
        // A coordinator that starts meanwhile moves the files being read.
        let mut status =
            Status::live(&folder).map_or_else(|| stored().or_else(|error| Status::live(&folder).ok_or(error)), Ok)?;
        let is_queued = queue.explain(&mut status)?;
        // A live coordinator may be swapping the tables, and its counts are worth having without these.
        let decisions =
            syrinx_analysis::decisions(folder.root()).or_else(|it| if status.live { Ok(None) } else { Err(it) })?;
        let json = || Shown { status: &status, decisions: decisions.as_ref().map(Decisions::json) };
        let text = || describe(&status) + &decisions.as_ref().map_or(String::new(), |it| format!("\n\n{}", it.brief()));
        match (arguments.format, arguments.watch) {
            (Format::Json, true) => print::line(serde_json::to_string(&json())?)?,
            (Format::Json, false) => print::json(&json())?,
            (Format::Table, true) if std::io::stdout().is_terminal() => {
                print::line(format_args!("\x1b[H\x1b[J{}", text()))?
            }
            (Format::Table, _) => print::line(text())?,
        }
        if !arguments.watch || !(status.live || is_queued) {
            return Ok(if arguments.watch && status.done < status.runs { Exit::Failure } else { Exit::Success });
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

/// From the results alone.
pub fn stored(folder: &Folder, plan: &Arc<Plan>) -> Result<Status> {
    Status::stored(folder, plan, |inventory, failed| {
        Ok(Rounds::stored(folder, plan, inventory)?.map_or_else(|| every_run(plan), |it| it.wanted(failed)))
    })
}

fn describe(status: &Status) -> String {
    let Status { experiment, done, running, waiting, failed, .. } = status;
    let state = match (status.live, *done == status.runs) {
        (true, _) => format!("running: {}", progress::summary(status)),
        (false, true) => "finished".to_owned(),
        (false, false) => "not finished".to_owned(),
    };
    let mut text = format!(
        "This sweep of `{experiment}` is {state}\n{done} done, {running} running, {waiting} waiting, {failed} failed"
    );
    if status.spared > 0 {
        text += &format!(", {} not asked for", status.spared);
    }
    if !status.waiting_because.is_empty() {
        text += &format!("\nWaiting because {}", status.waiting_because.join("; "));
    }
    if !status.workers.is_empty() {
        let rows = status.workers.iter().take(LISTED).map(|it| {
            vec![
                it.name.clone(),
                it.slots.to_string(),
                it.running.to_string(),
                it.finished.to_string(),
                it.state.clone(),
            ]
        });
        text += &format!(
            "\n\n{}{}",
            print::table(["worker", "slots", "running", "finished", "state"], rows),
            more(status.workers.len() as u64)
        );
    }
    if !status.jobs.is_empty() {
        text += &format!("\n\n{}{}", queue::table(&status.jobs), more(status.jobs.len() as u64));
    }
    if !status.running_now.is_empty() {
        let rows = status
            .running_now
            .iter()
            .map(|it| vec![it.point.clone(), it.runs.to_string(), print::seconds(it.seconds), it.worker.clone()]);
        text += &format!("\n\n{}", print::table(["running", "in batch", "for", "on"], rows));
    }
    if !status.failures.is_empty() {
        text += &format!("\n\n{}", failures(status));
    }
    for damaged in &status.damaged {
        text += &format!("\n{damaged}; `syrinx run` will set it aside");
    }
    text
}

pub fn failures(status: &Status) -> String {
    let rows = status.failures.iter().map(|it| vec![it.run_id[..8].to_owned(), it.point.clone(), it.error.clone()]);
    print::table(["failed", "point", "error"], rows) + &more(status.failed)
}

fn more(count: u64) -> String {
    if count > LISTED as u64 { format!("\nand {} more", count - LISTED as u64) } else { String::new() }
}
