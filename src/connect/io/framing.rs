use super::MAX_FRAME;
use super::codec::Codec;
use super::decode::Decode;
use super::error::FrameError;
use super::frames::Frames;
use super::lines::{LineResults, Lines};
use crate::flux::prelude::*;
use bytes::{Bytes, BytesMut};
use std::io;
use tokio_util::codec::{Decoder, Encoder, LengthDelimitedCodec};

/// # From bytes to frames (feature `io`)
///
/// The next chunk is taken only when the frames before it are out. Input that cannot be decoded
/// ends the flux with a [`FrameError`]. An unfinished frame is never emitted
/// after an error upstream, nor after a [graceful stop](Flux::stop_on) has cut the input short.
impl<T: AsRef<[u8]>, E: Into<BoxError>, S: Source<Item = T, Error = E>> Flux<S> {
    /// Splits UTF-8 text at each LF or CRLF. The last line needs neither. A byte order mark at the
    /// start is left out, and any other CR is text.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(["one\r", "\ntw", "o"]).lines()), ["one", "two"]);
    /// ```
    ///
    /// # Errors
    ///
    /// On invalid UTF-8, and with [`Overflow`](crate::ErrorKind::Overflow) as soon as a line passes
    /// [`MAX_FRAME`] bytes. [`line_results`](Self::line_results) reads on instead.
    pub fn lines(self) -> Flux<impl Source<Item = String, Error = Error>> {
        self.lines_up_to(MAX_FRAME)
    }

    /// [`lines`](Self::lines) of at most `max` bytes, not counting the line break.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let (lines, end) = outcome(Flux::just("abc\r\nabcd\n").lines_up_to(3));
    /// assert_eq!((lines, end.unwrap_err().kind()), (vec!["abc".into()], ErrorKind::Overflow));
    /// ```
    ///
    /// # Panics
    ///
    /// If `max` is 0.
    #[track_caller]
    pub fn lines_up_to(self, max: usize) -> Flux<impl Source<Item = String, Error = Error>> {
        let lines = Lines::new(positive("max", max));
        self.erase().lift(|source| Decode::new(source, lines))
    }

    /// [`lines`](Self::lines) that gives a bad line as an item, and reads on. The rest of a line
    /// that is too long is skipped without being kept.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let lines = values(Flux::just(b"caf\xe9\ntea").line_results());
    /// assert_eq!(lines[0].as_ref().unwrap_err().to_string(), "line 1 (from byte 0): invalid UTF-8");
    /// assert_eq!(lines[1].as_ref().unwrap(), "tea");
    /// ```
    pub fn line_results(
        self,
    ) -> Flux<impl Source<Item = Result<String, FrameError>, Error = Error>> {
        self.line_results_up_to(MAX_FRAME)
    }

    /// [`line_results`](Self::line_results) of at most `max` bytes, not counting the line break.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let short = Flux::just("one\nthree\ntwo").line_results_up_to(3).filter_map(Result::ok);
    /// assert_eq!(values(short), ["one", "two"]);
    /// ```
    ///
    /// # Panics
    ///
    /// If `max` is 0.
    #[track_caller]
    pub fn line_results_up_to(
        self,
        max: usize,
    ) -> Flux<impl Source<Item = Result<String, FrameError>, Error = Error>> {
        let lines = LineResults(Lines::new(positive("max", max)));
        self.erase().lift(|source| Decode::new(source, lines))
    }

    /// Splits frames that each start with their length, as a big-endian `u32`.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(["\0\0\0\x02h", "i\0\0\0\0"]).frames()), ["hi", ""]);
    /// ```
    ///
    /// # Errors
    ///
    /// If the input ends inside a frame, and with [`Overflow`](crate::ErrorKind::Overflow) as soon
    /// as one announces more than [`MAX_FRAME`] bytes.
    pub fn frames(self) -> Flux<impl Source<Item = Bytes, Error = Error>> {
        self.frames_up_to(MAX_FRAME)
    }

    /// [`frames`](Self::frames) of at most `max` bytes, not counting the prefix.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let error = run(Flux::just([0, 0, 0, 9]).frames_up_to(8).drain()).unwrap_err();
    /// assert_eq!(error.to_string(), "frame 1 (from byte 0): longer than the limit of 8 bytes");
    /// ```
    ///
    /// # Panics
    ///
    /// If `max` is 0.
    #[track_caller]
    pub fn frames_up_to(self, max: usize) -> Flux<impl Source<Item = Bytes, Error = Error>> {
        self.decode(Frames { max: positive("max", max) })
    }

    /// Splits with any of tokio-util's decoders, which must set its own limit on size.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// use tokio_util::codec::AnyDelimiterCodec;
    ///
    /// let fields = AnyDelimiterCodec::new_with_max_length(b",".into(), b",".into(), 100);
    /// assert_eq!(values(Flux::just("a,b").decode(fields)), ["a", "b"]);
    /// ```
    pub fn decode<U>(
        self,
        decoder: impl Decoder<Item = U, Error: Into<BoxError>>,
    ) -> Flux<impl Source<Item = U, Error = Error>> {
        self.erase().lift(|source| Decode::new(source, Codec::new(decoder)))
    }
}

/// # From frames to bytes (feature `io`)
///
/// These keep the flux's error type, which must be [`Fallible`].
impl<T, E: Fallible, S: Source<Item = T, Error = E>> Flux<S> {
    /// Puts an LF after each item. An item that ends in a CR so ends in CRLF.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(["a", "b"]).encode_lines()), ["a\n", "b\n"]);
    /// ```
    ///
    /// # Errors
    ///
    /// If an item contains an LF, since the reader would take it for two lines.
    pub fn encode_lines(self) -> Flux<impl Source<Item = Bytes, Error = E::Wide>>
    where
        T: AsRef<str>,
    {
        self.encode(LineEncoder { items: 0 })
    }

    /// Puts each item's length before it, as [`frames`](Self::frames) expects.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::just("hi").encode_frames()), ["\0\0\0\x02hi"]);
    /// ```
    ///
    /// # Errors
    ///
    /// If the length does not fit in a `u32`. Any smaller limit is the reader's to set.
    pub fn encode_frames(self) -> Flux<impl Source<Item = Bytes, Error = E::Wide>>
    where
        T: Into<Bytes>,
    {
        let codec = LengthDelimitedCodec::builder().max_frame_length(u32::MAX as usize).new_codec();
        self.map(Into::<Bytes>::into).encode(codec)
    }

    /// Turns each item into bytes with any of tokio-util's encoders.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let fields = tokio_util::codec::AnyDelimiterCodec::new(b",".into(), b",".into());
    /// assert_eq!(values(Flux::iter(["a", "b"]).encode(fields)), ["a,", "b,"]);
    /// ```
    pub fn encode(
        self,
        encoder: impl Encoder<T, Error: Into<BoxError>>,
    ) -> Flux<impl Source<Item = Bytes, Error = E::Wide>> {
        self.widen().try_map(encoding(encoder))
    }
}

struct LineEncoder {
    items: u64,
}

impl<T: AsRef<str>> Encoder<T> for LineEncoder {
    type Error = io::Error;

    fn encode(&mut self, item: T, buffer: &mut BytesMut) -> io::Result<()> {
        let line = item.as_ref();
        self.items += 1;
        if let Some(at) = memchr::memchr(b'\n', line.as_bytes()) {
            let start: String = line.chars().take(40).collect();
            let more = if start.len() < line.len() { "..." } else { "" };
            let number = self.items;
            let message = format!("item {number} ({start:?}{more}) has a line break at byte {at}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        buffer.reserve(line.len() + 1);
        buffer.extend_from_slice(line.as_bytes());
        buffer.extend_from_slice(b"\n");
        Ok(())
    }
}

fn encoding<T, E: From<Error>>(
    mut encoder: impl Encoder<T, Error: Into<BoxError>>,
) -> impl FnMut(T) -> Result<Bytes, E> {
    move |item| {
        let mut buffer = BytesMut::new();
        encoder.encode(item, &mut buffer).map_err(Error::new)?;
        Ok(buffer.freeze())
    }
}
