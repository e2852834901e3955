//! Credit at the edges of a program. Each connector has a feature of its own.

#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "io")]
pub mod io;
#[cfg(feature = "redis")]
pub mod redis;
