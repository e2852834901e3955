//! Measuring a chain, and finding its slow stage.

mod gauge;
mod point;
mod report;

pub use gauge::{Meter, Reading};
pub(crate) use point::Metered;
pub use report::{Meters, Report, Stage};
