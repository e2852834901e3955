use super::state::{HopState, Outcome};
use crate::core::sync::{Ordering, WakerCell, fence};
use crate::core::{Budget, Error, can_run, catch, counting_down, demand_left};
use crate::operator::input::deadlines;
use crate::operator::prelude::*;
use crate::operator::time_slice::TimeSlice;
use crate::queue::ring::Tx;
use std::sync::Arc;

pin_project! {
    /// The producer's task. The source is dropped before the sender tells of the end, unless it has
    /// a grace. Then the task stays to watch that for the consumer.
    pub struct Producer<S, T, E> {
        #[pin]
        input: Input<S, E>,
        sender: Sender<T, E>,
    }
}

struct Sender<T, E> {
    state: Arc<HopState<E>>,
    items: Tx<T>,
    sent: u64,
    window: u64,
    /// Whether to fence after each item.
    may_block: bool,
    slice: TimeSlice,
}

impl<T, E, S: Source<Item = T, Error = E>> Producer<S, T, E> {
    pub fn new(
        source: S,
        state: Arc<HopState<E>>,
        items: Tx<T>,
        window: usize,
        may_block: bool,
    ) -> Self {
        let sender = Sender {
            state,
            items,
            sent: 0,
            window: window as u64,
            may_block,
            slice: TimeSlice::LOOSE,
        };
        Self { input: Input::new(Some(source)), sender }
    }

    pub fn backlog(&self) -> usize {
        self.input.backlog()
    }

    fn advance(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        crate::rt::yield_to_page!(cx, this.sender.slice.page);
        let (mut input, sender, budget) = (this.input, this.sender, Budget::full());
        if input.is_live() {
            // The consumer must know of a grace before it has an item that it could stall on.
            if sender.sent == 0 && deadlines(input.as_mut()).has_grace {
                sender.state.has_grace.store(true, Ordering::Relaxed);
            }
            sender.pump(input.as_mut(), cx, budget.credit());
            sender.state.reports.collect(&budget);
        }
        let state = &*sender.state;
        let mut visit = Deadlines { waker: Some(cx.waker()), ..Deadlines::default() };
        input.as_mut().visit_deadlines(&mut visit);
        let is_stopping = StopStage::ALL[state.stage.load(Ordering::Relaxed)].is_draining();
        if (is_stopping || visit.is_overdue) && !state.is_overdue.load(Ordering::Relaxed) {
            let backlog = input.backlog();
            // A hop downstream includes this count in its own, and must take that again.
            if state.backlog.swap(backlog, Ordering::Relaxed) != backlog {
                state.ending.reader.notify();
            }
        }
        if visit.has_grace && !state.has_grace.swap(true, Ordering::Relaxed) {
            state.ending.reader.notify();
        }
        if visit.is_overdue {
            state.is_overdue.store(true, Ordering::Release);
            state.terminal.notify();
        }
        if input.is_live() {
            return Poll::Pending;
        }
        if !state.ending.is_set() {
            visit.timed_out.inspect(|limit| _ = state.timed_out.set(*limit));
            let end = input.as_mut().take_end();
            if !visit.has_grace {
                input.drop_source();
            }
            state.ending.set(Ok(end));
        }
        if !visit.has_grace || visit.is_overdue {
            return Poll::Ready(());
        }
        state.producer.watch(cx.waker(), || state.is_dropped.load(Ordering::Relaxed).then_some(()))
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Future for Producer<S, T, E> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let cleanup = self.sender.state.cleanup.clone();
        let polled = cleanup.enter(|| catch(|| self.as_mut().advance(cx)));
        if matches!(polled, Ok(Poll::Pending)) {
            return Poll::Pending;
        }
        let this = self.project();
        let dropped = catch(|| this.input.drop_source());
        if let Err(panic) = polled.and(dropped) {
            this.sender.end(Err(panic));
        }
        Poll::Ready(())
    }
}

impl<E> HopState<E> {
    /// The count up to which to send, the target, and the stage of a graceful stop.
    fn terms(&self, window: u64) -> (u64, u64, StopStage) {
        let target = self.target.load(Ordering::Relaxed);
        let limit = self.taken.load(Ordering::Relaxed).saturating_add(window).min(target);
        (limit, target, StopStage::ALL[self.stage.load(Ordering::Relaxed)])
    }
}

impl<T, E> Sender<T, E> {
    /// Sends until the input waits or has ended.
    #[inline]
    fn pump<S>(
        &mut self,
        mut input: Pin<&mut Input<S, E>>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
    ) where
        S: Source<Item = T, Error = E>,
    {
        let Self { state, items, sent, window, may_block, slice } = self;
        let (state, window, may_block, sent_before) = (&**state, *window, *may_block, *sent);
        if !may_block {
            state.is_unfenced.store(true, Ordering::Relaxed);
            fence(Ordering::SeqCst);
        }
        let mut send_all = |cx: &mut Context<'_>| loop {
            let terms @ (limit, target, stage) = state.terms(window);
            let credit = credit.at_stage(stage);
            let source =
                input.as_mut().reading().filter(|_| !state.cancelled.load(Ordering::Relaxed));
            let Some(source) = source else { break input.as_mut().poll_cancel(cx, credit) };
            // The source is polled closed only if fresh terms leave no room.
            let ask = Ask::new(demand_left(*sent, target), *sent < limit);
            let room = items.make_room(demand_left(*sent, limit));
            let (run, count) =
                send(source, items, room, (&state.ending.reader, may_block), cx, credit, ask);
            *sent += count as u64;
            if count > 0 {
                state.ending.reader.notify_unfenced();
            }
            match run {
                Run::Ended(end) => {
                    input.as_mut().set_ended(end);
                    break Poll::Ready(());
                }
                Run::Paused => ready!(credit.spend(cx)),
                Run::Waiting if credit.is_spent() => ready!(credit.spend(cx)),
                Run::Waiting => {
                    state.producer.register(cx.waker());
                    if state.terms(window) == terms && !state.cancelled.load(Ordering::Relaxed) {
                        break Poll::Pending;
                    }
                    ready!(credit.spend(cx));
                }
            }
        };
        let _in_input = slice.poll_with(cx, credit, 8192, &mut send_all, Poll::is_pending);
        if !may_block {
            state.is_unfenced.store(false, Ordering::Release);
            if *sent > sent_before {
                state.ending.reader.notify();
            }
        }
    }

    fn end(&mut self, outcome: Outcome<E>) {
        self.state.backlog.store(0, Ordering::Relaxed);
        self.state.ending.set(outcome);
    }
}

/// Pushes up to `room` items, and stops early when the consumer waits. Gives their number.
// A function of its own, with no call in its loop, so that all it needs stays in registers.
#[inline(never)]
fn send<S: Source>(
    source: Pin<&mut S>,
    items: &mut Tx<S::Item>,
    room: usize,
    (consumer, fences): (&WakerCell, bool),
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    ask: Ask,
) -> (Run<S::Error>, usize) {
    let (mut left, mut items) = (room, items.lend());
    let mut push = inlined(
        #[inline(always)]
        |item| {
            items.push(item);
            left -= 1;
            if fences {
                fence(Ordering::SeqCst);
            }
            left > 0 && !consumer.is_registered()
        },
    );
    // With no fence in it, the loop of a run compiles to much faster code.
    let run = if can_run::<S>(ask) && !fences {
        source.poll_run(cx, credit.for_run(), &mut push)
    } else {
        counting_down(source, cx, credit, ask, &mut push)
    };
    (run, room - left)
}

impl<T, E> Drop for Sender<T, E> {
    fn drop(&mut self) {
        self.state.producer.forget();
        if !self.state.ending.is_set() {
            self.end(Err(Error::task_dropped()));
        }
    }
}
