//! Splits bytes with one of tokio-util's decoders.

use super::BUFFER;
use super::decode::Splitter;
use super::error::FrameError;
use crate::core::{BoxError, Error};
use bytes::BytesMut;
use std::collections::VecDeque;
use tokio_util::codec::Decoder;

/// Calls its decoder as `FramedRead` does.
pub struct Codec<D, U> {
    decoder: D,
    buffer: BytesMut,
    /// The most that the buffer's allocation has held.
    peak: usize,
    phase: Phase,
    input_is_complete: bool,
    /// Frames that were decoded early, to be counted.
    ahead: VecDeque<Result<U, Error>>,
    received: u64,
    frames: u64,
    frame_start: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// `decode` has asked for more, and none has come since.
    Starved,
    Decoding,
    /// `decode_eof` takes over, once `decode` has asked for more than there is.
    Ending,
    Ended,
}

impl<U, D: Decoder<Item = U, Error: Into<BoxError>>> Codec<D, U> {
    pub fn new(decoder: D) -> Self {
        Self {
            decoder,
            buffer: BytesMut::new(),
            peak: 0,
            phase: Phase::Starved,
            input_is_complete: false,
            ahead: VecDeque::new(),
            received: 0,
            frames: 0,
            frame_start: 0,
        }
    }

    fn decode(&mut self) -> Option<Result<U, Error>> {
        loop {
            let (decoded, next_phase) = match self.phase {
                Phase::Decoding => (self.decoder.decode(&mut self.buffer), Phase::Starved),
                Phase::Starved if self.input_is_complete => (Ok(None), Phase::Ending),
                Phase::Ending => (self.decoder.decode_eof(&mut self.buffer), Phase::Ended),
                Phase::Starved | Phase::Ended => return None,
            };
            self.release_room();
            match decoded {
                Ok(None) => self.phase = next_phase,
                Ok(Some(frame)) => {
                    self.frames += 1;
                    self.frame_start = self.received.saturating_sub(self.buffer.len() as u64);
                    return Some(Ok(frame));
                }
                Err(cause) => {
                    self.phase = Phase::Ended;
                    let (number, offset) = (self.frames + 1, self.frame_start);
                    let cause = Error::new(cause);
                    return Some(Err(FrameError { number, offset, cause, noun: "frame" }.into()));
                }
            }
        }
    }

    /// Neither an idle connection nor a small frame should keep the room that a long frame needed.
    fn release_room(&mut self) {
        let left = self.buffer.len();
        if left == 0 || (self.peak > 4 * BUFFER && left < self.peak / 4) {
            self.buffer = BytesMut::from(&self.buffer[..]);
            self.peak = left;
        }
    }
}

impl<U, D: Decoder<Item = U, Error: Into<BoxError>>> Splitter for Codec<D, U> {
    type Item = U;

    fn feed(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
        self.peak = self.peak.max(self.buffer.len());
        self.received += chunk.len() as u64;
        self.phase = Phase::Decoding;
    }

    fn finish(&mut self) {
        self.input_is_complete = true;
    }

    fn next(&mut self) -> Option<Result<U, Error>> {
        self.ahead.pop_front().or_else(|| self.decode())
    }

    fn has_rest(&self) -> bool {
        !self.input_is_complete && !self.buffer.is_empty()
    }

    /// Bytes that the decoder has not been through count as one frame.
    fn backlog(&self) -> usize {
        let undecoded = self.phase == Phase::Decoding && !self.buffer.is_empty();
        self.ahead.iter().filter(|frame| frame.is_ok()).count() + usize::from(undecoded)
    }

    /// Only the decoder can tell how many frames there are. The bound is for one that inflates.
    fn prepare_backlog(&mut self) {
        while self.ahead.len() < BUFFER {
            let Some(frame) = self.decode() else { return };
            self.ahead.push_back(frame);
        }
    }
}
