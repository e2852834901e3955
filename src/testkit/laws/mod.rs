//! Checks an operator against the laws.

mod checks;
mod probe;
mod subject;

pub use subject::Laws;
