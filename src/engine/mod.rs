//! The state machines behind the methods of `Flux`, a folder for each job.

pub mod combine;
pub mod concurrent;
pub mod hold;
pub mod lifecycle;
pub mod parallel;
pub mod sequential;
pub mod shared;
pub mod source;
pub mod task_hop;
pub mod terminal;
