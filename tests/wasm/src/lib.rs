//! Each `#[test]` here is an export of the module, which `runner.mjs` calls in a process of its own.

mod common;
mod page;
#[path = "../../backends/suite.rs"]
mod suite;
mod timers;
