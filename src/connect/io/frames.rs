//! Frames that start with their length.

use super::error::too_long;
use crate::core::Error;
use bytes::{Buf, Bytes, BytesMut};
use std::io;
use tokio_util::codec::Decoder;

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
