//! Sockets, files and pipes, on any runtime (feature `io`).
//!
//! | Step | With |
//! |---|---|
//! | Read | [`read`], [`read_tokio`] |
//! | Split | [`Flux::lines`], [`Flux::line_results`], [`Flux::frames`], [`Flux::decode`] |
//! | Join | [`Flux::encode_lines`], [`Flux::encode_frames`], [`Flux::encode`] |
//! | Write | [`Flux::write_to`], [`Flux::write_to_tokio`] |
//!
//! A writer that is full closes the credit, so the reader stops, and in turn its peer.
//!
//! ```
//! use creditflow::{testkit::*, *};
//! let mut output = Vec::new();
//! let replies = io::read(&b"one\r\ntwo"[..]).lines().map(|line| line.to_uppercase());
//! run(replies.encode_lines().write_to(&mut output)).unwrap();
//! assert_eq!(output, b"ONE\nTWO\n");
//! ```

mod codec;
mod decode;
mod error;
mod frames;
mod framing;
mod interrupted;
mod lines;
mod write;

pub use bytes::Bytes;
pub use error::FrameError;

use crate::core::Source;
use crate::flux::Flux;
use interrupted::RetryingReader;
use tokio_util::compat::FuturesAsyncReadCompatExt;
use tokio_util::io::ReaderStream;

/// The longest line or frame, in bytes, when the caller names no limit: 8 MiB.
pub const MAX_FRAME: usize = 8 << 20;

/// The most that one read takes, and how much a writer gathers before it must write.
const BUFFER: usize = 16 << 10;

/// The bytes of a `futures-io` reader, such as smol's or async-std's, as they arrive.
///
/// ```
/// use creditflow::{testkit::*, *};
/// assert_eq!(values(io::read(&b"hello"[..])), ["hello"]);
/// ```
///
/// # Demand
///
/// A read starts only under open credit, and takes at most 16 KiB. One that fails with
/// `Interrupted` is tried again.
pub fn read(
    reader: impl futures_io::AsyncRead,
) -> Flux<impl Source<Item = Bytes, Error = std::io::Error>> {
    read_tokio(reader.compat())
}

/// [`read`] for tokio's readers.
///
/// ```
/// use creditflow::{testkit::*, *};
/// use tokio::io::AsyncReadExt;
///
/// assert_eq!(values(io::read_tokio(tokio::io::repeat(b'a').take(3))), ["aaa"]);
/// ```
pub fn read_tokio(
    reader: impl tokio::io::AsyncRead,
) -> Flux<impl Source<Item = Bytes, Error = std::io::Error>> {
    Flux::from_try_stream(ReaderStream::with_capacity(RetryingReader { reader }, BUFFER))
}
