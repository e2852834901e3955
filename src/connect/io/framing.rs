use super::MAX_FRAME;
use super::codecs::{Frames, Lines};
use super::decode::Decode;
use crate::flux::prelude::*;
use bytes::{Bytes, BytesMut};
use tokio_util::codec::{Decoder, Encoder, LengthDelimitedCodec, LinesCodec};

/// # From bytes to frames (feature `io`)
///
/// The next chunk is taken only when the frames before it are out. Input that cannot be decoded
/// ends the flux with a [`FrameError`](super::FrameError). An unfinished frame is never emitted
/// after an error upstream, nor after a [graceful stop](Flux::stop_on) downstream.
impl<T: AsRef<[u8]>, E: Into<BoxError>, S: Source<Item = T, Error = E>> Flux<S> {
    /// Splits UTF-8 text at each LF or CRLF. The last line needs neither.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(["one\r", "\ntw", "o"]).lines()), ["one", "two"]);
    /// ```
    ///
    /// # Errors
    ///
    /// On invalid UTF-8, and with [`Overflow`](crate::ErrorKind::Overflow) as soon as a line passes
    /// [`MAX_FRAME`] bytes.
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
    #[track_caller]
    pub fn lines_up_to(self, max: usize) -> Flux<impl Source<Item = String, Error = Error>> {
        let lines = Lines::new(positive("max", max));
        self.erase().lift(|source| Decode::new(source, lines, "line"))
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
        self.erase().lift(|source| Decode::new(source, decoder, "frame"))
    }
}

/// # From frames to bytes (feature `io`)
impl<T, E: Into<BoxError>, S: Source<Item = T, Error = E>> Flux<S> {
    /// Puts an LF after each item. A line break inside an item is passed on as it is.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(values(Flux::iter(["a", "b"]).encode_lines()), ["a\n", "b\n"]);
    /// ```
    pub fn encode_lines(self) -> Flux<impl Source<Item = Bytes, Error = Error>>
    where
        T: AsRef<str>,
    {
        self.encode(LinesCodec::new())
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
    pub fn encode_frames(self) -> Flux<impl Source<Item = Bytes, Error = Error>>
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
    ) -> Flux<impl Source<Item = Bytes, Error = Error>> {
        self.erase().try_map(encoding(encoder))
    }
}

fn encoding<T>(
    mut encoder: impl Encoder<T, Error: Into<BoxError>>,
) -> impl FnMut(T) -> Result<Bytes, Error> {
    move |item| {
        let mut buffer = BytesMut::new();
        encoder.encode(item, &mut buffer).map_err(Error::new)?;
        Ok(buffer.freeze())
    }
}
