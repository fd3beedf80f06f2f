//! The words that every other crate shares: sweep file, grid, parameters, run identity, and the results' format.

mod declaration;
pub mod file;
pub mod format;
#[doc(hidden)]
pub mod fuzz;
pub mod grid;
mod identity;
mod parameter;
mod plan;
mod problem;
pub mod program;
pub mod rows;
pub mod schema;
pub mod shard;
mod typed;
mod value;
mod words;

pub use declaration::{Declaration, Demand, Exhibit, Metric, MetricKind};
pub use file::{Seeds, Settings, SweepFile};
pub use identity::{ConditionId, Identity, Point, RunId, digest, digest_in};
pub use parameter::{Invalid, Kind, Parameter};
pub use plan::{MOST_RUNS, Packed, Plan, Planned, RunNumber, Stale};
pub use problem::{Problem, Span};
pub use typed::FromValue;
pub use value::{Value, ValueType};
pub use words::{counted, nearest, thousands};
