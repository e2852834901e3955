use crate::core::{BoxError, Budget, Error, catch};
use crate::flux::Flux;
use crate::operator::input::overdue;
use crate::operator::prelude::*;
use crate::operator::time_slice::TimeSlice;
use bytes::Bytes;
use futures_core::FusedStream;
use http_body::{Body, Frame};
use std::fmt;

/// A chunk takes no more items once it is this long, which is the size of an HTTP/2 frame.
const FULL_CHUNK: usize = 16 << 10;

/// # HTTP (feature `http`)
impl<T: Into<Bytes>, E: Into<BoxError>, S: Source<Item = T, Error = E>> Flux<S> {
    /// An HTTP body. Items that are ready together go out as one chunk, and a lone item is not held
    /// back. A client that leaves cancels the flux.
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
    /// Over HTTP/1.0, and so behind some proxies, a failed body cannot be told from a whole one.
    pub fn into_body(self) -> FluxBody<S> {
        let (into_bytes, into_error) = (T::into, Error::new);
        let (budget, slice) = (Budget::FULL, TimeSlice::TIMED);
        FluxBody { flux: self, into_bytes, into_error, budget, slice, failure: None }
    }
}

pin_project! {
    /// A flux as an [`http_body::Body`]. See [`Flux::into_body`].
    #[must_use = "a body does nothing unless it is sent"]
    pub struct FluxBody<S: Source> {
        #[pin]
        flux: Flux<S>,
        // These are not bounds on `Body`. To prove that a task is `Send`, the compiler would ask
        // for `&str: Into<Bytes>` with any lifetime, and that holds only for `'static`.
        into_bytes: fn(S::Item) -> Bytes,
        into_error: fn(S::Error) -> Error,
        // What is left carries over from chunk to chunk, so that a server's loop yields too.
        budget: isize,
        slice: TimeSlice,
        failure: Option<Failure>,
    }
}

struct Failure {
    error: Error,
    server_had_a_turn: bool,
}

/// Joins items. One that stays alone is not copied.
#[derive(Default)]
struct Chunk {
    first: Bytes,
    joined: Vec<u8>,
}

impl Chunk {
    fn len(&self) -> usize {
        self.first.len() + self.joined.len()
    }

    fn push(&mut self, item: Bytes) {
        if self.len() == 0 {
            self.first = item;
        } else {
            self.joined.extend_from_slice(&std::mem::take(&mut self.first));
            self.joined.extend_from_slice(&item);
        }
    }

    fn finish(self) -> Option<Bytes> {
        (self.len() > 0)
            .then(|| if self.joined.is_empty() { self.first } else { self.joined.into() })
    }
}

impl<S: Source> FluxBody<S> {
    /// Adds the items that are ready to `chunk`, and is ready if the flux has ended. An HTTP/2 peer
    /// closes a connection that brings it too many small frames.
    fn gather(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        chunk: &mut Chunk,
    ) -> Poll<Result<(), Error>> {
        let mut this = self.project();
        crate::rt::yield_to_page!(cx, this.slice.page);
        let budget = Budget::new(std::mem::replace(this.budget, Budget::FULL));
        let credit = budget.credit().for_run();
        if credit.is_spent() {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let mut add = |item| {
            chunk.push((this.into_bytes)(item));
            chunk.len() < FULL_CHUNK
        };
        let run =
            this.slice.poll(cx, credit, |cx| this.flux.as_mut().poll_run(cx, credit, &mut add));
        match run {
            Run::Ended(end) => Poll::Ready(end.map_err(*this.into_error)),
            _ if chunk.len() == 0 => overdue(this.flux, cx).map(*this.into_error).map(Err),
            _ => {
                *this.budget = budget.left.get();
                Poll::Pending
            }
        }
    }
}

impl<S: Source> Body for FluxBody<S> {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let mut chunk = Chunk::default();
        let gathered = catch(|| self.as_mut().gather(cx, &mut chunk));
        let mut this = self.project();
        match gathered.unwrap_or_else(|panic| Poll::Ready(Err(panic))) {
            Poll::Pending if chunk.len() == 0 => return Poll::Pending,
            Poll::Pending => {}
            Poll::Ready(end) => {
                this.flux.set(Flux::ended());
                if let Err(error) = end {
                    *this.failure = Some(Failure { error, server_had_a_turn: false });
                }
            }
        }
        match (chunk.finish(), this.failure.as_mut()) {
            (Some(chunk), _) => Poll::Ready(Some(Ok(Frame::data(chunk)))),
            // hyper flushes when a body is pending. On an error it drops all it has, even the headers.
            (None, Some(failure)) if !failure.server_had_a_turn => {
                failure.server_had_a_turn = true;
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            (None, _) => Poll::Ready(this.failure.take().map(|failure| Err(failure.error))),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.flux.is_terminated() && self.failure.is_none()
    }
}

impl<S: Source> fmt::Debug for FluxBody<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FluxBody").field("ended", &self.is_end_stream()).finish()
    }
}
