//! How a chain ends: its clean-up, and the graceful stop.

pub mod cleanup;
pub mod commit;
pub mod graceful_stop;
mod signal;
pub mod take_until;
