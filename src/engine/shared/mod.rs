//! Operators whose input is read through more than one handle.

pub mod group_by;
pub mod multicast;
pub mod take_turns;
pub mod via_stream;
pub mod window;
