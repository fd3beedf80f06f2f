//! The words that every other crate shares: sweep file, grid, parameters, run identity, and the results' format.

mod declaration;
pub mod format;
mod parameter;
mod suggest;
mod typed;
mod value;

pub use declaration::{Declaration, Demand, Exhibit, Metric, MetricKind};
pub use parameter::{Invalid, Kind, Parameter};
pub use suggest::nearest;
pub use typed::FromValue;
pub use value::{Value, ValueType};
