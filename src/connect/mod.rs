//! Credit at the edges of a program, one feature each.

#[cfg(feature = "redis")]
pub mod redis;
