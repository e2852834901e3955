//! The drivers that one-input operators are written on.

pub mod hold;
pub mod input;
pub mod step;

/// What every engine needs.
pub(crate) mod prelude {
    pub use super::input::Input;
    pub use crate::core::run::{Run, at_hand, inlined, just_one, one_by_one};
    pub(crate) use crate::core::{Ask, less};
    pub use crate::core::{Credit, Signal, Source, UNBOUNDED};
    pub use pin_project_lite::pin_project;
    pub use std::pin::Pin;
    pub use std::task::{Context, Poll, ready};

    /// What `poll_signal` returns for the source `S`.
    pub type Polled<'c, S> = Poll<Signal<'c, <S as Source>::Item, <S as Source>::Error>>;
}
