//! Operators that work on one item, call or inner flux at a time.

pub mod chain;
pub mod demand;
pub mod expand;
pub mod first;
pub mod flatten;
pub mod gaps;
pub mod map_err;
pub mod switch;
pub mod take;
pub mod then;
pub mod timeout;
