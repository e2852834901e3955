//! What a stream holds.

use super::errors::unexpected;
use redis::{FromRedisValue, ParsingError, RedisError, RedisResult, RedisWrite};
use redis::{ToRedisArgs, ToSingleRedisArg, Value};
use std::fmt;
use std::str::FromStr;

/// An entry's place in its stream, written `millis-sequence`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    /// The server's time when the entry was added.
    pub millis: u64,
    /// Its number among the entries of that millisecond.
    pub sequence: u64,
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.millis, self.sequence)
    }
}

impl Id {
    fn parse(text: &[u8]) -> Option<Self> {
        let (millis, sequence) = str::from_utf8(text).ok()?.split_once('-')?;
        Some(Self { millis: millis.parse().ok()?, sequence: sequence.parse().ok()? })
    }
}

impl FromStr for Id {
    type Err = RedisError;

    fn from_str(text: &str) -> RedisResult<Self> {
        let id = Self::parse(text.as_bytes());
        id.ok_or_else(|| unexpected(format!("{text:?} is not a stream id")))
    }
}

impl FromRedisValue for Id {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let id = if let Value::BulkString(text) = &value { Self::parse(text) } else { None };
        id.ok_or_else(|| format!("{value:?} is not a stream id").into())
    }
}

impl ToRedisArgs for Id {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        // Every acknowledgement writes an id, and `Display` takes several times as long.
        let (mut text, mut start) = ([b'-'; 42], 42);
        for mut number in [self.sequence, self.millis] {
            for _ in 0..=number.checked_ilog10().unwrap_or(0) {
                start -= 1;
                text[start] = b'0' + (number % 10) as u8;
                number /= 10;
            }
            start -= 1;
        }
        out.write_arg(&text[start + 1..]);
    }
}

impl ToSingleRedisArg for Id {}

/// An entry of a stream: an id, and fields in the order in which they were written.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    id: Id,
    /// Names and values in turn, as they came, which saves a map for each entry.
    fields: Vec<Value>,
}

impl Entry {
    /// Its place in the stream.
    pub fn id(&self) -> Id {
        self.id
    }

    /// Each field's name and value.
    pub fn fields(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.fields.chunks_exact(2).filter_map(|field| match field {
            [Value::BulkString(name), Value::BulkString(value)] => Some((&name[..], &value[..])),
            _ => None,
        })
    }

    /// The value of the first field called `name`.
    pub fn bytes(&self, name: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.fields().find_map(|(field, value)| (field == name.as_ref()).then_some(value))
    }

    /// The value of the first field called `name`, as a `T`.
    ///
    /// # Errors
    ///
    /// If there is no such field, or it is not a `T`. The error names the entry and the field.
    pub fn get<T: FromRedisValue>(&self, name: &str) -> RedisResult<T> {
        let fail = |why: &dyn fmt::Display| {
            unexpected(format!("field {name:?} of entry {}: {why}", self.id))
        };
        let value = self.bytes(name).ok_or_else(|| fail(&"missing"))?;
        T::from_redis_value(Value::BulkString(value.to_vec())).map_err(|error| fail(&error))
    }

    /// The bytes in its fields.
    pub(super) fn size(&self) -> usize {
        self.fields().map(|(name, value)| name.len() + value.len()).sum()
    }
}

pub fn decode<T: FromRedisValue>(value: Value) -> RedisResult<T> {
    T::from_redis_value(value).map_err(unexpected)
}

pub fn one(row: Value) -> RedisResult<Entry> {
    match pair(row)? {
        [id, Value::Array(fields)] => Ok(Entry { id: decode(id)?, fields }),
        other => Err(unexpected(format!("{other:?} is not a stream entry"))),
    }
}

/// The entries in a reply to `XRANGE` or `XCLAIM`.
pub fn listed(reply: Value) -> RedisResult<Vec<Entry>> {
    let rows = array(reply)?;
    let mut entries = Vec::with_capacity(rows.len());
    for row in rows {
        entries.push(one(row)?);
    }
    Ok(entries)
}

/// The entries in a reply to `XREAD` or `XREADGROUP` on one stream, in either protocol version.
pub fn read(reply: Value) -> RedisResult<Vec<Entry>> {
    let entries = match reply {
        Value::Nil => None,
        Value::Map(mut streams) => streams.pop().map(|(_key, entries)| entries),
        streams => array(streams)?.pop().map(pair).transpose()?.map(|[_key, entries]| entries),
    };
    entries.map_or(Ok(Vec::new()), listed)
}

fn array(value: Value) -> RedisResult<Vec<Value>> {
    value.into_sequence().map_err(|other| unexpected(format!("{other:?} is not an array")))
}

fn pair(value: Value) -> RedisResult<[Value; 2]> {
    array(value)?.try_into().map_err(|other| unexpected(format!("{other:?} is not a pair")))
}
