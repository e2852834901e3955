//! HTTP bodies for hyper, axum and anything else built on `http-body` (feature `http`).
//!
//! [`Flux::into_body`] sends a flux, [`read_body`] receives one, and [`Event`] is a server-sent
//! event.
//!
//! ```
//! use creditflow::{testkit::*, *};
//! use axum::body::Body;
//!
//! async fn numbers() -> Body {
//!     Body::new(Flux::interval(ms(10)).map(|n| format!("{n}\n")).into_body())
//! }
//!
//! assert_eq!(values(http::read_body(run(numbers())).take(2)), ["0\n", "1\n"]);
//! ```

mod body;
mod event;

pub use body::FluxBody;
pub use bytes::Bytes;
pub use event::Event;

use crate::flux::Flux;
use crate::operator::prelude::*;
use futures_core::Stream;
use http_body::{Body, Frame};

/// The data of a request or response body. Trailers are passed over.
///
/// ```
/// use creditflow::{testkit::*, *};
/// assert_eq!(values(http::read_body(axum::body::Body::from("upload"))), ["upload"]);
/// ```
///
/// # Demand
///
/// The body is asked for a chunk only under open credit.
pub fn read_body<D, E>(
    body: impl Body<Data = D, Error = E>,
) -> Flux<impl Source<Item = D, Error = E>> {
    Flux::from_try_stream(Frames { body }).filter_map(|frame| frame.into_data().ok())
}

pin_project! {
    struct Frames<B> {
        #[pin]
        body: B,
    }
}

impl<B: Body> Stream for Frames<B> {
    type Item = Result<Frame<B::Data>, B::Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.project().body.poll_frame(cx)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (0, self.body.is_end_stream().then_some(0))
    }
}
