//! The analyses. Each one's options are declared once, for the command line and for a sweep file's `[analysis]`.

pub(crate) mod anova;
mod cautions;
pub(crate) mod compare;
mod measure;
mod overview;
mod pairing;
mod scope;
pub(crate) mod summary;
pub(crate) mod survival;

pub use anova::Anova;
pub use compare::{Compare, Power, Test};
pub(crate) use measure::{Lacking, Measure};
pub(crate) use overview::Overview;
pub(crate) use scope::{Grouped, describe, one_or_many};
pub use scope::{Precision, Scope};
pub use summary::Summary;
pub use survival::Survival;
