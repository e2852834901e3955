//! Reactive Streams for `futures::Stream`, on any executor.

#![forbid(unsafe_code)]

mod connect;
mod core;
mod engine;
mod flux;
mod hot;
#[cfg(all(test, creditflow_loom))]
mod models;
mod mono;
mod push;
pub mod rt;
#[cfg(feature = "testkit")]
pub mod testkit;

pub use crate::core::{
    BoxError, Credit, Error, ErrorKind, Signal, Source, Token, UNBOUNDED, WINDOW,
};
#[cfg(feature = "http")]
pub use connect::http;
#[cfg(feature = "io")]
pub use connect::io;
#[cfg(feature = "redis")]
pub use connect::redis;
pub use engine::cleanup::Ending;
pub use engine::detour::Items;
pub use engine::fanout::{Overflow, Reader, Refusal};
pub use engine::multicast::Member;
pub use engine::stop::Abandoned;
pub use flux::{
    AnyError, BoxFlux, Boxed, Cursor, Flux, IntoFlux, LocalBoxFlux, Meter, Reading, Retry,
    Retryable,
};
pub use hot::{
    Derived, Dispatcher, Emitter, Hub, Permit, Permits, Registration, Share, SubmissionPublisher,
    SubmitError, Var,
};
pub use mono::{BoxMono, Mono};
pub use push::{
    FluxProcessor, FluxPublisher, Inlet, Processor, Publisher, Subscriber, Subscription,
};
pub use rt::{Sleep, sleep, timeout};
