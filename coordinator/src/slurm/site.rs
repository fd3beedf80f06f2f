//! What to ask Slurm for, from a site file and from flags. None of it enters a run's identity.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use syrinx_sweep::Problem;
use syrinx_sweep::file::parse_duration;

use super::COORDINATOR;

/// sbatch's options that Syrinx must control: the long name, the letter, and what to do instead.
const RESERVED: [(&str, Option<char>, &str); 15] = [
    ("array", Some('a'), "`workers` sets how many jobs there are"),
    ("chdir", Some('D'), "jobs start in the folder where you ran `syrinx`"),
    ("clusters", Some('M'), "set SLURM_CLUSTERS, which squeue and scancel read too"),
    ("cpus-per-task", Some('c'), "use `cores`"),
    ("error", Some('e'), "logs go to DIR/.state/slurm"),
    ("help", Some('h'), "leave it out"),
    ("job-name", Some('J'), "Syrinx knows its jobs by their names"),
    ("nodes", Some('N'), "a worker is one task on one node; use `workers`"),
    ("ntasks", Some('n'), "a worker is one task on one node; use `cores` and `workers`"),
    ("output", Some('o'), "logs go to DIR/.state/slurm"),
    ("quiet", Some('Q'), "Syrinx reads what sbatch prints"),
    ("time", Some('t'), "use `time`"),
    ("test-only", None, "use `--dry-run`"),
    ("wait", Some('W'), "Syrinx watches its jobs itself"),
    ("wrap", None, "use `setup` in a site file"),
];

/// A table of a site file, or the flags.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub partition: Option<String>,
    pub account: Option<String>,
    #[serde(default, deserialize_with = "parsed")]
    pub time: Option<TimeLimit>,
    pub cores: Option<NonZeroU32>,
    #[serde(default, deserialize_with = "parsed")]
    pub gpus: Option<Gpus>,
    #[serde(default, deserialize_with = "parsed")]
    pub memory: Option<String>,
    pub workers: Option<NonZeroU32>,
    pub sbatch: Option<Vec<SbatchOption>>,
    /// Shell commands that run first.
    pub setup: Option<String>,
}

impl Request {
    pub fn or(&self, fallback: &Self) -> Self {
        let (own, other) = (self.clone(), fallback.clone());
        Self {
            partition: own.partition.or(other.partition),
            account: own.account.or(other.account),
            time: own.time.or(other.time),
            cores: own.cores.or(other.cores),
            gpus: own.gpus.or(other.gpus),
            memory: own.memory.or(other.memory),
            workers: own.workers.or(other.workers),
            sbatch: own.sbatch.or(other.sbatch),
            setup: own.setup.or(other.setup),
        }
    }

    /// Flags replace a file's values, but add to its sbatch options.
    fn under(&self, flags: &Self) -> Self {
        let sbatch = self.sbatch.iter().chain(&flags.sbatch).flatten().cloned().collect();
        Self { sbatch: Some(sbatch), ..flags.or(self) }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Site {
    #[serde(default)]
    jobs: Request,
    #[serde(default)]
    pool: BTreeMap<String, Request>,
    #[serde(default)]
    coordinator: Request,
    #[serde(default, deserialize_with = "parsed")]
    poll: Option<Seconds>,
    #[serde(default, deserialize_with = "parsed")]
    patience: Option<Seconds>,
}

impl Site {
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let help = "`poll` and `patience` go at the top, and the rest under [jobs], [pool.NAME] or [coordinator]";
        let site: Self = toml::from_str(text).map_err(|error| {
            let is_misplaced = error.message().contains("expected one of `jobs`");
            let help = if is_misplaced { help } else { "docs/slurm.md lists the keys" };
            Problem::at(error.span().unwrap_or_default(), error.message(), help)
        })?;
        let is_plain = |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
        if let Some(name) = site.pool.keys().find(|it| !is_plain(it) || it.is_empty() || *it == COORDINATOR) {
            let help = "choose another name, of letters, digits, `-` and `_`";
            return Err(Problem::new(format!("a site file's pool cannot be called `{name}`"), help));
        }
        if site.coordinator.workers.is_some() {
            return Err(Problem::new("a site file's [coordinator] has `workers`", "move it to [jobs] or a pool"));
        }
        Ok(site)
    }

    pub fn pools(&self, flags: &Request) -> Vec<(String, Request)> {
        if self.pool.is_empty() {
            return vec![("worker".to_owned(), self.jobs.under(flags))];
        }
        self.pool.iter().map(|(name, pool)| (name.clone(), pool.or(&self.jobs).under(flags))).collect()
    }

    /// It goes where the workers go, unless it has its own table, but never takes their size.
    pub fn coordinator(&self, flags: &Request) -> Request {
        self.coordinator.or(&Request { cores: None, gpus: None, memory: None, ..self.jobs.under(flags) })
    }

    /// The time between looks at the queue while nothing changes.
    pub fn poll(&self) -> Duration {
        self.poll.map_or(Duration::from_secs(30), |it| it.0)
    }

    /// How long a running job and the coordinator wait for each other.
    pub fn patience(&self) -> Duration {
        self.patience.map_or(Duration::from_secs(600), |it| it.0)
    }
}

/// People write `gpus = 1` and `gpus = "a100:1"` alike.
fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: fmt::Display>>(from: D) -> Result<Option<T>, D::Error> {
    let text = match toml::Value::deserialize(from)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    text.parse().map(Some).map_err(serde::de::Error::custom)
}

#[derive(Clone, Copy, Debug)]
struct Seconds(Duration);

impl FromStr for Seconds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let time = Some(parse_duration(text)?).filter(|it| *it >= Duration::from_secs(1));
        time.map(Self).ok_or_else(|| "give at least 1 second".to_owned())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeLimit {
    /// Slurm keeps no finer unit. 0 is no limit.
    pub minutes: u64,
}

impl FromStr for TimeLimit {
    type Err = String;

    /// Whatever sbatch takes means what it does there, so a bare number is minutes.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (days, clock) = text.split_once('-').map_or((None, text), |(days, clock)| (Some(days), clock));
        let numbers: Option<Vec<u32>> = days.into_iter().chain(clock.split(':')).map(|it| it.parse().ok()).collect();
        let units: &[u64] = match (days, numbers.as_ref().map_or(0, Vec::len)) {
            (None, 1 | 2) => &[60, 1],
            (None, 3) => &[3600, 60, 1],
            (Some(_), 2..=4) => &[86_400, 3600, 60, 1],
            _ if ["unlimited", "infinite"].contains(&text.to_lowercase().as_str()) => return Ok(Self { minutes: 0 }),
            _ => {
                let time = parse_duration(text).ok().filter(|_| text.ends_with(char::is_alphabetic));
                let help = "give a time such as 90m, 4h or 2d, or as Slurm writes it, such as 4:00:00 or 2-12";
                return time.map(|it| Self { minutes: it.as_secs().div_ceil(60).max(1) }).ok_or_else(|| help.into());
            }
        };
        let seconds: u64 = numbers.iter().flatten().zip(units).map(|(count, unit)| u64::from(*count) * unit).sum();
        Ok(Self { minutes: seconds.div_ceil(60) })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gpus {
    pub model: Option<String>,
    pub count: u32,
}

impl FromStr for Gpus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().trim_start_matches("gpu:");
        let (model, count) = text.rsplit_once(':').map_or((None, text), |(model, count)| (Some(model), count));
        let count = count.parse::<u8>().map_err(|_| "give a whole number, or a type and a number such as a100:2")?;
        Ok(Self { model: model.map(str::to_owned), count: count.into() })
    }
}

/// One argument for sbatch. No shell reads it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct SbatchOption(pub String);

impl TryFrom<String> for SbatchOption {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl FromStr for SbatchOption {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().trim_start_matches("#SBATCH").trim_start();
        let (name, value) = text.split_once(['=', ' ']).unwrap_or((text, ""));
        let (long, letter) = match name.strip_prefix("--") {
            Some(long) => (Some(long), None),
            None => (None, name.strip_prefix('-').and_then(|it| it.chars().next())),
        };
        // sbatch would take anything else for the name of a script.
        if long.map_or(letter.is_none(), str::is_empty) || text.contains(" --") {
            return Err("give one whole option at a time, such as --qos=high".to_owned());
        }
        // sbatch accepts the start of a name too.
        let reserved = RESERVED
            .iter()
            .find(|it| long.is_some_and(|long| it.0.starts_with(long)) || (letter.is_some() && letter == it.1));
        if let Some((name, _, instead)) = reserved {
            return Err(format!("sbatch's --{name} cannot be given: {instead}"));
        }
        Ok(Self(match text[name.len()..].starts_with(' ') {
            true => format!("{name}{}{}", if long.is_some() { "=" } else { "" }, value.trim_start()),
            false => text.to_owned(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_mean_what_they_do_to_sbatch() {
        for (text, minutes) in [
            ("90", Some(90)),
            ("1:01", Some(2)),
            ("4:00:00", Some(240)),
            ("2-12", Some(3600)),
            ("1-0:30", Some(1470)),
            ("1-0:0:1", Some(1441)),
            ("2h 30m", Some(150)),
            ("10s", Some(1)),
            ("UNLIMITED", Some(0)),
            ("1.5", None),
            ("-1", None),
            ("1:2:3:4", None),
            ("soon", None),
        ] {
            assert_eq!(text.parse::<TimeLimit>().ok().map(|it| it.minutes), minutes, "{text}");
        }
    }

    #[test]
    fn an_option_becomes_one_argument_and_cannot_undo_ours() {
        for (text, expected) in [
            ("--qos=high", Some("--qos=high")),
            ("#SBATCH --qos  high", Some("--qos=high")),
            ("-C a|b", Some("-Ca|b")),
            ("--comment=it's $(mine)", Some("--comment=it's $(mine)")),
            ("--time-min=5", Some("--time-min=5")),
            ("--nodelist=n1", Some("--nodelist=n1")),
            ("--qos=high --mem=4G", None),
            ("high", None),
            ("--", None),
            ("-", None),
            ("--job=mine", None),
            ("-Jmine", None),
            ("--array 1-4", None),
        ] {
            assert_eq!(text.parse::<SbatchOption>().ok().map(|it| it.0).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn flags_beat_a_pool_which_beats_the_common_table() {
        let text = "[jobs]\npartition = 'a'\naccount = 'b'\ncores = 8\nsbatch = ['--qos=x']\n\
                    [pool.gpu]\npartition = 'g'\naccount = 'c'\ngpus = 'a100:2'\n[coordinator]\ntime = '2d'";
        let site = Site::parse(text).unwrap();
        let sbatch = Some(vec!["--nice".parse().unwrap()]);
        let flags = Request { account: Some("mine".into()), sbatch, ..Request::default() };
        let [(_, pool)] = &site.pools(&flags)[..] else { panic!("there is one pool") };
        assert_eq!((pool.partition.as_deref(), pool.account.as_deref()), (Some("g"), Some("mine")));
        assert_eq!((pool.cores.map(u32::from), pool.sbatch.as_ref().map(Vec::len)), (Some(8), Some(2)));
        let own = site.coordinator(&flags);
        assert_eq!((own.partition.as_deref(), own.cores, own.gpus), (Some("a"), None, None));
        assert_eq!(own.time, Some(TimeLimit { minutes: 2880 }));
    }
}
