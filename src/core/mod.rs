//! The protocol: credit goes up with each poll, signals come down.

mod credit;
mod error;
pub(crate) mod run;
mod source;
pub(crate) mod sync;

pub(crate) use credit::{Ask, Budget, demand_left, less, target};
pub use credit::{Credit, Token, UNBOUNDED};
pub(crate) use error::catch;
pub use error::{BoxError, Error, ErrorKind};
pub use source::{Signal, Source};

/// How far an operator reads ahead when the caller names no bound.
pub const WINDOW: usize = 256;

/// Refuses a size under which nothing could ever flow.
#[track_caller]
pub(crate) fn positive(name: &str, size: usize) -> usize {
    assert!(size > 0, "`{name}` must be at least 1");
    size
}
