//! Long runs of items through a service: shared limits, retries under them, and checkpoints.

mod call;
mod call_each;
mod checkpoint;
mod limiter;

pub use checkpoint::{Partitions, Ticket, Ticketed};
pub use limiter::Limiter;
