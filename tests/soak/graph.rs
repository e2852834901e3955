//! The edges and stages of one seed's graph, and the stages that it draws from.

use crate::audit::{Promise, Stage};
use crate::ends::{Fickle, Pauses, crash, feed, handler, launch};
use crate::executors::{Places, lasting};
use crate::ledger::{Item, Items, Life, Record, Shared, run_tap, tap};
use creditflow::{
    Dispatcher, Error, Flux, FluxProcessor, Overflow, Publisher, Share, SubmissionPublisher, Var,
    rt,
};
use fastrand::Rng;
use std::convert::identity;
use std::sync::Arc;
use std::time::Duration;

pub struct Graph {
    pub rng: Rng,
    pub places: Places,
    pub life: Arc<Life>,
    pub edges: Vec<(String, Shared<Record>)>,
    pub stages: Vec<Stage>,
    /// Edges that a new task begins to feed from a shared input after every so many items.
    pub handovers: Vec<(usize, usize)>,
    /// How many taps in four let bulk runs through.
    run_taps: u8,
    /// The sources go idle in place of ending, so only a cancel can free them.
    stalls: bool,
    /// The edges that nothing reads yet.
    loose: Vec<Edge>,
}

pub type Edge = (usize, Items);

impl Graph {
    pub fn new(mut rng: Rng, places: Places, life: Arc<Life>) -> Self {
        let (run_taps, stalls) = ([0, 2, 4, 4][rng.usize(..4)], rng.u8(..10) == 0);
        let (edges, stages, handovers, loose) = Default::default();
        Self { rng, places, life, edges, stages, handovers, run_taps, stalls, loose }
    }

    /// Builds and starts a graph with any number of consumers.
    pub fn start(&mut self) {
        for _ in 0..self.rng.usize(1..=7) {
            match self.rng.u8(..15) {
                0..6 => {
                    let input = self.input();
                    let output = self.pipe(input);
                    self.loose.push(output);
                }
                6..8 => self.bridge(),
                8..10 => self.buffer(),
                10..12 => self.hub(),
                12 if !self.stalls => self.var(),
                _ => self.merge(),
            }
        }
        let (dispatcher, running) = Dispatcher::new();
        launch(&lasting(&mut self.rng), running);
        while let Some(edge) = self.loose.pop() {
            self.sink(edge, &dispatcher);
        }
    }

    pub fn size(&mut self) -> usize {
        [1, 1, 2, 3, 8, 256, 1000][self.rng.usize(..7)]
    }

    pub fn count(&mut self) -> usize {
        let most = [3, 40, 40, 700][self.rng.usize(..4)];
        self.rng.usize(..most)
    }

    pub fn pauses(&mut self) -> Pauses {
        Pauses { rng: self.rng.fork(), is_virtual: self.places.time.is_some() }
    }

    fn policy(&mut self) -> Overflow {
        use Overflow::*;
        [Wait, Wait, Wait, DropOldest, DropNewest, Fail][self.rng.usize(..6)]
    }

    fn record(&mut self, name: String) -> (usize, Shared<Record>) {
        let record = Shared::default();
        self.edges.push((name, record.clone()));
        (self.edges.len() - 1, record)
    }

    pub fn edge(&mut self, name: String, items: Items) -> Edge {
        let (edge, record) = self.record(name);
        let tap = if self.rng.u8(..4) < self.run_taps { run_tap } else { tap };
        (edge, tap(items, edge, record, self.life.clone()))
    }

    fn loose_edge(&mut self, name: String, items: Items) -> usize {
        let (edge, items) = self.edge(name, items);
        self.loose.push((edge, items));
        edge
    }

    pub fn stage(
        &mut self,
        name: String,
        inputs: Vec<usize>,
        items: Items,
        promise: Promise,
    ) -> Edge {
        let (output, items) = self.edge(format!("{name} of {inputs:?}"), items);
        self.stages.push(Stage::Pipe { inputs, output, promise });
        (output, items)
    }

    /// A loose edge, or else a new source.
    fn input(&mut self) -> Edge {
        if self.loose.is_empty() {
            self.source();
        }
        self.loose.swap_remove(self.rng.usize(..self.loose.len()))
    }

    fn source(&mut self) {
        let (count, life, mut pauses) = (self.count(), self.life.clone(), self.pauses());
        let items = Flux::iter(0..count).map(move |n| Item::new((usize::MAX, n), &life)).fallible();
        let items = match self.rng.bool() {
            true => items.boxed(),
            false => items.then(move |item| pauses.before(item)).boxed(),
        };
        let items = match self.rng.u8(..8) {
            0 => items.chain(Flux::error(Error::new("injected"))).boxed(),
            1 => items.chain(Flux::just(()).map(|()| -> Item { crash() }).fallible()).boxed(),
            _ if self.stalls => items.chain(Flux::never().fallible()).boxed(),
            _ => items,
        };
        self.loose_edge("source".into(), items);
    }

    /// A stage with one input and one output that loses nothing, and that a stop passes through.
    pub fn pipe(&mut self, (input, items): Edge) -> Edge {
        let (size, place, mut pauses) =
            (self.size(), self.places.pick(&mut self.rng), self.pauses());
        let (executor, limit, wait) = (place.executor, size.min(70), Duration::from_micros(200));
        let (local, items) = (Promise::default(), items.with_window(size));
        let (spawned, unordered) =
            (Promise { mortal: place.mortal, ..local }, Promise { reorders: true, ..local });
        let (call, key) = (move |item| pauses.before(item), |item: &Item| item.label.1 % 3);
        let (name, items, promise) = match self.rng.u8(..16) {
            0..4 => ("hop", items.run_on(executor).boxed(), spawned),
            4 => ("then", items.then(call).boxed(), local),
            5 => ("map_ordered", items.map_ordered(limit, call).boxed(), local),
            6 => ("map_unordered", items.map_unordered(limit, call).boxed(), unordered),
            7 => ("map_by_key", items.map_by_key(limit, key, call).boxed(), unordered),
            8 => {
                ("spawn_ordered", items.spawn_ordered(size.min(4), executor, call).boxed(), spawned)
            }
            9 => ("prefetch", items.prefetch(size).boxed(), local),
            10 => (
                "chunks_timeout",
                items.chunks_timeout(size, wait).flat_map_iter(identity).boxed(),
                local,
            ),
            11 => ("window", items.window(size).flat_map(identity).boxed(), local),
            12 => {
                let windows = items.window_timeout(size, wait);
                ("window_timeout", windows.flat_map_ordered(2, identity).boxed(), local)
            }
            13 => {
                self.handovers.push((self.edges.len(), size.max(8)));
                let hop = move |window: Flux<_>| window.run_on(executor.clone());
                ("window with hops", items.window(size.max(8)).flat_map(hop).boxed(), spawned)
            }
            14 => (
                "group_by",
                items.group_by(3, key, move |_, group| group.take(limit)).boxed(),
                unordered,
            ),
            _ => {
                let groups = items.group_by(3, key, move |_, group| {
                    group.take(size.max(8)).run_on(executor.clone())
                });
                let promise = Promise { reorders: true, fails_fast: place.mortal, ..spawned };
                ("group_by with hops", groups.boxed(), promise)
            }
        };
        self.stage(format!("{name}({size}, {})", place.name), vec![input], items, promise)
    }

    /// A way out to the push traits and back.
    fn bridge(&mut self) {
        let ((input, items), size, place) =
            (self.input(), self.size(), self.places.pick(&mut self.rng));
        let (name, items) = if self.rng.u8(..3) > 0 {
            let publisher = items.into_publisher(place.executor);
            ("bridge", Flux::from_publisher_with_window(size, publisher).boxed())
        } else {
            let processor = FluxProcessor::new(place.executor, |items| items);
            ("processor", items.with_window(size).via_processor(processor).boxed())
        };
        let promise = Promise { mortal: place.mortal, ..Promise::default() };
        let output =
            self.stage(format!("{name}({size}, {})", place.name), vec![input], items, promise);
        self.loose.push(output);
    }

    fn merge(&mut self) {
        let (inputs, mut items): (_, Vec<_>) =
            (0..self.rng.usize(2..=3)).map(|_| self.input()).unzip();
        let merged = match items.len() {
            2 => items.remove(0).merge(items.remove(0)).boxed(),
            _ if self.rng.bool() => Flux::merge_all(items).boxed(),
            _ => Flux::iter(items).fallible().flat_map_unordered(3, |inner| inner).boxed(),
        };
        let promise = Promise { fails_fast: true, ..Promise::default() };
        let output = self.stage("merge".into(), inputs, merged, promise);
        self.loose.push(output);
    }

    fn var(&mut self) {
        let ((input, items), var) = (self.input(), Var::new(None::<Item>));
        let view = if self.rng.bool() { (*var).clone() } else { var.map(Clone::clone) };
        let values = view.flux().filter_map(identity).fallible().boxed();
        let output = self.loose_edge(format!("var of [{input}]"), values);
        self.stages.push(Stage::Latest { input, output });
        launch(
            &self.places.pick(&mut self.rng),
            items.fold((), move |(), item| var.set(Some(item))),
        );
    }

    fn hub(&mut self) {
        let ((input, items), buffer, replay) = (self.input(), self.size(), self.size() - 1);
        let hub = items.share(Share::default().buffer(buffer).replay(replay));
        for reader in 0..self.rng.usize(1..=3) {
            let (late, hub) = (reader > 0 && self.rng.bool(), hub.clone());
            let items =
                if late { Flux::defer(move || hub.flux()).boxed() } else { hub.flux().boxed() };
            let name = format!("hub(buffer {buffer}, replay {replay}, late {late})");
            let output =
                self.stage(name, vec![input], items, Promise { late, ..Promise::default() });
            self.loose.push(output);
        }
    }

    /// A channel or a `SubmissionPublisher`, with one or two producers.
    fn buffer(&mut self) {
        let feeds: Vec<_> = (0..self.rng.usize(1..=2)).map(|_| self.input()).collect();
        let inputs: Vec<_> = feeds.iter().map(|(edge, _)| *edge).collect();
        let lanes = [1, 1, 2, 3][self.rng.usize(..4)];
        let lanes: Vec<_> = (0..lanes).map(|_| (self.size(), self.policy())).collect();
        let (emitter, readers) = if let [(capacity, overflow)] = lanes[..] {
            let (emitter, reader) = Flux::channel(capacity, overflow);
            (emitter, vec![reader])
        } else {
            let publisher = SubmissionPublisher::new();
            let readers =
                lanes.iter().map(|(size, overflow)| publisher.flux_with(*size, *overflow));
            ((*publisher).clone(), readers.collect())
        };
        let outputs = readers.into_iter().zip(lanes).map(|(reader, lane)| {
            (self.loose_edge(format!("buffer{lane:?} of {inputs:?}"), reader.boxed()), lane.1)
        });
        let (outputs, receipts) = (outputs.collect(), Shared::default());
        for (_, items) in feeds {
            let feeding = feed(items, emitter.clone(), receipts.clone(), self.rng.fork());
            launch(&self.places.pick(&mut self.rng), feeding);
        }
        self.stages.push(Stage::Buffer { inputs, outputs, receipts });
    }

    fn sink(&mut self, (input, items): Edge, dispatcher: &Dispatcher) {
        let (place, mut pauses) = (self.places.pick(&mut self.rng), self.pauses());
        let quit_at = if self.rng.u8(..4) == 0 { self.rng.usize(..30) } else { usize::MAX };
        let kind = self.rng.u8(..5);
        if self.stalls {
            // The system clock outlives a runtime that is shut down.
            let limit = Duration::from_micros(self.rng.u64(..2000));
            launch(&place, rt::with_clock(rt::SystemClock, rt::timeout(limit, items.drain())));
        } else if kind == 0 {
            launch(&place, items.take(quit_at).for_each(move |_| pauses.before(())));
        } else if kind == 1 {
            launch(&place, items.take(quit_at).drain());
        } else if kind == 2 {
            let (output, record) = self.record(format!("handler of [{input}]"));
            self.stages.push(Stage::Pipe {
                inputs: vec![input],
                output,
                promise: Promise::default(),
            });
            dispatcher
                .register(items, handler(record, quit_at, Item::new((output, 0), &self.life)));
        } else {
            let (output, record) = self.record(format!("subscriber({}) of [{input}]", place.name));
            let promise = Promise { mortal: place.mortal, ..Promise::default() };
            self.stages.push(Stage::Pipe { inputs: vec![input], output, promise });
            let subscriber =
                Fickle::new(self.rng.fork(), quit_at, record, Item::new((output, 0), &self.life));
            items.into_publisher(place.executor).subscribe(Box::new(subscriber));
        }
    }
}
