//! Operators that hold items and emit them later.

pub mod buffer;
pub mod chunks;
pub mod heartbeat;
pub mod partial;
pub mod timed;
