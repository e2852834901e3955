//! Consecutive sub-sources. The outer source and the open window share the input, so either can be
//! read while the other is left alone or dropped.

use super::two_sides::{SharedInput, Side, TwoSides};
use crate::core::{CleanupFlag, Error};
use crate::operator::input::emit_held;
use crate::operator::prelude::*;
use crate::operator::time_slice::TimeSlice;
use crate::queue::fanout::{Overflow, QueueSender, Reader};
use crate::rt::{Alarm, Instant};
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Weak};
use std::time::Duration;

struct Cutter<S, T> {
    source: SharedInput<S, Error>,
    size: usize,
    wait: Option<Duration>,
    /// The open window, and how many more items it takes.
    open: Option<(QueueSender<T>, usize)>,
    since: Option<Instant>,
    /// How many windows have been opened.
    count: u64,
    /// A window that the outer source has yet to emit.
    unsent: Option<Reader<T>>,
    /// Dies with the outer source.
    outer: Weak<()>,
    /// What the outer source was last told.
    stage: StopStage,
    alarm: Alarm,
    slice: TimeSlice,
    cleanup: Arc<CleanupFlag>,
}

impl<S, T> Cutter<S, T> {
    fn left(&self) -> usize {
        self.open.as_ref().map_or(0, |(_, left)| *left)
    }

    fn close(&mut self, end: Result<(), Error>) {
        self.since = None;
        if let Some((window, _)) = self.open.take() {
            window.close(end);
        }
    }

    /// Whether neither the outer source nor a window will read the input again.
    fn is_deserted(&self) -> bool {
        self.outer.strong_count() == 0
            && self.open.as_ref().is_none_or(|(window, _)| window.0.readers() == 0)
    }

    fn drop_if_deserted(&mut self) {
        if self.is_deserted() {
            self.source.input.as_mut().drop_source();
        }
    }
}

impl<T, S: Source<Item = T, Error = Error>> Cutter<S, T> {
    fn cancel_if_deserted(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        if self.is_deserted() {
            self.source.input.as_mut().poll_cancel(cx, credit)
        } else {
            Poll::Ready(())
        }
    }

    /// Ends the input for the other side, which may be on another task, and lets the panic go on.
    /// If the window has unread items, which unwinding would drop, it is only an error after those.
    #[cold]
    fn unwind(&mut self, cx: &mut Context<'_>, credit: Credit<'_>, panic: Box<dyn Any + Send>) {
        let has_unread = self.open.as_ref().is_some_and(|(window, _)| window.0.lag() > 0);
        let error = Error::panic(&*panic);
        self.close(Err(error.clone()));
        self.source.input.as_mut().drop_source();
        self.source.input.as_mut().fail(cx, credit, error);
        cx.waker().wake_by_ref();
        if !has_unread {
            resume_unwind(panic);
        }
    }

    /// Moves one item into a window, or closes one.
    fn advance(&mut self, cx: &mut Context<'_>, credit: Credit<'_>, ask: Ask) -> Poll<()> {
        let wait = self.wait.filter(|_| self.open.is_some());
        if wait.is_some_and(|wait| self.alarm.poll_wait(cx, &mut self.since, wait).is_ready()) {
            self.close(Ok(()));
            return Poll::Ready(());
        }
        let pull = |cx: &mut Context<'_>| self.cleanup.enter(|| self.source.pull(cx, credit, ask));
        let poll = || self.slice.poll_with(cx, credit, 1024, pull, Poll::is_pending);
        let polled = match catch_unwind(AssertUnwindSafe(poll)) {
            Ok(polled) => polled,
            Err(panic) => {
                self.unwind(cx, credit, panic);
                return Poll::Ready(());
            }
        };
        let item = match polled {
            Poll::Ready(Some(item)) => item,
            Poll::Ready(None) => {
                let end = self.source.input.as_mut().take_end();
                self.close(end.clone());
                end.unwrap_or_else(|error| self.source.input.as_mut().fail(cx, credit, error));
                return Poll::Ready(());
            }
            // Under a graceful stop, a timed window ends once its input is idle.
            Poll::Pending
                if wait.is_some()
                    && self.stage.is_draining()
                    && self.source.is_awaited()
                    && !credit.is_spent() =>
            {
                self.close(Ok(()));
                return Poll::Ready(());
            }
            Poll::Pending => return Poll::Pending,
        };
        let (window, left) = self.open.get_or_insert_with(|| {
            let (window, reader) = QueueSender::pair(self.size, Overflow::Wait);
            self.unsent = Some(reader);
            self.count += 1;
            self.since = self.wait.map(|_| self.alarm.now());
            (window, self.size)
        });
        // The rest of a window that was dropped is passed over.
        let _unwanted = window.0.send(item, false);
        *left = less(*left, 1);
        if *left == 0 {
            self.close(Ok(()));
        }
        Poll::Ready(())
    }
}

pub struct Windows<S, T> {
    cutter: Arc<TwoSides<Cutter<S, T>>>,
    alive: Option<Arc<()>>,
    /// The input's flag, until the first poll.
    unlinked: Option<Arc<CleanupFlag>>,
}

impl<S, T> Windows<S, T> {
    pub fn new(source: Option<S>, size: usize, wait: Option<Duration>) -> Self {
        let (alive, cleanup) = (Arc::new(()), Arc::<CleanupFlag>::default());
        let cutter = |source| Cutter {
            source,
            size,
            wait,
            open: None,
            since: None,
            count: 0,
            unsent: None,
            outer: Arc::downgrade(&alive),
            stage: StopStage::Running,
            alarm: Alarm::default(),
            slice: TimeSlice::TIGHT,
            cleanup: cleanup.clone(),
        };
        Self { cutter: TwoSides::new(source, cutter), alive: Some(alive), unlinked: Some(cleanup) }
    }
}

impl<T, S: Source<Item = T, Error = Error>> Source for Windows<S, T> {
    type Item = Window<S, T>;
    type Error = Error;

    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        self.unlinked.take().inspect(|flag| flag.link_downstream());
        self.cutter.run(Side::Outer, cx, |cutter, cx| {
            cutter.stage = credit.stage();
            loop {
                if let Some(Signal::Next(items, token)) =
                    emit_held::<_, ()>(&mut cutter.unsent, credit)
                {
                    let unlinked = Some(cutter.cleanup.clone());
                    let (items, cutter, number) = (Some(items), self.cutter.clone(), cutter.count);
                    return Poll::Ready(Signal::Next(
                        Window { items, number, cutter, unlinked, end: None },
                        token,
                    ));
                }
                if !cutter.source.input.is_live() {
                    let all_sent = cutter.unsent.is_none();
                    return if all_sent {
                        cutter.source.input.as_mut().poll_end()
                    } else {
                        Poll::Pending
                    };
                }
                let wanted =
                    credit.demand().saturating_mul(cutter.size).saturating_add(cutter.left());
                ready!(cutter.advance(cx, credit, Ask::new(wanted, credit.is_open())));
                if cutter.unsent.is_none() {
                    ready!(credit.spend(cx));
                }
            }
        })
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.get_mut();
        this.alive = None;
        this.cutter.run(Side::Outer, cx, |cutter, cx| {
            cutter.unsent = None;
            cutter.cancel_if_deserted(cx, credit)
        })
    }

    fn backlog(&self) -> usize {
        let backlog = |cutter: &mut Cutter<S, T>| {
            cutter.unsent.as_ref().map_or(0, Reader::backlog) + cutter.source.input.backlog()
        };
        self.cutter.visit(backlog).unwrap_or(0)
    }

    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<Error> {
        self.cutter.visit(|cutter| cutter.source.input.as_mut().visit_deadlines(visit))?
    }
}

impl<S, T> Drop for Windows<S, T> {
    fn drop(&mut self) {
        self.alive = None;
        self.cutter.visit(|cutter| {
            cutter.unsent = None;
            cutter.drop_if_deserted();
        });
    }
}

pin_project! {
    pub struct Window<S, T> {
        items: Option<Reader<T>>,
        number: u64,
        cutter: Arc<TwoSides<Cutter<S, T>>>,
        unlinked: Option<Arc<CleanupFlag>>,
        end: Option<Result<(), Error>>,
    }

    impl<S, T> PinnedDrop for Window<S, T> {
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            *this.items = None;
            this.cutter.visit(Cutter::drop_if_deserted);
        }
    }
}

impl<T, S: Source<Item = T, Error = Error>> Window<S, T> {
    fn advance<'c>(
        &mut self,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, T, Error>> {
        self.unlinked.take().inspect(|flag| flag.link_downstream());
        let Some(items) = &mut self.items else { return Poll::Ready(Signal::Complete) };
        loop {
            if let Poll::Ready(signal) = Pin::new(&mut *items).poll_signal(cx, credit) {
                return Poll::Ready(signal);
            }
            ready!(self.cutter.run(Side::Inner, cx, |cutter, cx| {
                if cutter.count != self.number || cutter.open.is_none() {
                    return Poll::Pending;
                }
                let ask = Ask::new(credit.demand().min(cutter.left()), credit.is_open());
                // The input is no inner flux, even if this window is one. A stop reaches the outer
                // source, unless that is gone.
                let stage =
                    if cutter.outer.strong_count() > 0 { cutter.stage } else { credit.stage() };
                ready!(cutter.advance(cx, credit.at_stage(stage), ask));
                let _may_go_on = cutter.cancel_if_deserted(cx, credit);
                Poll::Ready(())
            }));
        }
    }
}

impl<T, S: Source<Item = T, Error = Error>> Source for Window<S, T> {
    type Item = T;
    type Error = Error;

    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        cancel_at_end!(self, cx, credit, self.as_mut().get_mut().advance(cx, credit))
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        *this.items = None;
        this.cutter.run(Side::Inner, cx, |cutter, cx| cutter.cancel_if_deserted(cx, credit))
    }

    fn backlog(&self) -> usize {
        self.items.as_ref().map_or(0, Reader::backlog)
    }
}
