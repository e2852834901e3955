//! The two built-in ways to split bytes.

use crate::core::{Error, ErrorKind};
use bytes::{Buf, Bytes, BytesMut};
use std::io;
use tokio_util::codec::{Decoder, LinesCodec, LinesCodecError};

fn too_long(max: usize) -> Error {
    Error::with_kind(ErrorKind::Overflow, format!("longer than the limit of {max} bytes"))
}

/// `LinesCodec` with a limit that means the same for LF and CRLF. Its own counts the CR.
pub struct Lines {
    codec: LinesCodec,
    max: usize,
}

impl Lines {
    pub fn new(max: usize) -> Self {
        Self { codec: LinesCodec::new_with_max_length(max.saturating_add(1)), max }
    }

    fn check(
        &self,
        decoded: Result<Option<String>, LinesCodecError>,
        rest: &[u8],
    ) -> Result<Option<String>, Error> {
        let line = decoded.map_err(|error| match error {
            LinesCodecError::MaxLineLengthExceeded => too_long(self.max),
            LinesCodecError::Io(_) => {
                io::Error::new(io::ErrorKind::InvalidData, "invalid UTF-8").into()
            }
        })?;
        let unfinished = rest.strip_suffix(b"\r").unwrap_or(rest);
        if line.as_ref().map_or(unfinished.len(), String::len) > self.max {
            return Err(too_long(self.max));
        }
        Ok(line)
    }
}

impl Decoder for Lines {
    type Item = String;
    type Error = Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<String>, Error> {
        let decoded = self.codec.decode(buffer);
        self.check(decoded, buffer)
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> Result<Option<String>, Error> {
        let decoded = self.codec.decode_eof(buffer);
        self.check(decoded, buffer)
    }
}

/// The default format of `LengthDelimitedCodec`. That decoder allocates whatever a prefix announces
/// before any of it has come, and takes input that ends right after a prefix for a clean end.
pub struct Frames {
    pub max: usize,
}

const PREFIX: usize = 4;

fn announced(buffer: &[u8]) -> Option<usize> {
    buffer.first_chunk::<PREFIX>().map(|prefix| u32::from_be_bytes(*prefix) as usize)
}

impl Decoder for Frames {
    type Item = Bytes;
    type Error = Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Bytes>, Error> {
        match announced(buffer) {
            Some(length) if length > self.max => Err(too_long(self.max)),
            Some(length) if length <= buffer.len() - PREFIX => {
                buffer.advance(PREFIX);
                Ok(Some(buffer.split_to(length).freeze()))
            }
            _ => Ok(None),
        }
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> Result<Option<Bytes>, Error> {
        let frame = self.decode(buffer)?;
        if frame.is_some() || buffer.is_empty() {
            return Ok(frame);
        }
        let message = match announced(buffer) {
            Some(length) => format!("cut off after {} of {length} bytes", buffer.len() - PREFIX),
            None => "cut off inside its length prefix".to_owned(),
        };
        Err(io::Error::new(io::ErrorKind::UnexpectedEof, message).into())
    }
}
