use super::BUFFER;
use super::interrupted::retry_interrupted;
use crate::flux::prelude::*;
use futures_util::sink::{Sink, SinkExt};
use pin_project_lite::pin_project;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tokio::io::AsyncWrite;
use tokio_util::compat::FuturesAsyncWriteCompatExt;

/// # Writing (feature `io`)
impl<T: AsRef<[u8]>, E: Fallible, S: Source<Item = T, Error = E>> Flux<S> {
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
    /// Closing a socket of async-std, or a `smol::Async`, only flushes it. If another handle keeps it
    /// open, call its `shutdown(Shutdown::Write)` afterwards, or the peer never sees the end.
    ///
    /// # Demand
    ///
    /// Unbounded, but closed while 16 KiB or more wait for the writer.
    ///
    /// # Errors
    ///
    /// After an error of the flux, the items before it are written and flushed, and the writer is
    /// not closed. The flux keeps its error type. The writer's own error is converted to it from an
    /// [`Error`] that holds the [`std::io::Error`].
    pub fn write_to(
        self,
        writer: impl futures_io::AsyncWrite,
    ) -> impl Future<Output = Result<(), E::Wide>> {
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
        writer: impl AsyncWrite,
    ) -> impl Future<Output = Result<(), E::Wide>> {
        let sink = Gather { writer, buffer: Vec::new(), written: 0, is_closing: false };
        self.widen().forward(SinkExt::<T>::sink_err_into(sink))
    }
}

pin_project! {
    /// Gathers items into few writes. `FramedWrite` would keep the room of its longest item for
    /// good, and fail on `Interrupted`.
    struct Gather<W> {
        #[pin]
        writer: W,
        buffer: Vec<u8>,
        written: usize,
        is_closing: bool,
    }
}

impl<W: AsyncWrite> Gather<W> {
    fn poll_write_all(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut this = self.project();
        while *this.written < this.buffer.len() {
            let polled = this.writer.as_mut().poll_write(cx, &this.buffer[*this.written..]);
            match ready!(retry_interrupted(polled, cx))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => *this.written += count,
            }
        }
        *this.written = 0;
        this.buffer.clear();
        this.buffer.shrink_to(4 * BUFFER);
        Poll::Ready(Ok(()))
    }
}

impl<T: AsRef<[u8]>, W: AsyncWrite> Sink<T> for Gather<W> {
    type Error = Error;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if self.buffer.len() < BUFFER {
            return Poll::Ready(Ok(()));
        }
        self.poll_write_all(cx).map_err(Error::from)
    }

    fn start_send(self: Pin<&mut Self>, item: T) -> Result<(), Error> {
        self.project().buffer.extend_from_slice(item.as_ref());
        Ok(())
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        ready!(self.as_mut().poll_write_all(cx))?;
        retry_interrupted(self.project().writer.poll_flush(cx), cx).map_err(Error::from)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        if !self.is_closing {
            ready!(Sink::<T>::poll_flush(self.as_mut(), cx))?;
            *self.as_mut().project().is_closing = true;
        }
        retry_interrupted(self.project().writer.poll_shutdown(cx), cx).map_err(Error::from)
    }
}
