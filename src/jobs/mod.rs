//! Long runs of items through a service: shared limits, retries under them, and checkpoints.

mod checkpoint;
mod committer;
mod ledger;
mod partitions;
mod ticket;

pub use committer::Ticketed;
pub use partitions::Partitions;
pub use ticket::Ticket;
