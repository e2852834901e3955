//! Futures that run a chain to its end.

pub mod fold;
pub mod forward;
