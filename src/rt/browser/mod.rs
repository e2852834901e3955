//! The backend for `wasm32-unknown-unknown`, where JavaScript's event loop runs everything.

mod executor;
mod page_yield;
mod timer;

pub use executor::Browser;
pub(crate) use page_yield::PageYield;
pub(super) use timer::SystemTimer;
