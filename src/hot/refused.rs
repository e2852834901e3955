use crate::core::{Error, ErrorKind};
use crate::queue::fanout::Refusal;
use std::fmt;

/// An item that was not accepted, and why.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SubmitError<T> {
    /// The item, handed back.
    pub item: T,
    /// Why it was refused.
    pub reason: Refusal,
}

impl<T> fmt::Debug for SubmitError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SubmitError").field("reason", &self.reason).finish_non_exhaustive()
    }
}

impl<T> fmt::Display for SubmitError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.reason {
            Refusal::Full => "the buffer is full",
            Refusal::Overflowed => "the buffer overflowed, which ended the flux",
            Refusal::Closed => "the flux has been ended by a producer",
            Refusal::NoConsumer => "nobody is reading the flux",
            Refusal::TooMany => "more permits were asked for than the buffer can hold",
        })
    }
}

impl<T> std::error::Error for SubmitError<T> {}

impl<T> From<SubmitError<T>> for Error {
    fn from(SubmitError { reason, .. }: SubmitError<T>) -> Self {
        let is_gone = matches!(reason, Refusal::Closed | Refusal::NoConsumer);
        let kind = if is_gone { ErrorKind::Aborted } else { ErrorKind::Overflow };
        Self::with_kind(kind, SubmitError { item: (), reason })
    }
}
