//! `syrinx corpus`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Subcommand;
use syrinx_corpus::{Description, FileDescription, Language};
use syrinx_sweep::{Problem, counted, thousands};

use crate::cli::Format;
use crate::{Exit, print};

/// The table lists this many problems, and of these only a few that share a remedy. JSON has them all.
const PROBLEMS_SHOWN: usize = 40;
const ALIKE_SHOWN: usize = 5;
/// The categories of the `speech` experiment.
const CATEGORIES: [&str; 4] = ["R", "L", "D", "G"];

#[derive(Subcommand)]
pub enum Corpus {
    /// Show a corpus's speakers, minutes, tokens of each phone and problems, or the phones of one label file
    Describe {
        /// The corpus's folder, or a label file
        #[arg(value_name = "DIR")]
        path: PathBuf,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Make a synthetic corpus of English and Japanese, with exact phone times
    #[command(alias = "synthesize")]
    Synthesise {
        /// A new or empty folder
        dir: PathBuf,
        /// Minutes of speech, shared among ten speakers
        #[arg(long, value_name = "N", default_value_t = 30.0)]
        minutes: f64,
    },
    /// Compute a corpus's features ahead of a sweep, and print the path of their file in the cache
    Prepare {
        /// The corpus's folder
        dir: PathBuf,
    },
    /// Print the digest that stands for a corpus in the identity of its runs
    Digest {
        /// The corpus's folder
        dir: PathBuf,
    },
}

pub fn run(command: &Corpus) -> Result<Exit> {
    match command {
        Corpus::Describe { path, format } if path.is_dir() => return describe(path, *format),
        Corpus::Describe { path, format } => {
            let file = syrinx_corpus::describe_file(path).map_err(Problem::from)?;
            if *format == Format::Json { print::json(&file)? } else { show_file(&file)? }
        }
        Corpus::Synthesise { dir, minutes } => {
            syrinx_corpus::synthesise(dir, *minutes)?;
            let dir = print::shell(dir);
            print::note(format_args!("Wrote a synthetic corpus to {dir}\nNext: syrinx corpus describe {dir}"));
        }
        Corpus::Prepare { dir } => print::line(syrinx_corpus::prepare(dir, &syrinx_corpus::digest(dir)?)?.display())?,
        Corpus::Digest { dir } => print::line(syrinx_corpus::digest(dir)?)?,
    }
    Ok(Exit::Success)
}

fn describe(folder: &Path, format: Format) -> Result<Exit> {
    let corpus = syrinx_corpus::describe(folder);
    if format == Format::Json {
        print::json(&corpus)?;
    } else {
        if !corpus.speakers.is_empty() {
            show_contents(&corpus)?;
        }
        show_notes(&corpus.notes)?;
        show_problems(&corpus)?;
    }
    Ok(if corpus.problems.is_empty() { Exit::Success } else { Exit::BadInput })
}

fn show_contents(corpus: &Description) -> Result<()> {
    let number = |count: usize| thousands(count as u64);
    let sources = corpus.sources.iter().map(|it| {
        vec![it.name.clone(), it.language.name().into(), Vec::from_iter(it.labels.iter().cloned()).join(", ")]
    });
    print::line(print::table(["source", "language", "labels"], sources) + "\n")?;
    let speakers = corpus.speakers.iter().map(|it| {
        let set = if it.test { "test" } else { "" };
        let mut row =
            vec![it.name.clone(), set.into(), number(it.utterances), format!("{:.1}", it.minutes), number(it.tokens)];
        if it.language == Language::English {
            row.extend(CATEGORIES.map(|phone| number(it.phones.get(phone).copied().unwrap_or(0))));
        }
        row
    });
    let header = ["speaker", "set", "utterances", "minutes", "tokens"].into_iter().chain(CATEGORIES);
    print::line(print::table(header, speakers) + "\n")?;
    for (language, phones) in &corpus.phones {
        let speakers = || corpus.speakers.iter().filter(|it| it.language == *language);
        print::line(format_args!(
            "{}: {}, {:.1} minutes, {} of {}",
            language.name(),
            counted(speakers().count(), "speaker"),
            speakers().map(|it| it.minutes).sum::<f64>(),
            counted(phones.values().sum::<usize>(), "token"),
            counted(phones.len(), "phone"),
        ))?;
        let cells: Vec<_> = phones.iter().map(|(phone, count)| format!("{phone:>5} {:<7}", number(*count))).collect();
        for row in cells.chunks(8) {
            print::line(print::harmless(row.concat().trim_end()))?;
        }
        print::line("")?;
    }
    if corpus.synthetic {
        print::line("This corpus is synthetic.")?;
    }
    Ok(())
}

fn show_notes(notes: &[String]) -> Result<()> {
    notes.iter().try_for_each(|note| print::line(format_args!("note: {}", print::harmless(note))))
}

fn show_problems(corpus: &Description) -> Result<()> {
    if let Some(digest) = &corpus.digest {
        return print::line(format_args!("No problems. Digest: {digest}"));
    }
    let mut problems: Vec<_> = corpus.problems.iter().collect();
    problems.sort_by_key(|it| &it.help);
    for alike in problems.chunk_by(|a, b| a.help == b.help).take(PROBLEMS_SHOWN / ALIKE_SHOWN) {
        for problem in alike.iter().take(ALIKE_SHOWN) {
            print::line(print::harmless(&problem.to_string()))?;
        }
        if alike.len() > ALIKE_SHOWN {
            print::line(format_args!("and {} like these", thousands((alike.len() - ALIKE_SHOWN) as u64)))?;
        }
        print::line(format_args!("  help: {}\n", print::harmless(&alike[0].help)))?;
    }
    let all = if problems.len() > ALIKE_SHOWN { "; --format json lists every one" } else { "" };
    print::line(format_args!("{} to mend before this corpus can be used{all}.", counted(problems.len(), "problem")))
}

fn show_file(file: &FileDescription) -> Result<()> {
    let has_owners = file.phones.iter().any(|it| it.of.is_some());
    let rows = file.phones.iter().map(|it| {
        let row = [it.line.to_string(), format!("{:.4}", it.start), format!("{:.4}", it.end), it.phone.clone()];
        row.into_iter().chain(it.of.clone()).collect()
    });
    print::line(print::table(["line", "start", "end", "phone"].into_iter().chain(has_owners.then_some("of")), rows))?;
    let (phones, language) = (counted(file.phones.len(), "phone"), file.language.name());
    print::line(format_args!("\n{} in {}: {phones}, read as {language}", file.format, file.time_unit))?;
    show_notes(&file.notes)
}
