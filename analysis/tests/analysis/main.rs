//! One test program, so that the library is linked once.

mod commands;
mod coverage;
mod fixtures;
mod golden;
mod input;
mod plan;
mod report;
mod statistics;
