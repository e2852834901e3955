//! Bounded queues from any number of producers to any number of readers, with one lane per reader.
//!
//! One lock guards all lanes, so an item reaches all of them or none. A reader takes its whole lane
//! in one swap, and then reports each item on an atomic [`ReadProgress`], which keeps the bound exact
//! without the lock.

mod claim;
mod deliver;
mod lane;
mod reader;
mod sender;
mod shared;
mod wakes;

pub use claim::Claim;
pub use lane::{Overflow, ReadProgress};
pub use reader::{Lender, Reader};
pub use sender::{CloseOnDrop, QueueSender};
pub use shared::{Fanout, Refusal};
