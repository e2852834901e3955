//! Operators that forward their credit and decide on each item as it passes.

use super::prelude::*;

/// What a [`Step`] makes of one item.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict<U, E> {
    /// Passes this on.
    Emit(U),
    /// Passes nothing on. The driver widens the demand, as it does for a filter.
    Skip,
    /// Cancels the input, waits for its clean-up, and ends like this.
    End(Result<(), E>),
}

impl<U, E> From<Option<U>> for Verdict<U, E> {
    #[inline]
    fn from(item: Option<U>) -> Self {
        item.map_or(Self::Skip, Self::Emit)
    }
}

/// An operator that makes at most one item of each, at once. A closure that returns a [`Verdict`]
/// is one. See [`Flux::step`](crate::Flux::step).
pub trait Step<T, E> {
    /// What it emits.
    type Item;

    /// These let the compiler leave the driver's bookkeeping out of a `map`.
    #[doc(hidden)]
    const WIDENS: bool = true;
    #[doc(hidden)]
    const MAY_END: bool = true;

    /// Decides on one item.
    fn item(&mut self, item: T) -> Verdict<Self::Item, E>;

    /// How many items it is sure to skip next. They are added to the demand.
    #[inline]
    fn will_skip(&self) -> usize {
        0
    }

    /// The input has completed. This may turn that into an error.
    #[inline]
    fn complete(&mut self) -> Result<(), E> {
        Ok(())
    }

    /// Runs a loop over items. A counter moves to the stack for it, and so stays in a register.
    #[doc(hidden)]
    #[inline(always)]
    fn in_loop<R>(&mut self, run: impl FnOnce(&mut Self) -> R) -> R {
        run(self)
    }
}

impl<T, U, E, F: FnMut(T) -> Verdict<U, E>> Step<T, E> for F {
    type Item = U;

    #[inline]
    fn item(&mut self, item: T) -> Verdict<U, E> {
        self(item)
    }
}

/// A closure that never ends the flux. Without `WIDENS` it never skips either.
pub struct Simple<F, const WIDENS: bool>(pub F);

impl<T, U, E, F: FnMut(T) -> Option<U>, const WIDENS: bool> Step<T, E> for Simple<F, WIDENS> {
    type Item = U;
    const WIDENS: bool = WIDENS;
    const MAY_END: bool = false;

    #[inline]
    fn item(&mut self, item: T) -> Verdict<U, E> {
        self.0(item).into()
    }
}

/// Where a step's own error waits for the source's clean-up. A step that has none uses `()`, so that
/// its chain is `Send` whatever the error type.
pub trait ErrorSlot<E>: Default {
    fn put(&mut self, error: Option<E>);

    fn take(&mut self) -> Option<E>;
}

impl<E> ErrorSlot<E> for Option<E> {
    fn put(&mut self, error: Option<E>) {
        *self = error;
    }

    fn take(&mut self) -> Option<E> {
        Option::take(self)
    }
}

impl<E> ErrorSlot<E> for () {
    fn put(&mut self, error: Option<E>) {
        assert!(error.is_none(), "this step never fails");
    }

    fn take(&mut self) -> Option<E> {
        None
    }
}

pin_project! {
    pub struct Stepped<S, P, X> {
        #[pin]
        source: S,
        step: P,
        widening: Widening,
        is_ending: bool,
        error: X,
    }
}

impl<S, P, X: Default> Stepped<S, P, X> {
    #[inline]
    pub fn new(source: S, step: P) -> Self {
        Self { source, step, widening: Widening::default(), is_ending: false, error: X::default() }
    }
}

impl<E, S: Source<Error = E>, P, X: ErrorSlot<E>> Stepped<S, P, X> {
    /// Gives the step's own end, once the source's clean-up has finished.
    #[cold]
    fn finish<A: Answer<E>>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        end: Option<Result<(), E>>,
    ) -> A {
        let this = self.project();
        if let Some(end) = end {
            *this.is_ending = true;
            this.error.put(end.err());
        }
        if this.source.poll_cancel(cx, credit).is_pending() {
            credit.budget().mark(Mark::CleaningUp);
            return A::waiting();
        }
        A::ended(this.error.take().map_or(Ok(()), Err))
    }
}

impl<T, E, S: Source<Item = T, Error = E>, P: Step<T, E>, X: ErrorSlot<E>> Source
    for Stepped<S, P, X>
{
    type Item = P::Item;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.as_mut().project();
        let end = loop {
            if P::MAY_END && *this.is_ending {
                break None;
            }
            let shown = if P::WIDENS { this.widening.apply(credit) } else { credit };
            match ready!(this.source.as_mut().poll_signal(cx, shown.widened(this.step.will_skip())))
            {
                Signal::Next(item, token) => match this.step.item(item) {
                    Verdict::Emit(item) => {
                        if P::WIDENS && credit.demand() != UNBOUNDED {
                            this.widening.emitted();
                        }
                        return Poll::Ready(Signal::Next(item, token));
                    }
                    Verdict::Skip => {
                        if P::WIDENS && credit.demand() != UNBOUNDED {
                            this.widening.dropped();
                        }
                        ready!(credit.spend(cx));
                    }
                    Verdict::End(end) => break Some(end),
                },
                Signal::Error(error) => return Poll::Ready(Signal::Error(error)),
                Signal::Complete => return Poll::Ready(this.step.complete().into()),
            }
        };
        self.finish(cx, credit, end)
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(P::Item) -> bool,
    ) -> Run<E> {
        let (this, mut own_end) = (self.as_mut().project(), None);
        if !(P::MAY_END && *this.is_ending) {
            let run = this.step.in_loop(
                #[inline(always)]
                |step| {
                    let mut each = inlined(
                        #[inline(always)]
                        |item| match step.item(item) {
                            Verdict::Emit(item) => each(item),
                            Verdict::Skip => true,
                            Verdict::End(end) => {
                                own_end = Some(end);
                                false
                            }
                        },
                    );
                    this.source.poll_run(cx, credit, &mut each)
                },
            );
            match run {
                Run::Paused if own_end.is_some() => {}
                Run::Ended(Ok(())) => return Run::Ended(this.step.complete()),
                run => return run,
            }
        }
        self.finish(cx, credit, own_end)
    }

    #[inline]
    fn ignores_demand() -> bool {
        S::ignores_demand()
    }

    #[inline]
    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<E> {
        let this = self.project();
        let overdue = this.source.visit_deadlines(visit);
        visit.takes_errors().then(|| this.error.take()).flatten().or(overdue)
    }

    forward!(source: poll_cancel, backlog, accepts_nothing);
}
