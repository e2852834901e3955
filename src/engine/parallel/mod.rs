//! The parallel map: workers on an executor take calls from one queue, for as long as it has any.
//!
//! Waking a thread costs more than a small call does. So the map reads ahead by about two
//! milliseconds of work, and is woken when half of that is done.

pub mod launch;
pub mod map;
pub mod queue;
pub mod worker;
