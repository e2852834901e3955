//! Sources that produce whether or not anyone asks, and fluxes with several readers.

mod channel;
mod deliver;
mod dispatcher;
mod emitter;
mod hub;
mod on_demand;
mod permit;
mod publisher;
mod refused;
mod var;

pub use dispatcher::{Dispatcher, Registration};
pub use emitter::Emitter;
pub use hub::{Hub, Share};
pub use on_demand::{Cached, OnDemand};
pub use permit::{Permit, Permits};
pub use publisher::SubmissionPublisher;
pub use refused::SubmitError;
pub use var::{Derived, Var};
