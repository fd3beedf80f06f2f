//! Where the sweep stands, from this process's coordinator, from another's status file, or from the results alone.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result};
use serde_json::{Value as Json, json};
use syrinx_analysis::report::live::sweep_title;
use syrinx_coordinator::status::Status;
use syrinx_coordinator::store::Folder;
use syrinx_sweep::format::SWEEP_FILE;
use syrinx_sweep::{Plan, RunNumber};

use super::failures::{Attempt, Failures};
use super::files::{self, Files};
use super::layout::Layout;
use crate::commands::status::queue::Queue;
use crate::{load, print};

const MOST_WORKERS: usize = 200;
const LONGEST_POINT: usize = 300;

pub struct Watcher {
    folder: Folder,
    /// A coordinator must not probe its own lock: on NFS that could release it.
    own: Option<(Arc<Plan>, Arc<Mutex<Status>>)>,
    /// With the time of the sweep file that it was made from.
    sweep: Option<(Option<SystemTime>, Result<Sweep, String>)>,
    stored: Option<(Files, Status)>,
    queue: Option<Queue>,
    /// The coordinator's clock, and when it was last seen to move.
    pulse: (Option<f64>, Instant),
}

struct Sweep {
    plan: Arc<Plan>,
    title: Option<String>,
    stamp: String,
    layout: Arc<str>,
    failures: Failures,
}

#[derive(Default)]
pub struct State {
    pub json: Json,
    pub layout: Option<Arc<str>>,
    /// The last attempt of each failed run that is listed, by its id.
    pub attempts: BTreeMap<String, Attempt>,
}

impl Watcher {
    pub fn new(folder: Folder, own: Option<(Arc<Plan>, Arc<Mutex<Status>>)>) -> Self {
        let queue = Queue::of(&folder).ok().filter(|_| own.is_none());
        Self { folder, own, sweep: None, stored: None, queue, pulse: (None, Instant::now()) }
    }

    pub fn look(&mut self) -> Arc<State> {
        let mut state = State { json: json!({ "folder": print::shell(self.folder.root()) }), ..State::default() };
        if let Err(error) = self.fill(&mut state) {
            state.json["problem"] = format!("{error:#}").into();
        }
        Arc::new(state)
    }

    fn fill(&mut self, state: &mut State) -> Result<()> {
        self.read_sweep();
        let mut status = self.status()?;
        if !status.live || self.pulse.0 != status.seconds_elapsed {
            self.pulse = (status.seconds_elapsed, Instant::now());
        }
        let json = &mut state.json;
        json["queued"] = self.queue.as_mut().map_or(Ok(false), |queue| queue.explain(&mut status))?.into();
        json["silent_for"] = self.pulse.1.elapsed().as_secs().into();
        json["workers"] = status.workers.len().into();
        json["slots"] = status.workers.iter().map(|it| u64::from(it.slots)).sum::<u64>().into();
        // Those in trouble are the ones to keep.
        status.workers.sort_by_key(|worker| worker.state == "busy");
        status.workers.truncate(MOST_WORKERS);
        status.workers.sort_by(|a, b| a.name.cmp(&b.name));
        json["status"] = serde_json::to_value(&status)?;

        let sweep = self.sweep()?;
        json["title"] = json!(sweep.title);
        // They differ for a moment while a coordinator starts.
        if status.map.stamp != sweep.stamp {
            return Ok(());
        }
        json["map"] = serde_json::to_value(&status.map)?;
        state.layout = Some(sweep.layout.clone());
        json["failures"] = self.failures(&status.map.failures, &mut state.attempts)?;
        Ok(())
    }

    fn read_sweep(&mut self) {
        let modified = files::modified(&self.folder, SWEEP_FILE);
        if self.sweep.as_ref().is_some_and(|(known, _)| *known == modified) {
            return;
        }
        let plan = self.own.as_ref().map_or_else(|| load::stored_plan(&self.folder), |(plan, _)| Ok(plan.clone()));
        let sweep = plan.and_then(|plan| {
            let (layout, title) = (Layout::of(&plan), sweep_title(self.folder.root()));
            let json = serde_json::to_string(&layout)?.into();
            Ok(Sweep { plan, title, stamp: layout.stamp, layout: json, failures: Failures::default() })
        });
        self.sweep = Some((modified, sweep.map_err(|error| format!("{error:#}"))));
    }

    fn sweep(&mut self) -> Result<&mut Sweep> {
        let (_, sweep) = self.sweep.as_mut().context("the sweep has not been read")?;
        sweep.as_mut().map_err(|error| anyhow::anyhow!("{error}"))
    }

    fn status(&mut self) -> Result<Status> {
        if let Some((_, status)) = &self.own {
            return Ok(status.lock().expect("copying does not panic").clone());
        }
        if let Some(status) = Status::live(&self.folder) {
            return Ok(status);
        }
        // This reads every file, so it is done again only when they have changed.
        let files = Files::of(&self.folder);
        let status = match self.stored.take() {
            Some((known, status)) if known == files => status,
            _ => {
                let plan = self.sweep()?.plan.clone();
                crate::commands::status::stored(&self.folder, &plan)?
            }
        };
        Ok(self.stored.insert((files, status)).1.clone())
    }

    fn failures(&mut self, runs: &[RunNumber], attempts: &mut BTreeMap<String, Attempt>) -> Result<Json> {
        if runs.is_empty() {
            return Ok(json!([]));
        }
        let files = Files::of(&self.folder);
        let Sweep { plan, failures, .. } = self.sweep()?;
        failures.catch_up(&files, plan);
        let each = syrinx_coordinator::map::Map::cells(plan).next().map_or(1, |cell| cell.len());
        let listed = runs.iter().filter_map(|&run| {
            let (attempt, id) = (failures.last.get(&run)?, plan.point(run).id().to_string());
            attempts.insert(id.clone(), attempt.clone());
            let (point, cell) = (plan.label(run), plan.condition_of(run) / each);
            let point = &point[..point.floor_char_boundary(LONGEST_POINT)];
            Some(json!({ "id": id, "cell": cell, "point": point, "error": attempt.error }))
        });
        Ok(listed.collect())
    }
}
