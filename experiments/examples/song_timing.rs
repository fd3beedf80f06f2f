//! Times the native engine alone, for tuning.
//!
//! ```sh
//! cargo run --release -p syrinx-experiments --example song_timing -- T=8 T=16,K=4,episodes=500
//! ```
//!
//! Each argument is a condition. It prints the quickest of several seeds, which leaves out other programs' noise.

use std::path::PathBuf;
use std::time::Instant;
use std::{env, io};

use syrinx_experiments::song::native::Native;
use syrinx_experiments::song::{Parameters, Song};
use syrinx_experiments::{Blob, Experiment, Host, Inputs, Level, Outcome, Setup, Signal, Trainer};
use syrinx_sweep::Value;

const SECONDS_EACH: f64 = 0.25;

struct Undisturbed;

impl Inputs for Undisturbed {
    fn input(&mut self, _value: &str) -> io::Result<PathBuf> {
        Err(io::ErrorKind::NotFound.into())
    }
}

impl Host for Undisturbed {
    fn poll(&mut self) -> Signal {
        Signal::Continue
    }

    fn restore(&mut self, _seed: u64) -> io::Result<Option<Blob>> {
        Ok(None)
    }

    fn save(&mut self, _seed: u64, _state: Blob) {}
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (declaration, level) = (Song.declaration(), Level::new());
    println!("{level:?}");
    for settings in env::args().skip(1) {
        let mut condition = declaration.defaults();
        for setting in settings.split(',') {
            let (name, value) = setting.split_once('=').ok_or("write NAME=VALUE,NAME=VALUE")?;
            let position = declaration.position(name).ok_or(format!("song has no parameter `{name}`"))?;
            let value = value.parse().map(Value::Float).or(value.parse().map(Value::Bool)).unwrap_or(value.into());
            condition[position] = declaration.parameters[position].accept(&value)?;
        }
        declaration.clear_inapplicable(&mut condition);
        let (guess, parameters) = (Song.assess(&condition)?.seconds, Parameters::from_values(&condition));
        let (mut trainer, began) = (Native::new(level, &Setup::default()), Instant::now());
        let (mut seed, mut quickest, mut rewards) = (0, f64::INFINITY, 0.0);
        while began.elapsed().as_secs_f64() < SECONDS_EACH {
            let start = Instant::now();
            let outcomes = trainer.train(&condition, &[seed], &mut Undisturbed);
            quickest = quickest.min(start.elapsed().as_secs_f64());
            let [Outcome::Finished(report)] = &outcomes[..] else { return Err("the run did not finish".into()) };
            rewards += report.metrics[0].1.as_float().unwrap_or(f64::NAN);
            seed += 1;
        }
        let each = 1e6 / parameters.episodes as f64;
        let (measured, guess, reward) = (quickest * each, guess * each, rewards / seed as f64);
        println!(
            "{settings:40} {measured:8.2} µs an episode (guessed {guess:.2}), final reward {reward:.2} in {seed} seeds"
        );
    }
    Ok(())
}
