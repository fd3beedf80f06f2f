//! The report's figures of a sweep that is still running.
//!
//! There are no tests among them: a p-value that is watched as seeds arrive invites stopping when it looks good.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::kept::{Kept, Traces};
use super::{Part, carry_out, default, read_plan, title};
use crate::data::Dataset;
use crate::data::arriving::Unpublished;
use crate::error::{Error, Result};
use crate::plan::{Request, Section};
use crate::stats::interval::Interval;

pub struct Live {
    folder: PathBuf,
    unpublished: Unpublished,
    traces: Traces,
    /// Of one thread, since the other cores are the sweep's.
    pool: rayon::ThreadPool,
}

pub struct Figures {
    /// The runs that they could draw on.
    pub runs: usize,
    /// One that cannot be drawn yet has no figure, and a caption that says why.
    pub parts: Vec<Part>,
}

impl Live {
    pub fn new(folder: &Path) -> Self {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().expect("a thread can be started");
        Self { folder: folder.to_owned(), unpublished: Unpublished::default(), traces: Traces::default(), pool }
    }

    /// Forgets the curves read so far. Call it when a run may have been recorded anew under the same id.
    pub fn forget(&mut self) {
        self.traces.clear();
    }

    /// From the published runs and those in `shards`. It can fail because a file has just moved, and then works again.
    pub fn draw(&mut self, shards: &[PathBuf]) -> Result<Figures> {
        let Self { folder, unpublished, traces, pool } = self;
        pool.install(|| {
            let (data, origins) = unpublished.with_published(folder, shards)?;
            let runs = data.finished(&data.rows()).len();
            if runs == 0 {
                return Ok(Figures { runs, parts: Vec::new() });
            }
            let (mut sections, mut parts) = (read_plan(folder)?.sections, Vec::new());
            sections.retain(is_shown);
            if sections.is_empty() {
                parts = default::survey(&data, &mut sections)?;
                sections.retain(is_shown);
            }
            let kept = Arc::new(Kept::new(origins, std::mem::take(traces)));
            parts.extend(sections.into_iter().map(|section| draw(section, &data, &kept)));
            *traces = kept.used();
            Ok(Figures { runs, parts })
        })
    }
}

/// The title that a results folder's sweep gives itself.
pub fn sweep_title(folder: &Path) -> Option<String> {
    read_plan(folder).ok()?.title
}

fn is_shown(section: &Section) -> bool {
    matches!(section.request, Request::Curves(_) | Request::Bars(_))
}

fn draw(mut section: Section, data: &Dataset, kept: &Arc<Kept>) -> Part {
    // A bootstrap is slow to repeat, and too narrow while seeds are few.
    let closed_form = |interval: &mut Option<Interval>| _ = interval.take_if(|it| it.resamples());
    match &mut section.request {
        Request::Curves(curves) => {
            closed_form(&mut curves.interval);
            curves.kept = Some(kept.clone());
        }
        Request::Bars(bars) => closed_form(&mut bars.interval),
        _ => {}
    }
    let is_waiting = section.scope.filters.rows(data).is_ok_and(|rows| data.finished(&rows).is_empty());
    let caption = match (!is_waiting).then(|| carry_out(&section, data)) {
        Some(Ok(part)) => return part,
        Some(Err(Error::Input { message, .. })) => format!("Not drawn: {message}."),
        Some(Err(other)) => format!("Not drawn: {other}."),
        None => "None of its runs has finished yet.".to_owned(),
    };
    let mut part = Part { name: section.name.clone(), title: title(&section), ..Part::default() };
    part.table.caption = caption;
    part
}
