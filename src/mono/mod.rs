//! `Mono`: a flux of at most one item. Each method hands over to the flux operator.

mod operators;
mod reduce;
mod sources;
mod value;

pub use value::{BoxMono, Mono};
