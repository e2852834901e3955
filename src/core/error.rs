use std::any::Any;
use std::convert::Infallible;
use std::error::Error as StdError;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

/// Any error that can cross threads. Strings and `anyhow::Error` convert into it too.
pub type BoxError = Box<dyn StdError + Send + Sync>;

/// Why a flux failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A deadline passed.
    Timeout,
    /// A bound was exceeded.
    Overflow,
    /// Code on another task panicked.
    Panic,
    /// The producer went away without ending the flux.
    Aborted,
    /// A subscriber called `request(0)`.
    InvalidRequest,
    /// The user's own error: see [`Error::downcast_ref`].
    Other,
}

/// The error of operators that add a failure of their own. It is cheap to clone.
///
/// Like [`io::Error`], it stands in for the error it wraps: it has the same message and the same
/// [`source`](StdError::source).
///
/// ```
/// use creditflow::{Error, ErrorKind};
///
/// let error = Error::new(Error::new(std::fmt::Error));
/// assert_eq!(error.kind(), ErrorKind::Other);
/// assert_eq!(error.downcast::<std::fmt::Error>().ok(), Some(std::fmt::Error));
/// ```
#[derive(Clone)]
pub struct Error(Arc<(ErrorKind, BoxError)>);

impl Error {
    /// Wraps `error` with the kind [`ErrorKind::Other`]. An `Error` is returned as it is.
    pub fn new(error: impl Into<BoxError>) -> Self {
        match error.into().downcast::<Self>() {
            Ok(error) => *error,
            Err(cause) => Self(Arc::new((ErrorKind::Other, cause))),
        }
    }

    /// Wraps `error` with the given kind.
    pub fn with_kind(kind: ErrorKind, error: impl Into<BoxError>) -> Self {
        match error.into().downcast::<Self>() {
            Ok(error) if error.kind() == kind => *error,
            Ok(error) => match Arc::try_unwrap(error.0) {
                Ok((_, cause)) => Self(Arc::new((kind, cause))),
                Err(shared) => Self(Arc::new((kind, Box::new(Self(shared))))),
            },
            Err(cause) => Self(Arc::new((kind, cause))),
        }
    }

    /// Why the flux failed.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// The wrapped error, if it is an `E`.
    pub fn downcast_ref<E: StdError + 'static>(&self) -> Option<&E> {
        self.0.1.downcast_ref().or_else(|| self.0.1.downcast_ref::<Self>()?.downcast_ref())
    }

    /// Gives the wrapped error back, if it is an `E` and no clone of this `Error` is alive.
    pub fn downcast<E: StdError + 'static>(self) -> Result<E, Self> {
        let (kind, cause) = Arc::try_unwrap(self.0).map_err(Self)?;
        let unwrapped = cause.downcast().map(|error| *error).or_else(|cause| {
            // `with_kind` leaves an error that had a clone inside the new one.
            cause.downcast::<Self>()?.downcast().map_err(BoxError::from)
        });
        unwrapped.map_err(|cause| Self(Arc::new((kind, cause))))
    }

    pub(crate) fn timeout(limit: Duration) -> Self {
        Self::with_kind(ErrorKind::Timeout, format!("timed out after {limit:?}"))
    }

    pub(crate) fn abandoned(items: usize) -> Self {
        Self::with_kind(ErrorKind::Timeout, Abandoned { items })
    }

    pub(crate) fn overflow(capacity: usize) -> Self {
        let message = format!("the consumer fell behind by more than {capacity} items");
        Self::with_kind(ErrorKind::Overflow, message)
    }

    pub(crate) fn aborted(reason: &'static str) -> Self {
        Self::with_kind(ErrorKind::Aborted, reason)
    }

    pub(crate) fn task_dropped() -> Self {
        Self::aborted("the task was dropped before it finished; did its executor shut down?")
    }

    pub(crate) fn panic(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("(no message)");
        Self::with_kind(ErrorKind::Panic, format!("panicked: {text}"))
    }
}

/// The cause inside the [`Timeout`](ErrorKind::Timeout) of a
/// [graceful stop](crate::Flux::stop_on) that could not deliver all that was accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abandoned {
    /// How many items were accepted and never reached the terminal. Each stage counts its own
    /// items, so a finished batch that waits in a later stage counts as one.
    pub items: usize,
}

impl fmt::Display for Abandoned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the graceful stop could not finish, and abandoned {} items", self.items)
    }
}

impl StdError for Abandoned {}

/// Runs user code whose panic another task must hear of. The caller drops what the code touched.
#[inline]
pub(crate) fn catch<R>(code: impl FnOnce() -> R) -> Result<R, Error> {
    catch_unwind(AssertUnwindSafe(code)).map_err(|payload| Error::panic(&*payload))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.1.fmt(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({:?})", self.kind(), self.0.1)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.1.source()
    }
}

impl From<Infallible> for Error {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::new(error)
    }
}

impl From<BoxError> for Error {
    fn from(error: BoxError) -> Self {
        Self::new(error)
    }
}

/// A wrapped `io::Error` comes back as it was. Any other is inside the new one: see
/// [`io::Error::downcast`].
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match (error.kind(), error.downcast_ref::<Self>()) {
            (ErrorKind::Timeout, _) => io::ErrorKind::TimedOut,
            (_, Some(cause)) => cause.kind(),
            (_, None) => io::ErrorKind::Other,
        };
        let unwrapped =
            if error.kind() == ErrorKind::Other { error.downcast() } else { Err(error) };
        unwrapped.unwrap_or_else(|error| Self::new(kind, error))
    }
}
