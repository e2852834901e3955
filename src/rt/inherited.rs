//! What work on another task or thread takes along from the place that started it.

use super::ambient::Override;
use pin_project_lite::pin_project;
use std::pin::Pin;
use std::task::{Context, Poll};

/// The clock override, and with the feature `tracing` the current span.
#[derive(Clone)]
pub(crate) struct Inherited {
    clock: Override,
    #[cfg(feature = "tracing")]
    span: tracing::Span,
}

impl Inherited {
    pub fn capture() -> Self {
        Self {
            clock: Override::current(),
            #[cfg(feature = "tracing")]
            span: tracing::Span::current(),
        }
    }

    /// Runs `code` as if at the place of the capture.
    #[inline]
    pub fn enter<R>(&self, code: impl FnOnce() -> R) -> R {
        // A span is current only under its own subscriber, which may be one thread's default.
        #[cfg(feature = "tracing")]
        let _subscriber =
            self.span.with_subscriber(|(_, own)| tracing::dispatcher::set_default(own));
        #[cfg(feature = "tracing")]
        let _span = self.span.enter();
        self.clock.enter(code)
    }

    /// Enters for each poll of `future`.
    pub fn around<F>(self, future: F) -> Inheriting<F> {
        Inheriting { future, inherited: self }
    }
}

/// A subscriber closes a span's parents through the default one, so that must be the span's own.
#[cfg(feature = "tracing")]
impl Drop for Inherited {
    fn drop(&mut self) {
        let span = std::mem::replace(&mut self.span, tracing::Span::none());
        let _subscriber = span.with_subscriber(|(_, own)| tracing::dispatcher::set_default(own));
        drop(span);
    }
}

pin_project! {
    pub(crate) struct Inheriting<F> {
        #[pin]
        future: F,
        inherited: Inherited,
    }
}

impl<F: Future> Future for Inheriting<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.inherited.enter(|| this.future.poll(cx))
    }
}
