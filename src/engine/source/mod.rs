//! Where items start.

pub mod paged;
pub mod restart;
pub mod simple;
