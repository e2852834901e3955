//! Operators with several inputs that are known from the start.

pub mod many;
pub mod select;
pub mod with_latest;
pub mod zip;
