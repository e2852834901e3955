use crate::core::run::Run;
use crate::core::{Ask, Credit, Deadlines, Mark, Signal, Source};
use pin_project_lite::pin_project;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

pin_project! {
    /// An input that its engine may outlive.
    ///
    /// It is never polled after its end, and is dropped then, unless it has a deadline that binds
    /// the consumer. Its error is kept here until the items ahead of it have gone out. An input
    /// that was cancelled stays live, with no more items, until its clean-up has finished.
    // An `Option<S>` in a struct would use up one more level of the compiler's recursion limit.
    #[project = InputProj]
    pub enum Input<S, E> {
        Present { #[pin] source: S, state: State, error: Option<E> },
        Dropped { error: Option<E> },
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Reading,
    Cancelling,
    Ended,
}

impl<S, E> Input<S, E> {
    #[inline]
    pub fn new(source: Option<S>) -> Self {
        match source {
            Some(source) => Self::Present { source, state: State::Reading, error: None },
            None => Self::Dropped { error: None },
        }
    }

    /// An input that is never read, but whose clean-up comes before `end`.
    pub fn unread(source: S, end: Result<(), E>) -> Self {
        Self::Present { source, state: State::Cancelling, error: end.err() }
    }

    #[inline]
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Present { state: State::Reading | State::Cancelling, .. })
    }

    /// Whether it may still have items.
    #[inline]
    pub fn is_reading(&self) -> bool {
        matches!(self, Self::Present { state: State::Reading, .. })
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        let (Self::Present { error, .. } | Self::Dropped { error }) = self;
        error.is_some() && !self.is_live()
    }

    /// The source, while it may still have items.
    #[inline(always)]
    pub fn reading(self: Pin<&mut Self>) -> Option<Pin<&mut S>> {
        match self.project() {
            InputProj::Present { source, state: State::Reading, .. } => Some(source),
            _ => None,
        }
    }

    #[inline]
    fn error(self: Pin<&mut Self>) -> &mut Option<E> {
        let (InputProj::Present { error, .. } | InputProj::Dropped { error }) = self.project();
        error
    }

    /// Drops the source without waiting for its clean-up, which is left to an executor.
    #[inline]
    pub fn drop_source(mut self: Pin<&mut Self>) {
        let error = self.as_mut().error().take();
        self.set(Self::Dropped { error });
    }

    /// Takes the error of an input that has ended.
    #[inline]
    pub fn take_end(self: Pin<&mut Self>) -> Result<(), E> {
        self.error().take().map_or(Ok(()), Err)
    }

    /// The terminal signal once the input has ended, for an engine that holds nothing.
    #[inline]
    pub fn poll_end<'c, T>(self: Pin<&mut Self>) -> Poll<Signal<'c, T, E>> {
        if self.is_live() { Poll::Pending } else { Poll::Ready(self.take_end().into()) }
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Input<S, E> {
    /// Notes that the source has ended.
    #[inline]
    pub fn set_ended(mut self: Pin<&mut Self>, end: Result<(), E>) {
        if let InputProj::Present { source, state, error } = self.as_mut().project() {
            *state = State::Ended;
            *error = end.err().or(error.take());
            if !deadlines(source).any() {
                self.drop_source();
            }
        }
    }

    /// Ends the input early, and is ready once its clean-up has finished.
    #[inline]
    pub fn poll_cancel(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
    ) -> Poll<()> {
        if let InputProj::Present { source, state, .. } = self.as_mut().project()
            && *state != State::Ended
        {
            *state = State::Cancelling;
            if source.poll_cancel(cx, credit).is_pending() {
                credit.budget().mark(Mark::CleaningUp);
                return Poll::Pending;
            }
            self.set_ended(Ok(()));
        }
        Poll::Ready(())
    }

    /// Begins to end the input early. Later polls see to the rest.
    #[inline]
    pub fn cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) {
        let _may_go_on = self.poll_cancel(cx, credit);
    }

    /// Cancels the input, and makes `error` its end.
    #[cold]
    pub fn fail(mut self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>, error: E) {
        *self.as_mut().error() = Some(error);
        self.cancel(cx, credit);
    }

    /// Pulls on the engine's own account. `None` means that the input has ended.
    #[inline]
    pub fn pull(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        ask: Ask,
    ) -> Poll<Option<T>> {
        let Some(source) = self.as_mut().reading() else {
            return self.poll_rest(cx, credit).map(|()| None);
        };
        match ready!(credit.ask(source, cx, ask)) {
            Some(Ok(item)) => return Poll::Ready(Some(item)),
            end => self.set_ended(end.transpose().map(drop)),
        }
        Poll::Ready(None)
    }

    /// Goes on with the clean-up of an input that is no longer read.
    #[inline]
    fn poll_rest(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        #[cold]
        fn cancelling<S: Source>(
            input: Pin<&mut Input<S, S::Error>>,
            cx: &mut Context<'_>,
            credit: Credit<'_>,
        ) -> Poll<()> {
            input.poll_cancel(cx, credit)
        }
        if self.is_live() { cancelling(self, cx, credit) } else { Poll::Ready(()) }
    }

    /// Polls with closed credit, so that timers and calls upstream make progress while the engine
    /// cannot take an item.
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
        let Some(source) = self.as_mut().reading() else {
            ready!(self.as_mut().poll_rest(cx, credit));
            return self.poll_end();
        };
        let signal = ready!(source.poll_signal(cx, credit));
        if !matches!(signal, Signal::Next(..)) {
            self.set_ended(Ok(()));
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
        let Some(source) = self.as_mut().reading() else {
            let has_ended = self.poll_rest(cx, credit).is_ready();
            return if has_ended { Run::Ended(Ok(())) } else { Run::Waiting };
        };
        match source.poll_run(cx, credit, each) {
            Run::Paused => return Run::Paused,
            Run::Waiting => return Run::Waiting,
            Run::Ended(end) => self.set_ended(end),
        }
        Run::Ended(Ok(()))
    }

    /// [`run`](Self::run) for an engine that holds nothing, with the end in the result.
    #[inline(always)]
    pub fn forward_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<E> {
        match self.as_mut().run(cx, credit, each) {
            Run::Paused => Run::Paused,
            Run::Waiting => Run::Waiting,
            Run::Ended(_) => Run::Ended(self.take_end()),
        }
    }

    pub fn backlog(&self) -> usize {
        if let Self::Present { source, state: State::Reading, .. } = self {
            source.backlog()
        } else {
            0
        }
    }

    pub fn accepts_nothing(&self) -> bool {
        matches!(self, Self::Present { source, .. } if source.accepts_nothing())
    }

    /// An error that waits here came first, so it wins over that of the grace.
    #[inline]
    pub fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<E> {
        let (overdue, error) = match self.project() {
            InputProj::Present { source, error, .. } => (source.visit_deadlines(visit), error),
            InputProj::Dropped { error } => (None, error),
        };
        error.take_if(|_| visit.takes_errors()).or(overdue)
    }
}

/// Which deadlines `source` has.
#[inline]
pub fn deadlines<S: Source + ?Sized>(source: Pin<&mut S>) -> Deadlines<'static> {
    let mut found = Deadlines::default();
    source.visit_deadlines(&mut found);
    found
}

/// The error of a graceful stop whose grace has passed. A terminal calls this before it sleeps.
#[inline]
pub fn overdue<S: Source + ?Sized>(mut source: Pin<&mut S>, cx: &Context<'_>) -> Poll<S::Error> {
    let mut visit = Deadlines { waker: Some(cx.waker()), ..Deadlines::default() };
    source.as_mut().visit_deadlines(&mut visit);
    if !visit.is_overdue {
        return Poll::Pending;
    }
    (visit.is_overdue, visit.abandoned) = (false, Some(source.backlog()));
    source.visit_deadlines(&mut visit).map_or(Poll::Pending, Poll::Ready)
}

impl<T, E, S: Source<Item = T, Error = E>> Source for Input<S, E> {
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, T, E>> {
        self.forward(cx, credit)
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        Input::poll_cancel(self, cx, credit)
    }

    fn accepts_nothing(&self) -> bool {
        Input::accepts_nothing(self)
    }

    fn backlog(&self) -> usize {
        Input::backlog(self)
    }

    #[inline]
    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<E> {
        Input::visit_deadlines(self, visit)
    }
}

/// Emits the item in `slot` if there is one and the credit is open.
#[inline]
pub fn emit_held<'c, T, E>(slot: &mut Option<T>, credit: Credit<'c>) -> Option<Signal<'c, T, E>> {
    let token = credit.token()?;
    Some(Signal::Next(slot.take()?, token))
}
