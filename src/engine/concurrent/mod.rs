//! Operators that run many calls or inner fluxes at once.

pub mod by_key;
pub mod calls;
pub mod expand;
pub mod inners;
mod key_queues;
pub mod map;
pub mod merge;
pub mod merge_ordered;
pub mod order;
pub mod slots;
mod wake_bits;
