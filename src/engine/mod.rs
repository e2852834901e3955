//! The state machines that operators are built from. They own pinning, the budget and the laws.

pub mod batch;
pub mod calls;
pub mod cleanup;
pub mod concurrent;
pub mod detour;
pub mod expand;
pub mod fanout;
pub mod flatten;
pub mod fold;
pub mod follow;
pub mod forward;
pub mod gather;
pub mod heads;
pub mod hop;
pub mod input;
pub mod keyed;
pub mod leaf;
pub mod merge;
pub mod multicast;
pub mod order;
pub mod pace;
pub mod paged;
pub mod pair;
pub mod queue;
pub mod relay;
pub mod rerun;
pub mod ring;
pub mod route;
pub mod slots;
pub mod step;
pub mod stop;
pub mod switch;
pub mod take;
pub mod then;
pub mod timeout;
pub mod window;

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
