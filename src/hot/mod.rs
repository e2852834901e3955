//! Sources that produce whether or not anyone asks, and fluxes with several readers.

mod channel;
mod dispatcher;
mod emitter;
mod hub;
mod permit;
mod publisher;
mod var;

pub use dispatcher::{Dispatcher, Registration};
pub use emitter::{Emitter, SubmitError};
pub use hub::{Hub, Share};
pub use permit::{Permit, Permits};
pub use publisher::SubmissionPublisher;
pub use var::{Derived, Var};
