//! The engine that turns chunks of bytes into frames.

use crate::core::{BoxError, Error};
use crate::operator::input::emit_held;
use crate::operator::prelude::*;
use bytes::BytesMut;
use std::fmt;
use tokio_util::codec::Decoder;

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
    noun: &'static str,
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

/// A decoder, its bytes, and its place in the input.
struct Splitter<D> {
    decoder: D,
    noun: &'static str,
    buffer: BytesMut,
    /// The decoder has asked for more, and none has come since.
    starved: bool,
    received: u64,
    frames: u64,
    frame_start: u64,
}

impl<D: Decoder<Error: Into<BoxError>>> Splitter<D> {
    fn feed(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
        self.received += chunk.len() as u64;
        self.starved = false;
    }

    fn next(&mut self, at_end: bool) -> Result<Option<D::Item>, Error> {
        let decoded = match (self.starved, at_end) {
            (_, true) => self.decoder.decode_eof(&mut self.buffer),
            (true, false) => return Ok(None),
            (false, false) => self.decoder.decode(&mut self.buffer),
        };
        let frame = decoded.map_err(|cause| self.locate(Error::new(cause)))?;
        self.starved = frame.is_none();
        if frame.is_some() {
            self.frames += 1;
            self.frame_start = self.received.saturating_sub(self.buffer.len() as u64);
        } else if self.buffer.is_empty() {
            // An idle connection should not keep the room that its longest frame needed.
            self.buffer = BytesMut::new();
        }
        Ok(frame)
    }

    fn locate(&self, cause: Error) -> Error {
        let (number, offset) = (self.frames + 1, self.frame_start);
        Error::with_kind(cause.kind(), FrameError { number, offset, cause, noun: self.noun })
    }
}

pin_project! {
    /// Decodes one frame ahead, so that an end with nothing before it needs no credit.
    pub struct Decode<S, D, U> {
        #[pin]
        input: Input<S, Error>,
        splitter: Splitter<D>,
        held: Option<U>,
        // The input ended during a graceful stop, so its last bytes may be half a frame.
        stopped: bool,
        // Chunks taken since the last frame. They widen the demand, as a filter's drops do.
        swallowed: usize,
    }
}

impl<S, D, U> Decode<S, D, U> {
    pub fn new(source: S, decoder: D, noun: &'static str) -> Self {
        let splitter = Splitter {
            decoder,
            noun,
            buffer: BytesMut::new(),
            starved: true,
            received: 0,
            frames: 0,
            frame_start: 0,
        };
        Self { input: Input::new(Some(source)), splitter, held: None, stopped: false, swallowed: 0 }
    }
}

impl<S, D, U> Source for Decode<S, D, U>
where
    S: Source<Item: AsRef<[u8]>, Error = Error>,
    D: Decoder<Item = U, Error: Into<BoxError>>,
{
    type Item = U;
    type Error = Error;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        let (mut input, splitter, held) = (this.input, this.splitter, this.held);
        loop {
            if held.is_none() {
                let at_end = !input.is_live() && !input.has_failed() && !*this.stopped;
                match splitter.next(at_end) {
                    Ok(frame) => *held = frame,
                    Err(error) => return Poll::Ready(Signal::Error(error)),
                }
            }
            if let Some(next) = emit_held(held, credit) {
                *this.swallowed = 0;
                return Poll::Ready(next);
            }
            if !input.is_live() {
                if held.is_some() {
                    return Poll::Pending;
                }
                credit.report_dropped((*this.stopped && !splitter.buffer.is_empty()).into());
                return input.poll_end();
            }
            // A held frame implies closed credit here, so no chunk comes on top of it.
            let wanted = credit.with_demand(less(credit.demand(), held.is_some().into()));
            match ready!(input.as_mut().pull(
                cx,
                credit,
                Ask::like(wanted.widened(*this.swallowed))
            )) {
                Some(chunk) => splitter.feed(chunk.as_ref()),
                None => *this.stopped = credit.is_draining(),
            }
            *this.swallowed = this.swallowed.saturating_add(1);
            ready!(credit.spend(cx));
        }
    }

    /// Bytes that are not decoded yet count as one item.
    fn backlog(&self) -> usize {
        let undecoded = !self.splitter.buffer.is_empty();
        usize::from(self.held.is_some()) + usize::from(undecoded) + self.input.backlog()
    }
}
