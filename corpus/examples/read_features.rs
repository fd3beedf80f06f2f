//! Reads every token of a features file in a scattered order, as training does, and prints the microseconds for each.

use std::hint::black_box;
use std::io;
use std::path::PathBuf;
use std::time::Instant;

use syrinx_corpus::{COEFFICIENTS, FRAMES, Features};

const LARGE_PRIME: usize = 2_147_483_647;

fn main() -> io::Result<()> {
    let path = std::env::args_os().nth(1).map(PathBuf::from).ok_or_else(|| io::Error::other("name a features file"))?;
    let features = Features::open(&path)?;
    let (count, mut values, start) = (features.tokens().len(), [0.0; COEFFICIENTS * FRAMES], Instant::now());
    for step in 0..count {
        features.read(step * LARGE_PRIME % count, black_box(&mut values))?;
    }
    println!("{}", 1e6 * start.elapsed().as_secs_f64() / count as f64);
    Ok(())
}
