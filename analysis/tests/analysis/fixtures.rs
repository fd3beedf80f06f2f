//! Results folders made by hand, and the binary run on them.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{Field, Schema};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::Value as Json;
use syrinx_sweep::format::{EXPERIMENT_KEY, Role, SEEDS_KEY};
use syrinx_sweep::{Value, ValueType};
use tempfile::TempDir;

pub const SONG_SWEEP: &str = include_str!("../../../sweeps/song.toml");

pub struct Random(Xoshiro256PlusPlus);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub fn uniform(&mut self) -> f64 {
        self.0.random()
    }

    pub fn exponential(&mut self) -> f64 {
        -(1.0 - self.uniform()).ln()
    }

    pub fn normal(&mut self) -> f64 {
        (2.0 * self.exponential()).sqrt() * (std::f64::consts::TAU * self.uniform()).cos()
    }
}

pub type Columns = Vec<(&'static str, Role)>;

/// Small row groups, so that runs span them.
pub fn write_parquet(path: &Path, columns: &[(&str, Role)], rows: &[Vec<Value>], seeds: &str) {
    let array = |index: usize| -> ArrayRef {
        let cells = || rows.iter().map(|row| &row[index]);
        match cells().find_map(Value::value_type).unwrap_or(ValueType::Integer) {
            ValueType::Bool => Arc::new(cells().map(Value::as_bool).collect::<BooleanArray>()),
            ValueType::Integer => Arc::new(cells().map(Value::as_integer).collect::<Int64Array>()),
            ValueType::Float => Arc::new(cells().map(Value::as_float).collect::<Float64Array>()),
            ValueType::Text => Arc::new(cells().map(Value::as_text).collect::<StringArray>()),
        }
    };
    let arrays: Vec<ArrayRef> = (0..columns.len()).map(array).collect();
    let field = |((name, role), array): (&(&str, Role), &ArrayRef)| {
        Field::new(*name, array.data_type().clone(), true).with_metadata(role.metadata())
    };
    let metadata =
        HashMap::from([(SEEDS_KEY.to_owned(), seeds.to_owned()), (EXPERIMENT_KEY.to_owned(), "test".to_owned())]);
    let schema =
        Arc::new(Schema::new(columns.iter().zip(&arrays).map(field).collect::<Vec<_>>()).with_metadata(metadata));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(1700)).build();
    let mut writer = ArrowWriter::try_new(fs::File::create(path).unwrap(), schema.clone(), Some(properties)).unwrap();
    writer.write(&RecordBatch::try_new(schema, arrays).unwrap()).unwrap();
    writer.close().unwrap();
}

pub enum Fate {
    /// Final metrics, and the curve of `reward`.
    Finished(Vec<Value>, Vec<(i64, f64)>),
    /// Finished at the second attempt.
    Retried(Vec<Value>),
    Failed,
    Missing,
}

pub fn results(
    parameters: &[&'static str],
    metrics: Columns,
    conditions: &[Vec<Value>],
    seeds: i64,
    mut fate: impl FnMut(&[Value], i64) -> Fate,
) -> TempDir {
    let folder = TempDir::new().unwrap();
    let (mut runs, mut failures, mut curves) = (Vec::new(), Vec::new(), Vec::new());
    for (index, condition) in conditions.iter().enumerate() {
        for seed in 0..seeds {
            let id = Value::from(format!("{index}-{seed}").as_str());
            let point = [&[id.clone(), seed.into()], condition.as_slice()].concat();
            match fate(condition, seed) {
                Fate::Finished(values, curve) => {
                    runs.push([point, values].concat());
                    curves.extend(curve.into_iter().map(|(step, value)| vec![id.clone(), step.into(), value.into()]));
                }
                Fate::Retried(values) => {
                    failures.push(point.clone());
                    runs.push([point, values].concat());
                }
                Fate::Failed => failures.extend([point.clone(), point]),
                Fate::Missing => {}
            }
        }
    }
    let parameters: Columns = parameters.iter().map(|&name| (name, Role::Parameter)).collect();
    let point = [vec![("run_id", Role::Id), ("seed", Role::Seed)], parameters.clone()].concat();
    let write = |name: &str, columns: &[_], rows: &[_]| {
        write_parquet(&folder.path().join(name), columns, rows, &seeds.to_string())
    };
    let (first, second) = runs.split_at(runs.len() / 2);
    write("runs/a.parquet", &[point.clone(), metrics.clone()].concat(), second);
    write("runs/b.parquet", &[point.clone(), metrics].concat(), first);
    write("failures/a.parquet", &point, &failures);
    write("curves/a.parquet", &[("run_id", Role::Id), ("episode", Role::Step), ("reward", Role::Metric)], &curves);
    write("conditions.parquet", &parameters, conditions);
    folder
}

/// The song grid's shape with made-up numbers: K = 4 and 8 reach the criterion, at 100 + seed and 50 + seed.
pub fn song(lengths: &[i64]) -> TempDir {
    let grid = lengths.iter().flat_map(|&t| [1, 2, 4, 8].into_iter().filter(move |&k| k <= t).map(move |k| (t, k)));
    let point =
        |(t, k): (i64, i64)| vec!["ppo".into(), t.into(), k.into(), if t == 8 && k < 4 { 800 } else { 200 }.into()];
    let time = || Role::Time { censored_at: "episodes".to_owned() };
    let mut metrics = vec![
        ("final_reward", Role::Metric),
        ("episodes_to_criterion", time()),
        ("episodes_to_fixed_criterion", time()),
    ];
    metrics.extend(["note_error", "note_error_deterministic"].map(|name| (name, Role::Metric)));
    metrics.extend(["criterion_reward", "noise_floor"].map(|name| (name, Role::Reference)));
    let mut random = Random::new(1);
    let folder = results(
        &["model", "T", "K", "episodes"],
        metrics,
        &grid.map(point).collect::<Vec<_>>(),
        10,
        |condition, seed| {
            let [t, k, episodes] = [1, 2, 3].map(|index| condition[index].as_integer().unwrap());
            let reward = -3.0 * t as f64 / k as f64 + 0.1 * random.normal();
            let reached = Value::from((k >= 4).then_some(400 / k + seed));
            let errors = [0.6 + 0.01 * random.normal(), 0.2 + 0.01 * random.normal(), -1.5 * t as f64, 0.6169];
            let curve = (1..=episodes)
                .map(|episode| (episode, reward - 100.0 / (10 + episode) as f64 + random.normal()))
                .collect();
            Fate::Finished(
                [reward.into(), reached.clone(), reached].into_iter().chain(errors.map(Value::from)).collect(),
                curve,
            )
        },
    );
    let cells = lengths.iter().flat_map(|&t| {
        (0..t * 10).map(move |at| vec![t.into(), (at / 10).into(), (at % 10).into(), (at as f64).into()])
    });
    let columns =
        [("T", Role::Parameter), ("note", Role::Metric), ("dimension", Role::Metric), ("value", Role::Metric)];
    write_parquet(&folder.path().join("exhibits/tutor.parquet"), &columns, &cells.collect::<Vec<_>>(), "0");
    fs::write(folder.path().join("sweep.toml"), SONG_SWEEP).unwrap();
    folder
}

pub struct File {
    pub path: PathBuf,
    _folder: TempDir,
}

pub fn file(contents: impl AsRef<[u8]>) -> File {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("data.csv");
    fs::write(&path, contents).unwrap();
    File { path, _folder: folder }
}

pub struct Output {
    pub code: i32,
    pub out: String,
    pub err: String,
}

/// Runs `syrinx-analysis ARGUMENTS DATA`.
pub fn analyse(data: &Path, arguments: &str) -> Output {
    analyse_with_threads(data, arguments, 2)
}

pub fn analyse_with_threads(data: &Path, arguments: &str, threads: usize) -> Output {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_syrinx-analysis"));
    let output =
        command.args(arguments.split(' ')).arg(data).env("RAYON_NUM_THREADS", threads.to_string()).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Output { code: output.status.code().unwrap(), out, err }
}

/// The JSON rows of a command that succeeds, and its notes on one line.
#[track_caller]
pub fn rows(data: &Path, arguments: &str) -> (Vec<Json>, String) {
    let output = analyse(data, &format!("{arguments} --format json"));
    assert_eq!(output.code, 0, "{arguments}: {}", output.err);
    (serde_json::from_str(&output.out).unwrap(), output.err.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[track_caller]
pub fn assert_refused(data: &Path, arguments: &str, phrases: &[&str]) {
    let output = analyse(data, arguments);
    assert_eq!((output.code, output.out.as_str()), (2, ""), "{arguments}: {}", output.err);
    assert_says(&output.err, phrases);
}

#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{}", text.chars().take(3000).collect::<String>());
    }
}

#[track_caller]
pub fn assert_close(got: f64, expected: f64, relative: f64) {
    assert!((got - expected).abs() <= relative * expected.abs(), "got {got:e}, expected {expected:e}");
}

/// Some keys of each row, as JSON text.
pub fn pick(rows: &[Json], keys: &[&str]) -> Vec<String> {
    rows.iter()
        .map(|row| keys.iter().map(|&key| row.get(key).expect(key).to_string()).collect::<Vec<_>>().join(" "))
        .collect()
}
