//! Where items start.

pub mod fixed;
pub mod future;
pub mod generate;
pub mod interval;
pub mod iter;
pub mod list;
pub mod paged;
pub mod restart;
pub mod stream;
