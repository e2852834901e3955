//! Redis with backpressure (feature `redis`, with `tokio` or `smol`).
//!
//! | To | Use |
//! |---|---|
//! | share a stream among workers | [`RedisStream::consumer`] |
//! | follow a stream | [`RedisStream::read`] |
//! | write to a stream | [`RedisStream::append`] |
//! | run one command, or many | [`Redis::command`], [`Redis::pipelined`] |
//! | list keys | [`Redis::scan`] |
//!
#![doc = include_str!("../../../docs/redis.md")]

mod client;
mod commands;
mod consumer;
mod deliveries;
mod delivery;
mod entry;
mod errors;
mod fetch;
mod follow;
mod ledger;
mod link;
mod page_size;
mod position;
mod runtime;
mod stream;
mod sweep;
mod upkeep;

pub use ::redis::{Client, Cmd, RedisError, RedisResult, cmd};
pub use client::Redis;
pub use consumer::Consumer;
pub use delivery::{Acks, Delivery};
pub use entry::{Entry, Id};
pub use stream::{RedisStream, Start};
