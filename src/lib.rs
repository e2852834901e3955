//! Reactive Streams for `futures::Stream`, on any executor.
//!
//! A [`Flux`] is a stream whose every poll carries the consumer's demand. So a source learns how
//! much is wanted, work in flight goes on while the consumer is busy, a crashed producer is an
//! error, and every buffer has an exact bound.
//!
//! ```
//! use creditflow::{Error, Flux, rt};
//!
//! let rows = Flux::paged(0, 1..=1000, |from, count| async move {
//!     assert_eq!(count, 3, "`take` is heard across the task");
//!     Ok::<_, Error>(((from..from + count).collect(), Some(from + count)))
//! });
//! let three = rows.run_on(rt::Threads).map(|row| row * 10).take(3).collect::<Vec<_>>();
//! assert_eq!(rt::block_on(three).unwrap(), [0, 10, 20]);
//! ```
//!
//! # Where things are
//!
//! | For | See |
//! |---|---|
//! | Sources, operators and terminals | [`Flux`], and [`Mono`] for at most one item |
//! | Producers that push | [`Flux::channel`], [`Emitter`], [`Flux::from_callback`] |
//! | Several readers | [`Flux::share`], [`SubmissionPublisher`], [`Var`] |
//! | Many sources on one task | [`Dispatcher`] |
//! | Reactive Streams interfaces | [`Publisher`], [`Subscriber`], [`Subscription`], [`Processor`] |
//! | Executors and clocks | [`rt`] |
//! | Your own source or operator | [`Flux::generate`], [`operator`], [`Source`] |
//!
//! The features `tokio`, `smol`, `async-std` and `wasm` add backends; `io`, `http` and `redis` add
//! connectors; `testkit` adds virtual time, which the examples in these docs run on; and `tracing`
//! adds `Flux::log`. None is on by default.
//!
#![doc = include_str!("../docs/concepts.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]
#![warn(missing_debug_implementations)]
// What blocks is left out in the browser. The other targets find what is unused everywhere.
#![cfg_attr(target_os = "unknown", allow(dead_code, unused_imports))]

/// Compiles and runs the examples in the manual.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/bottlenecks.md")]
#[doc = include_str!("../docs/conformance.md")]
#[doc = include_str!("../docs/cookbook.md")]
#[doc = include_str!("../docs/from-futures.md")]
#[doc = include_str!("../docs/jobs.md")]
#[doc = include_str!("../docs/testing.md")]
struct Manual;

#[cfg(all(doctest, feature = "http", feature = "io", feature = "tokio"))]
#[doc = include_str!("../docs/connectors.md")]
struct ConnectorsManual;

// It comes first, for its macros.
#[macro_use]
pub mod operator;

mod connect;
mod core;
mod engine;
mod flux;
mod hot;
mod jobs;
#[cfg(all(test, creditflow_loom))]
mod loom_tests;
mod meter;
mod mono;
mod push;
mod queue;
pub mod rt;
#[cfg(all(feature = "testkit", not(target_os = "unknown")))]
pub mod testkit;

pub use crate::core::{
    Abandoned, BoxError, Credit, Error, ErrorKind, Fallible, Signal, Source, Token, UNBOUNDED,
    WINDOW,
};
#[cfg(feature = "http")]
pub use connect::http;
#[cfg(feature = "io")]
pub use connect::io;
#[cfg(all(feature = "redis", any(feature = "tokio", feature = "smol")))]
pub use connect::redis;
pub use engine::hold::partial::TryChunksError;
pub use engine::lifecycle::cleanup::Ending;
pub use engine::sequential::gaps::Gap;
pub use engine::shared::multicast::Member;
pub use engine::shared::via_stream::Items;
pub use engine::source::generate::Output;
pub use flux::{
    After, AnyError, BoxFlux, Boxed, Cursor, Flux, IntoFlux, LocalBoxFlux, Next, OnRetry, Retry,
    Retryable,
};
pub use hot::{
    Cached, Derived, Dispatcher, Emitter, Hub, OnDemand, Permit, Permits, Registration, Share,
    SubmissionPublisher, SubmitError, Var,
};
pub use jobs::{Limiter, Partitions, Ticket, Ticketed};
pub use meter::{Meter, Meters, Reading, Report, Stage};
pub use mono::{BoxMono, Mono};
pub use push::{
    FluxProcessor, FluxPublisher, Inlet, Processor, Publisher, Subscriber, Subscription,
};
pub use queue::fanout::{Overflow, Reader, Refusal};
pub use rt::{Sleep, sleep, timeout};
