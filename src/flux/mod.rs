//! `Flux` and its methods, one file per family.
//!
//! A closure written in a method of `Flux<S>` has `S` among its generics, which doubles the size of
//! the type at every stage. So closures that end up in a type are made in nested `fn`s.

mod batch;
mod boxed;
mod by_hand;
mod combine;
mod concurrent;
mod custom;
mod demand;
mod errors;
mod filter;
mod flatten;
mod inspect;
mod just_in_time;
mod meter;
mod resources;
mod retry;
mod sources;
mod stream_names;
mod tasks;
mod terminals;
mod time;
mod transform;
mod try_stream_names;
mod value;

pub use boxed::{BoxFlux, Boxed, LocalBoxFlux};
pub use by_hand::{Cursor, Next};
pub(crate) use demand::infallibly;
pub use retry::{After, AnyError, OnRetry, Retry, Retryable};
pub(crate) use retry::{Judgement, Tries};
pub use sources::IntoFlux;
pub use value::Flux;

/// What every family needs.
pub(crate) mod prelude {
    pub use super::value::Flux;
    pub(crate) use crate::core::positive;
    pub use crate::core::{BoxError, Error, Fallible, Source, UNBOUNDED};
    pub use crate::operator::step::Verdict;
    pub use std::convert::{Infallible, identity};
    pub use std::time::Duration;
}
