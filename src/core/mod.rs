//! The protocol: credit goes up with each poll, signals come down.

mod budget;
mod cleanup_flag;
mod credit;
mod deadlines;
mod erased;
mod error;
mod fallible;
pub(crate) mod run;
pub(crate) mod shrink;
mod source;
pub(crate) mod sync;
mod widening;

pub(crate) use budget::{Budget, InFlight, Mark, Reports};
pub(crate) use cleanup_flag::CleanupFlag;
pub use credit::{Ask, Credit, Token, UNBOUNDED};
pub(crate) use credit::{StopStage, demand_left, less, target};
pub use deadlines::Deadlines;
pub(crate) use erased::DynSource;
pub(crate) use error::catch;
pub use error::{Abandoned, BoxError, Error, ErrorKind};
pub use fallible::Fallible;
pub(crate) use source::{Answer, can_run, counting_down, just_one, one_by_one, step};
pub use source::{Signal, Source};
pub use widening::Widening;

/// How far an operator reads ahead when the caller names no bound.
pub const WINDOW: usize = 256;

/// Refuses a size under which nothing could ever flow.
#[track_caller]
pub(crate) fn positive(name: &str, size: usize) -> usize {
    assert!(size > 0, "`{name}` must be at least 1");
    size
}
