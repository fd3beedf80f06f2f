//! The `torch` engines, as seen from a build without libtorch.
//!
//! Each slot's trainer is a proxy for one long-lived `syrinx-torch` process. So a missing library is an error that can
//! be explained, and a crash or a lack of memory costs one attempt.

pub mod libtorch;
mod proxy;
mod serve;
mod wire;

use std::path::PathBuf;

pub use serve::serve;
use syrinx_sweep::Value;
pub use wire::{Placement, Start};

use crate::alien::Alien;
use crate::song::Song;
use crate::speech::Speech;
use crate::{Engine, Experiment};

pub const NAME: &str = "torch";

pub const SONG: Engine = Engine { experiment: &Song, name: NAME, start: |setup| proxy::start(&Song, setup) };
pub const ALIEN: Engine = Engine { experiment: &Alien, name: NAME, start: |setup| proxy::start(&Alien, setup) };
pub const SPEECH: Engine = Engine { experiment: &Speech, name: NAME, start: |setup| proxy::start(&Speech, setup) };

/// The error says how to get it.
pub fn executable() -> Result<PathBuf, String> {
    let own = std::env::current_exe().map_err(|error| format!("cannot tell where `syrinx` is: {error}"))?;
    let path = own.with_file_name("syrinx-torch");
    if path.exists() { Ok(path) } else { Err(format!("there is no {}; {}", path.display(), remedy())) }
}

/// How to get a `syrinx-torch` that matches `syrinx`.
pub fn remedy() -> &'static str {
    "in Syrinx's source folder, run `./do build` or `./do install`; \
     after `cargo install`, run `LIBTORCH=$(syrinx libtorch) cargo install --locked --git URL syrinx-torch`"
}

/// An experiment's defaults with some `changes`, for the tests of both ends.
#[doc(hidden)]
pub fn condition(experiment: &dyn Experiment, changes: &[(&str, Value)]) -> Vec<Value> {
    let declaration = experiment.declaration();
    let mut values = declaration.defaults();
    for (name, value) in changes {
        values[declaration.position(name).expect("it is declared")] = value.clone();
    }
    declaration.clear_inapplicable(&mut values);
    values
}
