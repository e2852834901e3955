//! Consecutive sub-sources. The outer source and the open window share the input, so either can be
//! read while the other is left alone or dropped.

use super::take_turns::{Side, TwoSides};
use crate::core::Error;
use crate::operator::input::emit_held;
use crate::operator::prelude::*;
use crate::queue::fanout::{Overflow, QueueSender, Reader};
use crate::rt::Alarm;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

struct Cutter<S, T> {
    input: Pin<Box<Input<S, Error>>>,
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
    /// One side waits for an item, so a closed poll by the other must not take its place.
    waiting: Option<Ask>,
    alarm: Alarm,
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
        if self.outer.strong_count() == 0 {
            self.input.set(Input::Ended);
        }
    }
}

impl<T, S: Source<Item = T, Error = Error>> Cutter<S, T> {
    /// Moves one item into a window, or closes one.
    fn advance(&mut self, cx: &mut Context<'_>, credit: Credit<'_>, ask: Ask) -> Poll<()> {
        if let Some(wait) = self.wait.filter(|_| self.open.is_some())
            && self.alarm.poll_wait(cx, &mut self.since, wait).is_ready()
        {
            self.close(Ok(()));
            return Poll::Ready(());
        }
        let ask = self.waiting.filter(|_| !ask.is_open()).unwrap_or(ask);
        let pulled = self.input.as_mut().pull(cx, credit, ask);
        self.waiting = (pulled.is_pending() && ask.is_open()).then_some(ask);
        let Some(item) = ready!(pulled) else {
            let end = self.input.as_mut().finish();
            self.close(end.clone());
            end.unwrap_or_else(|error| self.input.as_mut().fail(error));
            return Poll::Ready(());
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

pub struct Windows<S, T>(Arc<TwoSides<Cutter<S, T>>>, Option<Arc<()>>);

impl<S, T> Windows<S, T> {
    pub fn new(source: Option<S>, size: usize, wait: Option<Duration>) -> Self {
        let alive = Arc::new(());
        Self(
            TwoSides::new(Cutter {
                input: Box::pin(Input::new(source)),
                size,
                wait,
                open: None,
                since: None,
                count: 0,
                unsent: None,
                outer: Arc::downgrade(&alive),
                waiting: None,
                alarm: Alarm::default(),
            }),
            Some(alive),
        )
    }
}

impl<T, S: Source<Item = T, Error = Error>> Source for Windows<S, T> {
    type Item = Window<S, T>;
    type Error = Error;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let polled = self.0.run(Side::Outer, cx, |cutter, cx| {
            loop {
                if let Some(Signal::Next(items, token)) =
                    emit_held::<_, ()>(&mut cutter.unsent, credit)
                {
                    let window = Window { items, number: cutter.count, cutter: self.0.clone() };
                    return Poll::Ready(Signal::Next(window, token));
                }
                if !cutter.input.is_live() {
                    let all_sent = cutter.unsent.is_none();
                    return if all_sent { cutter.input.as_mut().poll_end() } else { Poll::Pending };
                }
                let wanted =
                    credit.demand().saturating_mul(cutter.size).saturating_add(cutter.left());
                ready!(cutter.advance(cx, credit, Ask::new(wanted, credit.is_open())));
                if cutter.unsent.is_none() {
                    ready!(credit.spend(cx));
                }
            }
        });
        polled.unwrap_or(Poll::Pending)
    }

    fn backlog(&self) -> usize {
        self.0.visit(|cutter| cutter.input.backlog()).unwrap_or(0)
    }
}

impl<S, T> Drop for Windows<S, T> {
    fn drop(&mut self) {
        self.1 = None;
        self.0.visit(|cutter| {
            if cutter.open.as_ref().is_none_or(|(window, _)| window.0.readers() == 0) {
                cutter.close(Ok(()));
            }
        });
    }
}

pub struct Window<S, T> {
    items: Reader<T>,
    number: u64,
    cutter: Arc<TwoSides<Cutter<S, T>>>,
}

impl<T, S: Source<Item = T, Error = Error>> Source for Window<S, T> {
    type Item = T;
    type Error = Error;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.get_mut();
        loop {
            if let Poll::Ready(signal) = Pin::new(&mut this.items).poll_signal(cx, credit) {
                return Poll::Ready(signal);
            }
            let advanced = this.cutter.run(Side::Inner, cx, |cutter, cx| {
                if cutter.count != this.number || cutter.open.is_none() {
                    return Poll::Pending;
                }
                let wanted = credit.demand().min(cutter.left());
                cutter.advance(cx, credit, Ask::new(wanted, credit.is_open()))
            });
            ready!(advanced.unwrap_or(Poll::Pending));
        }
    }

    fn backlog(&self) -> usize {
        self.items.backlog()
    }
}
