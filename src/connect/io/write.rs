use super::BUFFER;
use crate::flux::prelude::*;
use bytes::BytesMut;
use tokio_util::codec::{Encoder, FramedWrite};
use tokio_util::compat::FuturesAsyncWriteCompatExt;

/// # Writing (feature `io`)
impl<T: AsRef<[u8]>, E: Into<BoxError>, S: Source<Item = T, Error = E>> Flux<S> {
    /// Writes all items to a `futures-io` writer, such as smol's or async-std's, and closes it.
    ///
    /// Items that are ready together go out in one write. The writer is flushed whenever the flux
    /// goes idle, so a lone reply is not held back.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let mut file = Vec::new();
    /// run(Flux::iter(["a", "b"]).write_to(&mut file)).unwrap();
    /// assert_eq!(file, b"ab");
    /// ```
    ///
    /// # Demand
    ///
    /// Unbounded, but closed while 16 KiB or more wait for the writer.
    ///
    /// # Errors
    ///
    /// After an error of the flux, the items before it are written and flushed, and the writer is
    /// not closed. The writer's own error is a [`std::io::Error`] inside the [`Error`].
    pub fn write_to(
        self,
        writer: impl futures_io::AsyncWrite,
    ) -> impl Future<Output = Result<(), Error>> {
        self.write_to_tokio(writer.compat_write())
    }

    /// [`write_to`](Self::write_to) for tokio's writers.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (near, far) = tokio::io::duplex(64);
    /// run(Flux::iter(["a", "b"]).write_to_tokio(near)).unwrap();
    /// assert_eq!(values(io::read_tokio(far)), ["ab"]);
    /// ```
    pub fn write_to_tokio(
        self,
        writer: impl tokio::io::AsyncWrite,
    ) -> impl Future<Output = Result<(), Error>> {
        let mut sink = FramedWrite::new(writer, Verbatim);
        sink.set_backpressure_boundary(BUFFER);
        self.erase().forward(sink)
    }
}

struct Verbatim;

impl<T: AsRef<[u8]>> Encoder<T> for Verbatim {
    type Error = Error;

    fn encode(&mut self, item: T, buffer: &mut BytesMut) -> Result<(), Error> {
        buffer.extend_from_slice(item.as_ref());
        Ok(())
    }
}
