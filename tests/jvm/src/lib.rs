//! The native half of `creditflow.Shim` and `creditflow.Rust`.
//!
//! `shim` translates each Reactive Streams call between the two languages. `subjects` builds what is
//! tested, from creditflow's public API.

mod shim;
mod subjects;
