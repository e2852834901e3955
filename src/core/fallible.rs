use super::error::Error;
use std::convert::Infallible;

/// An error type that has room for the failures that operators add, such as a timeout.
///
/// Any type that is `From<creditflow::Error>` is kept as it is: [`Error`] itself, `anyhow::Error`,
/// `std::io::Error`, a boxed error, or your own enum. `Infallible` becomes [`Error`].
///
/// ```
/// use creditflow::{testkit::*, *};
/// #[derive(Debug)]
/// enum Failure { Parse, Flux(Error) }
///
/// impl From<Error> for Failure {
///     fn from(error: Error) -> Self { Self::Flux(error) }
/// }
///
/// let failing = Flux::error::<u8, _>(Failure::Parse).timeout(ms(10));
/// assert!(matches!(run(failing.drain()), Err(Failure::Parse)));
/// ```
///
/// Any other type is converted first, with `.map_err(Error::new)`:
///
/// ```compile_fail,E0277
/// use creditflow::{testkit::*, *};
/// Flux::error::<u8, _>(std::fmt::Error).timeout(ms(10));
/// ```
#[diagnostic::on_unimplemented(
    message = "this operator can fail by itself, and `{Self}` cannot hold that failure",
    label = "the flux's error type is `{Self}`",
    note = "before it, add `.map_err(creditflow::Error::new)` or `.err_into::<anyhow::Error>()`, or implement `From<creditflow::Error>` for `{Self}`"
)]
pub trait Fallible {
    /// The error type after such an operator.
    type Wide: From<Error>;

    /// The same error as that type.
    fn widen(self) -> Self::Wide;
}

impl Fallible for Infallible {
    type Wide = Error;

    fn widen(self) -> Error {
        match self {}
    }
}

#[diagnostic::do_not_recommend]
impl<E: From<Error>> Fallible for E {
    type Wide = E;

    fn widen(self) -> E {
        self
    }
}
