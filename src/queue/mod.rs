//! The queues that threads share.

pub mod fanout;
pub mod ring;
