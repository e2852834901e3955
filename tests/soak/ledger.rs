//! Items that count their copies, and taps that record what crosses each edge of a graph.

use creditflow::{BoxFlux, Credit, Error, ErrorKind, Flux, Signal, Source};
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
}

/// Held by every item and every tap. The graph is over when the last one is gone.
pub struct Life {
    pub census: Arc<Census>,
    pub _alive: mpsc::Sender<()>,
}

pub struct Item {
    pub label: Label,
    life: Arc<Life>,
}

impl Item {
    pub fn new(label: Label, life: &Arc<Life>) -> Self {
        life.census.made.fetch_add(1, Ordering::Relaxed);
        Self { label, life: life.clone() }
    }
}

impl Clone for Item {
    fn clone(&self) -> Self {
        Self::new(self.label, &self.life)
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
}

#[derive(Clone, Default)]
pub struct Record {
    /// The label that each item arrived with.
    pub seen: Vec<Label>,
    pub end: End,
}

pub type Shared<T> = Arc<Mutex<T>>;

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
            Signal::Next(item, _) => {
                let label = (self.edge, record.seen.len());
                record.seen.push(std::mem::replace(&mut item.label, label));
            }
            Signal::Error(error) => record.end = End::Failed(error.kind()),
            Signal::Complete => record.end = End::Completed,
        }
        Poll::Ready(signal)
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        let mut record = self.record.lock().unwrap();
        if record.end == End::Open {
            record.end = End::Cancelled;
        }
    }
}
