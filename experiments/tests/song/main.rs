//! The song experiment through the interface that a worker uses.

mod declaration;
mod outcomes;
mod reference;
mod same_bits;
mod support;
