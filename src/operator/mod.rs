//! Write your own operator on the drivers that this crate's are written on.
//!
//! A [`Step`] decides on each item as it passes, and runs under [`Flux::step`](crate::Flux::step). A
//! [`Holder`] keeps items and emits them later, and runs under [`Flux::hold`](crate::Flux::hold).
//! The drivers keep the laws: demand, closed polls, the budget, bulk runs, counts, clean-up and the
//! graceful stop need no code of yours.
//!
#![doc = include_str!("../../docs/writing-an-operator.md")]

#[macro_use]
mod forward;
pub(crate) mod hold;
pub(crate) mod input;
pub(crate) mod root;
pub(crate) mod step;
pub(crate) mod time_slice;

pub use crate::core::{Ask, Widening};
pub use hold::Holder;
pub use step::{Step, Verdict};

/// What every engine needs.
pub(crate) mod prelude {
    pub use super::input::Input;
    pub use crate::core::run::{Run, at_hand, inlined};
    pub(crate) use crate::core::{Answer, Mark, StopStage, just_one, less, one_by_one};
    pub use crate::core::{Ask, Credit, Deadlines, Signal, Source, UNBOUNDED, Widening};
    pub use pin_project_lite::pin_project;
    pub use std::pin::Pin;
    pub use std::task::{Context, Poll, ready};

    /// What `poll_signal` returns for the source `S`.
    pub type Polled<'c, S> = Poll<Signal<'c, <S as Source>::Item, <S as Source>::Error>>;
}
