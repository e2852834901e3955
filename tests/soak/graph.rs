//! Builds the graph of one seed, runs it, and has it audited.

use crate::audit::{Promise, Stage, Totals};
use crate::ends::{Fickle, crash, feed, launch, pause};
use crate::executors::Places;
use crate::ledger::{Census, Item, Items, Life, Record, Shared, tap};
use creditflow::{Error, Flux, FluxProcessor, Overflow, Publisher, Share, SubmissionPublisher, rt};
use fastrand::Rng;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::Duration;

struct Graph {
    rng: Rng,
    places: Places,
    life: Arc<Life>,
    /// The sources go idle in place of ending, so only a cancel can free them.
    stalls: bool,
    /// The edges that nothing reads yet.
    loose: Vec<(usize, Items)>,
    edges: Vec<(String, Shared<Record>)>,
    stages: Vec<Stage>,
}

pub fn run(seed: u64, deadline: Duration, totals: &mut Totals) -> Result<(), String> {
    let mut rng = Rng::with_seed(seed);
    let (alive, over) = mpsc::channel();
    let census = Arc::<Census>::default();
    let mut graph = Graph {
        places: if rng.u8(..5) == 0 { Places::with_shutdown(&mut rng) } else { Places::default() },
        life: Arc::new(Life { census: census.clone(), _alive: alive }),
        stalls: rng.u8(..10) == 0,
        rng,
        loose: Vec::new(),
        edges: Vec::new(),
        stages: Vec::new(),
    };
    graph.build();

    let Graph { mut rng, places, life, edges, stages, .. } = graph;
    if places.has_shutdown() {
        std::thread::sleep(Duration::from_micros(rng.u64(..1500)));
    }
    drop((places, life));
    let hung = over.recv_timeout(deadline) == Err(mpsc::RecvTimeoutError::Timeout);

    let records: Vec<_> = edges.iter().map(|(_, record)| record.lock().unwrap().clone()).collect();
    let made = census.made.load(Ordering::Relaxed);
    let destroyed = census.destroyed.load(Ordering::Relaxed);
    totals.graphs += 1;
    totals.destroyed += destroyed;
    let verdict = if hung || made != destroyed {
        Err(format!("a hang or a leak: {made} items made, {destroyed} destroyed"))
    } else {
        stages.iter().try_for_each(|stage| stage.audit(&records, totals))
    };
    verdict.map_err(|fault| {
        let lines = edges.iter().zip(&records).enumerate().map(|(edge, ((name, _), record))| {
            format!("\n  edge {edge}: {name}: {} items, {:?}", record.seen.len(), record.end)
        });
        fault + &lines.collect::<String>()
    })
}

impl Graph {
    fn build(&mut self) {
        for _ in 0..self.rng.usize(1..=7) {
            match self.rng.u8(..12) {
                0..6 => self.pipe(),
                6..8 => self.buffer(),
                8..10 => self.hub(),
                _ => self.merge(),
            }
        }
        while let Some((edge, items)) = self.loose.pop() {
            self.sink(edge, items);
        }
    }

    fn size(&mut self) -> usize {
        [1, 1, 2, 3, 8, 256, 1000][self.rng.usize(..7)]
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

    fn edge(&mut self, name: String, items: Items) -> usize {
        let (edge, record) = self.record(name);
        self.loose.push((edge, tap(items, edge, record, self.life.clone())));
        edge
    }

    fn stage(&mut self, name: String, inputs: Vec<usize>, items: Items, promise: Promise) {
        let output = self.edge(format!("{name} of {inputs:?}"), items);
        self.stages.push(Stage::Pipe { inputs, output, promise });
    }

    /// A loose edge, or else a new source.
    fn input(&mut self) -> (usize, Items) {
        if self.loose.is_empty() {
            self.source();
        }
        self.loose.swap_remove(self.rng.usize(..self.loose.len()))
    }

    fn source(&mut self) {
        let most = [3, 40, 40, 700][self.rng.usize(..4)];
        let (count, life, mut rng) = (self.rng.usize(..most), self.life.clone(), self.rng.fork());
        let items = Flux::iter(0..count).map(move |_| Item::new((usize::MAX, 0), &life)).fallible();
        let items = match self.rng.bool() {
            true => items.boxed(),
            false => items.then(move |item| after(rng.u8(..), item)).boxed(),
        };
        let items = match self.rng.u8(..8) {
            0 => items.chain(Flux::error(Error::new("injected"))).boxed(),
            1 => items.chain(Flux::just(()).map(|()| -> Item { crash() }).fallible()).boxed(),
            _ if self.stalls => items.chain(Flux::never().fallible()).boxed(),
            _ => items,
        };
        self.edge("source".into(), items);
    }

    fn pipe(&mut self) {
        let ((input, items), size) = (self.input(), self.size());
        let (place, mut rng) = (self.places.pick(&mut self.rng), self.rng.fork());
        let (executor, limit) = (place.executor, size.min(70));
        let (local, items) = (Promise::default(), items.with_window(size));
        let spawned = Promise { mortal: place.mortal, ..local };
        let call = move |item| after(rng.u8(..), item);
        let (name, items, promise) = match self.rng.u8(..10) {
            0..3 => ("hop", items.run_on(executor).boxed(), spawned),
            3..5 => {
                let publisher = items.into_publisher(executor);
                ("bridge", Flux::from_publisher_with_window(size, publisher).boxed(), spawned)
            }
            5 => {
                let processor = FluxProcessor::new(executor, |items| items);
                ("processor", items.via_processor(processor).boxed(), spawned)
            }
            6 => ("map_ordered", items.map_ordered(limit, call).boxed(), local),
            7 => {
                let promise = Promise { reorders: true, ..local };
                ("map_unordered", items.map_unordered(limit, call).boxed(), promise)
            }
            8 => {
                ("spawn_ordered", items.spawn_ordered(size.min(4), executor, call).boxed(), spawned)
            }
            _ => ("prefetch", items.prefetch(size).boxed(), local),
        };
        self.stage(format!("{name}({size}, {})", place.name), vec![input], items, promise);
    }

    fn merge(&mut self) {
        let (inputs, mut items): (_, Vec<_>) =
            (0..self.rng.usize(2..=3)).map(|_| self.input()).unzip();
        let merged = match items.len() {
            2 => items.remove(0).merge(items.remove(0)).boxed(),
            _ if self.rng.bool() => Flux::merge_all(items).boxed(),
            _ => Flux::iter(items).fallible().flat_map_unordered(3, |inner| inner).boxed(),
        };
        self.stage(
            "merge".into(),
            inputs,
            merged,
            Promise { fails_fast: true, ..Promise::default() },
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
            self.stage(name, vec![input], items, Promise { late, ..Promise::default() });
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
            (self.edge(format!("buffer{lane:?} of {inputs:?}"), reader.boxed()), lane.1)
        });
        let (outputs, receipts) = (outputs.collect(), Shared::default());
        for (_, items) in feeds {
            let feeding = feed(items, emitter.clone(), receipts.clone(), self.rng.fork());
            launch(&self.places.pick(&mut self.rng), feeding);
        }
        self.stages.push(Stage::Buffer { inputs, outputs, receipts });
    }

    fn sink(&mut self, input: usize, items: Items) {
        let (place, mut rng) = (self.places.pick(&mut self.rng), self.rng.fork());
        let quit_at = if self.rng.u8(..4) == 0 { self.rng.usize(..30) } else { usize::MAX };
        if self.stalls {
            // The system clock outlives a runtime that is shut down.
            let limit = Duration::from_micros(self.rng.u64(..2000));
            launch(&place, rt::with_clock(rt::SystemClock, rt::timeout(limit, items.drain())));
        } else if self.rng.bool() {
            launch(&place, items.take(quit_at).for_each(move |_| pause(rng.u8(..))));
        } else {
            let (output, record) = self.record(format!("subscriber({}) of [{input}]", place.name));
            let promise = Promise { mortal: place.mortal, ..Promise::default() };
            self.stages.push(Stage::Pipe { inputs: vec![input], output, promise });
            let subscriber = Fickle::new(rng, quit_at, record, Item::new((output, 0), &self.life));
            items.into_publisher(place.executor).subscribe(Box::new(subscriber));
        }
    }
}

async fn after<T>(dice: u8, value: T) -> T {
    pause(dice).await;
    value
}
