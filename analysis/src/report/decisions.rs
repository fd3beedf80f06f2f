//! The report's part for a sweep whose seeds were added until its comparisons were decided.

use super::{Part, Report};
use crate::data::Dataset;
use crate::plan::{Plan, RESERVED_NAMES, Request};

/// Puts the decisions first, in place of the tests that the report would have chosen.
pub fn add(report: &mut Report, plan: &mut Plan, data: &Dataset, is_default: bool) {
    let Some(decisions) = data.stopped.as_ref().map(|stopped| &stopped.decisions) else { return };
    if !std::mem::take(&mut plan.published).is_empty() {
        let reason = "its tests assume a fixed number of seeds".to_owned();
        report.skipped.push(("Published against measured".to_owned(), reason));
    }
    if decisions.standings.is_empty() {
        return;
    }
    plan.sections.retain(|section| !(is_default && matches!(section.request, Request::Compare(_))));
    report.status += &format!(
        " Seeds were added in rounds: {}. Only the decisions allow for that; other intervals assume a fixed n.",
        decisions.tally()
    );
    let (name, title) = (RESERVED_NAMES[2].to_owned(), "Decisions".to_owned());
    report.parts.insert(0, Part { name, title, is_comparison: true, ..Part::of_table(decisions.table()) });
}
