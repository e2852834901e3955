//! The task hop: a source runs on its own task, and its items cross through a ring.
//!
//! Credit crosses as two running totals: how many items the consumer has `taken`, and the `target`
//! it wants to reach. The producer may send until the target, and at most a window past `taken`.

mod consumer;
mod producer;
mod state;

pub use consumer::Hop;
