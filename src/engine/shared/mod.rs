//! Operators whose input is read through more than one handle.

pub mod distribute;
pub mod group_by;
pub mod multicast;
pub mod take_turns;
mod two_sides;
pub mod via_stream;
pub mod window;
