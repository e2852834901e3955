//! Credit at the edges of a program. Each connector has a feature of its own.

#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "io")]
pub mod io;
#[cfg(all(feature = "redis", any(feature = "tokio", feature = "smol")))]
pub mod redis;
#[cfg(all(feature = "redis", not(any(feature = "tokio", feature = "smol"))))]
compile_error!(
    "the feature `redis` needs a runtime: turn on `tokio` or `smol` too (`smol` also serves async-std)"
);
