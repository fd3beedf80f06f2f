//! Decisions as a table, with its caption and notes.

use rayon::prelude::*;
use syrinx_sweep::Value;

use super::{Decisions, Pair, Standing, Stop};
use crate::stats::Bounds;
use crate::table::number::short;
use crate::table::{Format, Style, Table, whole};
use crate::words;

const COLUMNS: [(&str, Style); 22] = [
    ("metric", Style::Setting),
    ("by", Style::Setting),
    ("a", Style::Group),
    ("b", Style::Group),
    ("seeds", Style::Number),
    ("verdict", Style::Text),
    ("p_anytime", Style::Hidden),
    ("p_anytime_holm", Style::PValue),
    ("difference", Style::Number),
    ("low", Style::Number),
    ("high", Style::Number),
    ("lead", Style::Effect),
    ("lead_low", Style::Effect),
    ("lead_high", Style::Effect),
    ("stopped", Style::Hidden),
    ("post_hoc", Style::Setting),
    ("alpha", Style::Hidden),
    ("method", Style::Hidden),
    ("also_differs", Style::Hidden),
    ("n_tied", Style::Hidden),
    ("n_null", Style::Tally),
    ("n_nan", Style::Tally),
];

impl Standing {
    fn verdict(&self) -> &'static str {
        match (self.is_decided(), self.evidence.favours_a()) {
            (true, true) => "a > b",
            (true, false) => "a < b",
            (false, _) => "undecided",
        }
    }

    fn stopped(&self) -> Option<&'static str> {
        self.stop.map(|stop| match stop {
            Stop::Decided => "decided",
            Stop::Maximum => "maximum",
            Stop::Failed(_) => "failed run",
            Stop::NoValues => "no values",
            Stop::AllTied => "all tied",
            Stop::NoMoreSeeds => "no more seeds",
        })
    }
}

impl Decisions {
    /// "12 of 15 comparisons decided".
    pub fn tally(&self) -> String {
        let decided = self.standings.iter().filter(|it| it.is_decided()).count();
        format!("{decided} of {} decided", words::count(self.standings.len(), "comparison"))
    }

    /// The table's rows, to go into a larger document.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.table().render(Format::Json)).expect("a table's JSON is valid")
    }

    /// For a terminal.
    pub fn brief(&self) -> String {
        format!("{}\n{}", self.tally(), self.table().terminal_within(40).trim_end())
    }

    pub fn table(&self) -> Table {
        self.table_of(&(0..self.standings.len()).collect::<Vec<_>>())
    }

    /// Some of the pairs, still adjusted for all.
    pub(crate) fn table_of(&self, places: &[usize]) -> Table {
        let design = &self.design;
        let shown: Vec<(&Pair, &Standing)> =
            places.iter().map(|&at| (&design.pairs[at], &self.standings[at])).collect();
        let mut keys: Vec<&str> = Vec::new();
        for (key, _) in shown.iter().flat_map(|(pair, _)| &pair.within) {
            keys.extend((!keys.contains(&key.as_str())).then_some(key.as_str()));
        }
        let (adjusted, level) = (self.adjusted(), 1.0 - design.alpha);
        let row = |(&(pair, standing), &place): (&(&Pair, &Standing), &usize)| {
            let (evidence, [a, b]) = (&standing.evidence, &pair.sides);
            let ties = evidence.differences().filter(|&it| it == 0.0).count();
            // Among many ties the typical difference is zero, whichever side wins the rest.
            let centre = (4 * ties <= evidence.differences().count()).then(|| evidence.centre(level)).flatten();
            let estimate = |found: Option<(f64, Option<Bounds>)>| {
                let bounds = found.and_then(|it| it.1);
                [found.map(|it| it.0), bounds.map(|it| it.low), bounds.map(|it| it.high)].map(Value::from)
            };
            let within = |key: &&str| pair.within.iter().find(|it| it.0 == *key).map(|it| it.1.clone()).into();
            let mut row: Vec<Value> = keys.iter().map(within).collect();
            row.extend([a.metric.as_str().into(), pair.by.as_deref().into(), a.label.clone(), b.label.clone()]);
            row.extend([whole(standing.seeds), standing.verdict().into(), evidence.p().into(), adjusted[place].into()]);
            row.extend(estimate(centre).into_iter().chain(estimate(evidence.lead(level))));
            row.extend([standing.stopped().into(), design.is_post_hoc(pair).into(), design.alpha.into()]);
            let others = pair.also_differs.join(" ");
            row.extend(["paired-betting".into(), (!others.is_empty()).then_some(others.as_str()).into()]);
            row.extend([whole(ties), whole(standing.null), whole(standing.nan)]);
            row
        };
        let mut table = Table::new(&keys, &COLUMNS);
        table.rows = shown.par_iter().zip(places).map(row).collect();

        let filled = |key: &str| {
            table.position(key).map_or(0, |at| table.rows.iter().filter(|it| it[at] != Value::Null).count())
        };
        let (centres, leads, mut effects) = (filled("difference"), filled("lead"), String::new());
        match centres > 0 {
            true => effects += " difference is the median of a − b.",
            false => table.restyle(&["difference", "low", "high"], Style::Hidden),
        }
        match leads > centres {
            true => effects += " lead is the share of seeds with a > b less that with a < b.",
            false => table.restyle(&["lead", "lead_low", "lead_high"], Style::Hidden),
        }
        if leads > 0 {
            effects += &format!(
                " The intervals are {} confidence sequences, which allow for the stopping but not for the number of \
                 pairs.",
                words::percent(level)
            );
        }
        let mut subjects: Vec<String> = shown.iter().map(|(pair, _)| subject(pair)).collect();
        subjects.dedup();
        table.caption = format!(
            "{}: anytime-valid test by betting on runs paired by seed, two-sided, with Holm's adjustment over {} at \
             alpha = {}.{effects}",
            words::list(subjects),
            words::count(design.family(), "pair"),
            short(design.alpha),
        );
        table.notes = self.notes(&shown);
        table
    }

    fn notes(&self, shown: &[(&Pair, &Standing)]) -> Vec<String> {
        let (design, mut notes) = (&self.design, Vec::new());
        let mut note = |holds: &dyn Fn(&Pair, &Standing) -> bool, text: &str| {
            let count = shown.iter().filter(|(pair, standing)| holds(pair, standing)).count();
            let share = format!("{count} of {}", words::count(shown.len(), "comparison"));
            notes.extend((count > 0).then(|| format!("In {share}, {text}")));
        };
        note(&|_, it| it.stop.is_none(), "more seeds are to come.");
        note(
            &|_, it| it.stop == Some(Stop::Maximum),
            &format!(
                "the maximum of {} was reached. Undecided does not mean equal: the interval says how large a \
                 difference may remain. Raising `seeds` goes on from here, at no cost in alpha.",
                words::count(design.seeds.count(), "seed")
            ),
        );
        note(&|_, it| it.stop == Some(Stop::NoMoreSeeds), "the seeds ran out. Undecided does not mean equal.");
        let failed =
            shown.iter().filter_map(|it| if let Some(Stop::Failed(seed)) = it.1.stop { Some(seed) } else { None });
        note(
            &|_, it| matches!(it.stop, Some(Stop::Failed(_))),
            &format!(
                "a failed run (seed {}) holds up the later seeds, since leaving it out could bias the verdict. \
                 `syrinx run` retries it. A program that diverges should report NaN and exit with 0.",
                words::list(failed.collect::<std::collections::BTreeSet<_>>().iter().map(u64::to_string))
            ),
        );
        note(&|_, it| it.stop == Some(Stop::NoValues), "no seed gave a value on both sides, so no more were run.");
        note(
            &|_, it| it.stop == Some(Stop::AllTied),
            "every seed tied for so long that the maximum was unlikely to decide it. A rare difference may remain, \
             and raising `seeds` goes on from here.",
        );
        note(
            &|_, it| it.null > 0,
            "some runs reported no value (n_null). Where only one side lacks it, the seed counts against both \
             verdicts. A program can report infinity for what it never reached.",
        );
        note(
            &|_, it| it.nan > 0,
            "some runs gave NaN (n_nan). Where only one side did, the seed counts against both verdicts, unless \
             `nan = \"lowest\"` or `\"highest\"` says how it ranks.",
        );
        note(
            &|pair, _| pair.sides[0].censored_at.is_some(),
            "the metric is a time: a > b means that a takes longer, and times are cut off at the shorter run's length.",
        );
        note(
            &|_, it| {
                let mut differences = it.evidence.differences();
                it.is_decided() && differences.next().is_some_and(|first| differences.all(|it| it == first))
            },
            "every seed gave the same difference. If the seed changes nothing, that is one run and not several.",
        );
        let others: std::collections::BTreeSet<_> = shown.iter().flat_map(|it| &it.0.also_differs).collect();
        note(
            &|pair, _| !pair.also_differs.is_empty(),
            &format!("the two sides also differ in {}, which may be the cause.", words::list(others)),
        );
        note(
            &|pair, _| design.is_post_hoc(pair),
            "the verdict is post hoc: the pair, its alpha or its seeds were chosen when results could be seen, and \
             alpha does not cover that choice. Confirm it with new seeds in another folder.",
        );
        if !design.withdrawn.is_empty() {
            notes.push(format!(
                "The adjustment includes {} that the sweep named earlier, so that dropping one gains nothing.",
                words::count(design.withdrawn.len(), "pair")
            ));
        }
        notes
    }
}

fn subject(pair: &Pair) -> String {
    match (&pair.by, &pair.sides) {
        (Some(by), [a, _]) => format!("{} by {by}", a.metric),
        (None, [a, b]) => format!("{} (a) against {} (b)", a.metric, b.metric),
    }
}
