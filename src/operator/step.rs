//! Operators that forward their credit and decide on each item as it passes.

use super::prelude::*;
use std::ops::ControlFlow;

pub enum Verdict<U, E> {
    Emit(U),
    Skip,
    End(Result<(), E>),
}

impl<U, E> From<Option<U>> for Verdict<U, E> {
    #[inline]
    fn from(item: Option<U>) -> Self {
        item.map_or(Self::Skip, Self::Emit)
    }
}

/// Either the credit to show upstream, or the operator's end.
pub type Prepared<'c, E> = ControlFlow<Result<(), E>, Credit<'c>>;

pub trait Step<T, E> {
    type Item;
    type Error;

    /// Whether `prepare` does nothing to unbounded demand, so that a run of items can skip it.
    const IS_PLAIN: bool = false;

    /// Runs before each poll of the input.
    #[inline]
    fn prepare<'c>(
        &mut self,
        _: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Prepared<'c, Self::Error> {
        ControlFlow::Continue(credit)
    }

    fn item(&mut self, item: T) -> Verdict<Self::Item, Self::Error>;

    fn end(&mut self, end: Result<(), E>) -> Result<(), Self::Error>;
}

pin_project! {
    pub struct Stepped<S, P> {
        #[pin]
        source: S,
        step: P,
    }
}

impl<S, P> Stepped<S, P> {
    #[inline]
    pub fn new(source: S, step: P) -> Self {
        Self { source, step }
    }
}

impl<S: Source, P: Step<S::Item, S::Error>> Source for Stepped<S, P> {
    type Item = P::Item;
    type Error = P::Error;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        let end = loop {
            let shown = match this.step.prepare(cx, credit) {
                ControlFlow::Continue(shown) => shown,
                ControlFlow::Break(end) => break end,
            };
            match ready!(this.source.as_mut().poll_signal(cx, shown)) {
                Signal::Next(item, token) => match this.step.item(item) {
                    Verdict::Emit(item) => return Poll::Ready(Signal::Next(item, token)),
                    Verdict::Skip => ready!(credit.spend(cx)),
                    Verdict::End(end) => break end,
                },
                Signal::Error(error) => break this.step.end(Err(error)),
                Signal::Complete => break this.step.end(Ok(())),
            }
        };
        Poll::Ready(end.into())
    }

    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(P::Item) -> bool,
    ) -> Run<P::Error> {
        if !P::IS_PLAIN {
            return one_by_one(self, cx, credit, each);
        }
        let (this, mut own_end) = (self.project(), None);
        let run = this.source.poll_run(
            cx,
            credit,
            &mut inlined(
                #[inline(always)]
                |item| match this.step.item(item) {
                    Verdict::Emit(item) => each(item),
                    Verdict::Skip => true,
                    Verdict::End(end) => {
                        own_end = Some(end);
                        false
                    }
                },
            ),
        );
        match run {
            Run::Paused => own_end.map_or(Run::Paused, Run::Ended),
            Run::Waiting => Run::Waiting,
            Run::Ended(end) => Run::Ended(this.step.end(end)),
        }
    }

    #[inline]
    fn ignores_demand() -> bool {
        P::IS_PLAIN && S::ignores_demand()
    }

    fn backlog(&self) -> usize {
        self.source.backlog()
    }
}

/// A step made of one closure. The demand it shows grows by the number of items it has skipped.
pub struct FilterMap<F> {
    judge: F,
    skipped: usize,
}

impl<F> FilterMap<F> {
    #[inline]
    pub fn new(judge: F) -> Self {
        Self { judge, skipped: 0 }
    }
}

impl<T, U, E, F: FnMut(T) -> Verdict<U, E>> Step<T, E> for FilterMap<F> {
    type Item = U;
    type Error = E;
    const IS_PLAIN: bool = true;

    #[inline]
    fn prepare<'c>(&mut self, _: &mut Context<'_>, credit: Credit<'c>) -> Prepared<'c, E> {
        ControlFlow::Continue(credit.widened(self.skipped))
    }

    #[inline]
    fn item(&mut self, item: T) -> Verdict<U, E> {
        let verdict = (self.judge)(item);
        if matches!(verdict, Verdict::Skip) {
            self.skipped = self.skipped.wrapping_add(1);
        }
        verdict
    }

    #[inline]
    fn end(&mut self, end: Result<(), E>) -> Result<(), E> {
        end
    }
}

/// A step that only changes the demand.
pub struct Demand<F>(pub F);

impl<T, E, F: FnMut(usize) -> usize> Step<T, E> for Demand<F> {
    type Item = T;
    type Error = E;

    #[inline]
    fn prepare<'c>(&mut self, _: &mut Context<'_>, credit: Credit<'c>) -> Prepared<'c, E> {
        ControlFlow::Continue(credit.with_demand(self.0(credit.demand())))
    }

    #[inline]
    fn item(&mut self, item: T) -> Verdict<T, E> {
        Verdict::Emit(item)
    }

    #[inline]
    fn end(&mut self, end: Result<(), E>) -> Result<(), E> {
        end
    }
}

/// A step that only changes the end. Its closure is dropped uncalled on a cancel.
pub struct OnEnd<F>(Option<F>);

impl<F> OnEnd<F> {
    #[inline]
    pub fn new(on_end: F) -> Self {
        Self(Some(on_end))
    }
}

impl<T, E, E2, F: FnOnce(Result<(), E>) -> Result<(), E2>> Step<T, E> for OnEnd<F> {
    type Item = T;
    type Error = E2;
    const IS_PLAIN: bool = true;

    #[inline]
    fn item(&mut self, item: T) -> Verdict<T, E2> {
        Verdict::Emit(item)
    }

    #[inline]
    fn end(&mut self, end: Result<(), E>) -> Result<(), E2> {
        self.0.take().map_or(Ok(()), |on_end| on_end(end))
    }
}
