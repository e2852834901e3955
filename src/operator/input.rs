use super::prelude::*;

pin_project! {
    /// An input that its engine may outlive.
    ///
    /// It is dropped the moment it ends and never polled again. Its error is kept here until the
    /// items ahead of it have gone out.
    #[project = InputProj]
    #[project_replace = InputOwned]
    pub enum Input<S, E> {
        Live { #[pin] source: S },
        Failed { error: E },
        Ended,
    }
}

impl<S, E> Input<S, E> {
    #[inline]
    pub fn new(source: Option<S>) -> Self {
        source.map_or(Self::Ended, |source| Self::Live { source })
    }

    #[inline]
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Live { .. })
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        matches!(self, Self::Failed { .. })
    }

    /// Drops the source, and makes `error` its end.
    pub fn fail(mut self: Pin<&mut Self>, error: E) {
        self.set(Self::Failed { error });
    }

    /// Drops the source, and takes its error if it had one.
    #[inline]
    pub fn finish(self: Pin<&mut Self>) -> Result<(), E> {
        match self.project_replace(Self::Ended) {
            InputOwned::Failed { error } => Err(error),
            _ => Ok(()),
        }
    }

    /// The terminal signal once the input has ended, for an engine that holds nothing.
    #[inline]
    pub fn poll_end<'c, T>(self: Pin<&mut Self>) -> Poll<Signal<'c, T, E>> {
        if self.is_live() { Poll::Pending } else { Poll::Ready(self.finish().into()) }
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Input<S, E> {
    /// Pulls on the engine's own account. `None` means that the input has ended.
    #[inline]
    pub fn pull(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        ask: Ask,
    ) -> Poll<Option<T>> {
        let InputProj::Live { source } = self.as_mut().project() else { return Poll::Ready(None) };
        match ready!(credit.ask(source, cx, ask)) {
            Some(Ok(item)) => return Poll::Ready(Some(item)),
            Some(Err(error)) => self.fail(error),
            None => self.set(Self::Ended),
        }
        Poll::Ready(None)
    }

    /// Keeps the input's started work running while the engine waits on something else.
    #[inline]
    pub fn poll_closed(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        demand: usize,
    ) {
        let _no_item = self.pull(cx, credit, Ask::closed(demand));
    }

    /// Passes `credit` through, for an engine that holds nothing.
    #[inline]
    pub fn forward<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, T, E>> {
        let InputProj::Live { source } = self.as_mut().project() else { return self.poll_end() };
        let signal = ready!(source.poll_signal(cx, credit));
        if !matches!(signal, Signal::Next(..)) {
            self.set(Self::Ended);
        }
        Poll::Ready(signal)
    }

    /// Pulls a run of items. The input's end is kept here, and not in the result.
    #[inline(always)]
    pub fn run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<()> {
        let InputProj::Live { source } = self.as_mut().project() else { return Run::Ended(Ok(())) };
        match source.poll_run(cx, credit, each) {
            Run::Paused => return Run::Paused,
            Run::Waiting => return Run::Waiting,
            Run::Ended(Ok(())) => self.set(Self::Ended),
            Run::Ended(Err(error)) => self.fail(error),
        }
        Run::Ended(Ok(()))
    }

    pub fn backlog(&self) -> usize {
        match self {
            Self::Live { source } => source.backlog(),
            _ => 0,
        }
    }
}

/// Emits the item in `slot` if there is one and the credit is open.
#[inline]
pub fn emit_held<'c, T, E>(slot: &mut Option<T>, credit: Credit<'c>) -> Option<Signal<'c, T, E>> {
    let token = credit.token()?;
    Some(Signal::Next(slot.take()?, token))
}
