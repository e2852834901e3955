//! Graphs that lead to one terminal, which a graceful stop, `take` or an error ends.
//!
//! A grace runs out only on virtual time, where no item is between two threads when it is counted.

use crate::accounts::{Accounts, Ending, Plan, Resource, State};
use crate::audit::Promise;
use crate::ends::launch;
use crate::graph::{Edge, Graph};
use crate::ledger::{Item, Items, Shared};
use creditflow::{Error, Flux, Overflow, Share, rt};
use futures::FutureExt;
use std::convert::identity;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub struct Tree<'a> {
    graph: &'a mut Graph,
    accounts: Shared<Accounts>,
    /// Then the sources never end of themselves.
    stops: bool,
}

impl<'a> Tree<'a> {
    pub fn start(graph: &'a mut Graph) -> Shared<Accounts> {
        let (is_virtual, rng) = (graph.places.time.is_some(), &mut graph.rng);
        let after = Duration::from_micros(rng.u64(..2000));
        // No other timer is due at an odd nanosecond, so the graph is at rest then.
        let short = Duration::from_nanos(1000 * rng.u64(..2000) + 1);
        let ending = match rng.u8(..6) {
            0 => Ending::Take(rng.usize(1..30)),
            1 => Ending::FailAt(rng.usize(..30)),
            2..5 if is_virtual => Ending::Stop { after, grace: short },
            _ => Ending::Stop { after, grace: Duration::MAX },
        };
        let plan = Plan { ending, is_virtual, has_zip: false, has_hub: false };
        let (accounts, stops) =
            (Arc::new(Mutex::new(Accounts::new(plan))), matches!(ending, Ending::Stop { .. }));
        let depth = rng.u8(1..=4);
        let mut tree = Self { graph, accounts, stops };
        let (_, items) = tree.branch(depth);
        tree.terminal(items, ending);
        tree.accounts
    }

    fn terminal(&mut self, items: Items, ending: Ending) {
        let items =
            match ending {
                Ending::Stop { after, grace } => items.stop_on(rt::sleep(after), grace).boxed(),
                Ending::Take(count) => items.take(count).boxed(),
                Ending::FailAt(place) => items
                    .try_map(move |item| {
                        if item.label.1 < place { Ok(item) } else { Err(Error::new("injected")) }
                    })
                    .boxed(),
            };
        let (accounts, mut pauses) = (self.accounts.clone(), self.graph.pauses());
        let deliver = move |item: Item| _ = accounts.lock().unwrap().delivered.insert(item.origin);
        let terminal = match self.graph.rng.bool() {
            true => items.fold((), move |(), item| deliver(item)).boxed(),
            false => items.map(deliver).for_each(move |()| pauses.before(())).boxed(),
        };
        let (accounts, life) = (self.accounts.clone(), self.graph.life.clone());
        launch(&self.graph.places.pick(&mut self.graph.rng), async move {
            let end = terminal.await;
            accounts.lock().unwrap().returned(end);
            drop(life);
        });
    }

    fn branch(&mut self, depth: u8) -> Edge {
        let Some(depth) = depth.checked_sub(1) else { return self.source() };
        let (first_edge, input) = (self.graph.edges.len(), self.branch(depth));
        let output = match self.graph.rng.u8(..12) {
            0..5 => self.graph.pipe(input),
            5..7 => self.resource(first_edge, input),
            7 => self.paced(input),
            8..10 => self.diamond(input),
            _ => {
                let other = self.branch(depth);
                let kind = self.graph.rng.u8(..6);
                self.join(kind, [input, other])
            }
        };
        let handovers = std::mem::take(&mut self.graph.handovers);
        let resources = &mut self.accounts.lock().unwrap().resources;
        let upstream = resources.iter_mut().filter(|resource| resource.upstream.end >= first_edge);
        upstream.for_each(|resource| resource.handovers.extend(&handovers));
        output
    }

    /// A channel, or calls. An item is accepted when its `submit` succeeds or its call starts.
    fn source(&mut self) -> Edge {
        let (edge, count, mut pauses) =
            (self.graph.edges.len(), self.graph.count(), self.graph.pauses());
        let (accounts, life) = (self.accounts.clone(), self.graph.life.clone());
        let accept = move |n| _ = accounts.lock().unwrap().accepted.insert((edge, n));
        if self.graph.rng.bool() {
            let calls = Flux::iter(0..count).fallible().then(move |n| {
                accept(n);
                pauses.before(Item::new((edge, n), &life))
            });
            let items = match self.graph.rng.u8(..4) {
                _ if self.stops => calls.chain(Flux::never().fallible()).boxed(),
                0 => calls.chain(Flux::error(Error::new("injected"))).boxed(),
                _ => calls.boxed(),
            };
            return self.graph.edge("calls".into(), items);
        }
        let (size, stops) = (self.graph.size(), self.stops);
        let (emitter, items) = Flux::channel(size, Overflow::Wait);
        launch(&self.graph.places.pick(&mut self.graph.rng), async move {
            for n in 0..count {
                if emitter.submit(pauses.before(Item::new((edge, n), &life)).await).await.is_err() {
                    break;
                }
                accept(n);
            }
            if stops {
                emitter.cancelled().await;
            }
            emitter.finish();
        });
        self.graph.edge(format!("channel({size})"), items.boxed())
    }

    fn resource(&mut self, first_edge: usize, (input, items): Edge) -> Edge {
        let upstream = first_edge..self.graph.edges.len();
        let index = {
            let resources = &mut self.accounts.lock().unwrap().resources;
            resources.push(Resource { upstream, ..Resource::default() });
            resources.len() - 1
        };
        let (place, pause) =
            (self.graph.places.pick(&mut self.graph.rng), self.graph.pauses().before(()));
        let (accounts, life) = (self.accounts.clone(), self.graph.life.clone());
        let change = move |from, to| {
            let before =
                std::mem::replace(&mut accounts.lock().unwrap().resources[index].state, to);
            assert_eq!(before, from, "a resource is acquired once and released once");
        };
        let (accounts, acquire) = (self.accounts.clone(), change.clone());
        let release = move |_| async move {
            accounts.lock().unwrap().begin_release(index);
            pause.await;
            futures_lite::future::yield_now().await;
            change(State::Releasing, State::Released);
            drop(life);
        };
        // It counts as acquired from the first demand, or else from the first item, since a look at
        // the demand stops bulk runs. One that was never acquired is released too.
        let mut acquire = Some(acquire);
        let mut acquire =
            move || acquire.take().map_or((), |change| change(State::Unused, State::Acquired));
        let items = match self.graph.rng.bool() {
            true => items.inspect_demand(move |_| acquire()).boxed(),
            false => items.inspect(move |_| acquire()).boxed(),
        };
        let items = items.finally_async(place.executor, release);
        self.graph.stage(
            format!("resource({})", place.name),
            vec![input],
            items.boxed(),
            Promise::default(),
        )
    }

    /// Zipped with a flux that accepts nothing, which must go on for as long as it is needed.
    fn paced(&mut self, (input, items): Edge) -> Edge {
        let (name, pace) = match self.graph.places.time {
            Some(_) => ("interval", Flux::interval(Duration::from_micros(50)).fallible().boxed()),
            None => ("iter", Flux::iter(0..).fallible().boxed()),
        };
        let items = match self.graph.rng.bool() {
            true => items.zip(pace).map(|(item, _)| item).boxed(),
            false => pace.zip(items).map(|(_, item)| item).boxed(),
        };
        self.graph.stage(format!("zip with {name}"), vec![input], items, Promise::default())
    }

    /// Two readers of one hub, which meet again.
    fn diamond(&mut self, (input, items): Edge) -> Edge {
        self.accounts.lock().unwrap().plan.has_hub = true;
        let buffer = self.graph.size();
        let hub = items.share(Share::default().buffer(buffer));
        let readers = [(); 2].map(|()| {
            let reader =
                self.graph.edge(format!("hub(buffer {buffer}) of [{input}]"), hub.flux().boxed());
            if self.graph.rng.bool() {
                return reader;
            }
            let piped = self.graph.pipe(reader);
            self.graph.handovers.push((piped.0, usize::MAX));
            piped
        });
        // Not one after the other, as a reader that is not read holds up the hub.
        let kind = self.graph.rng.u8(..4);
        self.join(kind, readers)
    }

    fn join(&mut self, kind: u8, [(left, a), (right, b)]: [Edge; 2]) -> Edge {
        let (name, items) = match kind {
            0 => ("merge", a.merge(b).boxed()),
            1 => ("merge_all", Flux::merge_all([a, b]).boxed()),
            2 => ("zip", a.zip(b).flat_map_iter(|(a, b)| [a, b]).boxed()),
            3 => ("zip_all", Flux::zip_all([a, b]).flat_map_iter(identity).boxed()),
            4 => ("chain", a.chain(b).boxed()),
            _ => ("concat", Flux::concat([a, b]).boxed()),
        };
        if name.starts_with("zip") {
            self.accounts.lock().unwrap().plan.has_zip = true;
            return self.graph.edge(format!("{name} of [{left}, {right}]"), items);
        }
        self.graph.stage(
            name.into(),
            vec![left, right],
            items,
            Promise { fails_fast: true, ..Promise::default() },
        )
    }
}
