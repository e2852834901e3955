use crate::core::{BoxError, Error, catch};
use crate::flux::Flux;
use crate::operator::prelude::*;
use bytes::Bytes;
use futures_core::{FusedStream, Stream};
use http_body::{Body, Frame};

/// # HTTP (feature `http`)
impl<T: Into<Bytes>, E: Into<BoxError>, S: Source<Item = T, Error = E>> Flux<S> {
    /// An HTTP body with one chunk for each item. A client that leaves cancels the flux.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let body = axum::body::Body::new(Flux::iter(["a", "b"]).into_body());
    /// assert_eq!(run(axum::body::to_bytes(body, 100)).unwrap(), "ab");
    /// ```
    ///
    /// # Demand
    ///
    /// Unbounded. A server does not poll a body at all while its client is not reading, so put
    /// [`run_on`](Self::run_on) before this if calls, timers or an overflow policy must go on.
    ///
    /// # Errors
    ///
    /// An error or a panic fails the body, and the client sees a broken transfer. The server first
    /// gets one turn to send the chunks before it; hyper discards what the socket cannot take then.
    pub fn into_body(self) -> FluxBody<S> {
        FluxBody { flux: self, failure: None }
    }
}

pin_project! {
    /// A flux as an [`http_body::Body`]. See [`Flux::into_body`].
    #[must_use = "a body does nothing unless it is sent"]
    #[derive(Debug)]
    pub struct FluxBody<S> {
        #[pin]
        flux: Flux<S>,
        failure: Option<Error>,
    }
}

impl<S: Source<Item: Into<Bytes>, Error: Into<BoxError>>> Body for FluxBody<S> {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let mut this = self.project();
        if let Some(error) = this.failure.take() {
            return Poll::Ready(Some(Err(error)));
        }
        let polled = catch(|| this.flux.as_mut().poll_next(cx).map_ok(Into::into));
        *this.failure = Some(match polled {
            Ok(Poll::Pending) => return Poll::Pending,
            Ok(Poll::Ready(None)) => return Poll::Ready(None),
            Ok(Poll::Ready(Some(Ok(chunk)))) => return Poll::Ready(Some(Ok(Frame::data(chunk)))),
            Ok(Poll::Ready(Some(Err(error)))) => Error::new(error),
            Err(panic) => panic,
        });
        this.flux.set(Flux::ended());
        // hyper flushes when a body is pending. On an error it drops all it has, even the headers.
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn is_end_stream(&self) -> bool {
        self.flux.is_terminated() && self.failure.is_none()
    }
}
