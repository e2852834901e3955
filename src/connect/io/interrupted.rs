//! Tries a read or a write again after a signal has interrupted it.

use pin_project_lite::pin_project;
use std::io::{ErrorKind, Result};
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::io::{AsyncRead, ReadBuf};

/// It yields before the next try, so that endless interruptions cannot hold the thread.
pub fn retry_interrupted<T>(polled: Poll<Result<T>>, cx: &mut Context<'_>) -> Poll<Result<T>> {
    if matches!(&polled, Poll::Ready(Err(error)) if error.kind() == ErrorKind::Interrupted) {
        cx.waker().wake_by_ref();
        return Poll::Pending;
    }
    polled
}

pin_project! {
    pub struct RetryingReader<R> {
        #[pin]
        pub reader: R,
    }
}

impl<R: AsyncRead> AsyncRead for RetryingReader<R> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<Result<()>> {
        retry_interrupted(self.project().reader.poll_read(cx, buffer), cx)
    }
}
