//! What is wrong with a line or frame, and where it is.

use crate::core::{Error, ErrorKind};
use std::fmt;

/// A line or frame that could not be decoded, and where it is. Get it with
/// [`Error::downcast_ref`].
///
/// ```
/// use creditflow::{testkit::*, *};
/// let error = run(io::read(&b"good\n\xff\n"[..]).lines().drain()).unwrap_err();
/// assert_eq!(error.to_string(), "line 2 (from byte 5): invalid UTF-8");
/// let place: &io::FrameError = error.downcast_ref().unwrap();
/// assert_eq!((place.number, place.offset), (2, 5));
/// ```
#[derive(Clone, Debug)]
pub struct FrameError {
    /// Which line or frame it is, counted from 1.
    pub number: u64,
    /// How many bytes of input came before it.
    pub offset: u64,
    /// What is wrong with it. Bad UTF-8 and a cut-off frame are a [`std::io::Error`] of the kinds
    /// `InvalidData` and `UnexpectedEof`.
    pub cause: Error,
    pub(super) noun: &'static str,
}

impl fmt::Display for FrameError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { number, offset, cause, noun } = self;
        write!(f, "{noun} {number} (from byte {offset}): {cause}")
    }
}

impl std::error::Error for FrameError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.source()
    }
}

/// Keeps the kind of the cause.
impl From<FrameError> for Error {
    fn from(error: FrameError) -> Self {
        Self::with_kind(error.cause.kind(), error)
    }
}

pub fn too_long(max: usize) -> Error {
    Error::with_kind(ErrorKind::Overflow, format!("longer than the limit of {max} bytes"))
}
