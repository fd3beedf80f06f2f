//! Scores and times ABX for benchmarks/speech.py. Its argument is a safetensors file of one speaker's tokens.

use std::time::Instant;

use syrinx_experiments::speech::abx::{Item, Tally};
use syrinx_experiments::tensors::Tensors;

fn main() -> std::io::Result<()> {
    let tensors = Tensors::from_file(&std::fs::read(std::env::args().nth(1).unwrap_or_default())?)?;
    let item = |&[before, after, is_l]: &[u32; 3]| Item { context: [before as u16, after as u16], is_l: is_l == 1 };
    let items: Vec<_> = tensors.get("items")?.as_chunks().0.iter().map(item).collect();
    let (activations, mut tally) = (tensors.get("activations")?, Tally::default());
    let start = Instant::now();
    tally.add_speaker(&items, &activations);
    println!("{} {} {}", tally.score(), tally.triples, start.elapsed().as_secs_f64());
    Ok(())
}
