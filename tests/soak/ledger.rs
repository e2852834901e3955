//! Items that count their copies, and taps that record what crosses each edge of a graph.

use creditflow::operator::{Step, Verdict};
use creditflow::{BoxFlux, Credit, Error, ErrorKind, Flux, Signal, Source};
use std::cell::Cell;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, ready};

pub type Items = BoxFlux<'static, Item, Error>;

/// The last edge that an item crossed, and its place in that edge's order.
pub type Label = (usize, usize);

#[derive(Default)]
pub struct Census {
    pub made: AtomicU64,
    pub destroyed: AtomicU64,
    /// How often an item crossed an edge in a bulk run.
    pub in_runs: AtomicU64,
}

/// Held by every item and every tap. The graph is over when the last one is gone.
pub struct Life {
    pub census: Arc<Census>,
    pub _alive: mpsc::Sender<()>,
}

pub struct Item {
    /// The label that it was made with.
    pub origin: Label,
    pub label: Label,
    life: Arc<Life>,
}

impl Item {
    pub fn new(label: Label, life: &Arc<Life>) -> Self {
        life.census.made.fetch_add(1, Ordering::Relaxed);
        Self { origin: label, label, life: life.clone() }
    }
}

impl Clone for Item {
    fn clone(&self) -> Self {
        let mut copy = Self::new(self.origin, &self.life);
        copy.label = self.label;
        copy
    }
}

impl Drop for Item {
    fn drop(&mut self) {
        self.life.census.destroyed.fetch_add(1, Ordering::Relaxed);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum End {
    #[default]
    Open,
    Completed,
    Failed(ErrorKind),
    /// A panic unwound through the edge.
    Unwound,
    Cancelled,
    /// One of the two above, which a tap that lets runs through cannot tell apart.
    Dropped,
}

#[derive(Clone, Default)]
pub struct Record {
    /// The label that each item arrived with.
    pub seen: Vec<Label>,
    pub end: End,
}

impl Record {
    fn note(&mut self, edge: usize, item: &mut Item) {
        let label = (edge, self.seen.len());
        self.seen.push(std::mem::replace(&mut item.label, label));
    }

    /// The first end counts.
    pub fn close(&mut self, end: End) {
        if self.end == End::Open {
            self.end = end;
        }
    }
}

pub type Shared<T> = Arc<Mutex<T>>;

/// A source written by hand, which forces single polls.
struct Tap {
    input: Items,
    edge: usize,
    record: Shared<Record>,
    _life: Arc<Life>,
}

pub fn tap(input: Items, edge: usize, record: Shared<Record>, life: Arc<Life>) -> Items {
    Flux::from_source(Tap { input, edge, record, _life: life }).boxed()
}

impl Source for Tap {
    type Item = Item;
    type Error = Error;

    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, Item, Error>> {
        let before = std::mem::replace(&mut self.record.lock().unwrap().end, End::Unwound);
        assert_eq!(before, End::Open, "edge {} was polled after its end", self.edge);
        let polled = Pin::new(&mut self.input).poll_signal(cx, credit);
        let mut record = self.record.lock().unwrap();
        record.end = End::Open;
        let mut signal = ready!(polled);
        match &mut signal {
            Signal::Next(item, _) => record.note(self.edge, item),
            Signal::Error(error) => record.end = End::Failed(error.kind()),
            Signal::Complete => record.end = End::Completed,
        }
        Poll::Ready(signal)
    }

    fn poll_cancel(mut self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        Pin::new(&mut self.input).poll_cancel(cx, credit)
    }

    fn backlog(&self) -> usize {
        self.input.backlog()
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.record.lock().unwrap().close(End::Cancelled);
    }
}

/// A step, which lets bulk runs through.
struct RunTap {
    edge: usize,
    record: Shared<Record>,
    life: Arc<Life>,
    /// The driver asks `will_skip` before each single poll, and never in a run.
    was_polled_singly: Cell<bool>,
}

pub fn run_tap(input: Items, edge: usize, record: Shared<Record>, life: Arc<Life>) -> Items {
    let failed = record.clone();
    input
        .inspect_err(move |error| failed.lock().unwrap().close(End::Failed(error.kind())))
        .step(RunTap { edge, record, life, was_polled_singly: Cell::new(false) })
        .boxed()
}

impl Step<Item, Error> for RunTap {
    type Item = Item;

    fn item(&mut self, mut item: Item) -> Verdict<Item, Error> {
        self.life
            .census
            .in_runs
            .fetch_add((!self.was_polled_singly.take()).into(), Ordering::Relaxed);
        self.record.lock().unwrap().note(self.edge, &mut item);
        Verdict::Emit(item)
    }

    fn will_skip(&self) -> usize {
        self.was_polled_singly.set(true);
        0
    }

    fn complete(&mut self) -> Result<(), Error> {
        self.record.lock().unwrap().close(End::Completed);
        Ok(())
    }
}

impl Drop for RunTap {
    fn drop(&mut self) {
        self.record.lock().unwrap().close(End::Dropped);
    }
}
