//! A simulated service with a first-come queue, and the clients that call it.

use creditflow::testkit::{VirtualTime, ms};
use creditflow::{Flux, Limiter, Retry, sleep};
use futures::future::{join, join_all};
use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

const SIGMA: f64 = 0.25;
const REFUSAL: f64 = 0.005;

#[derive(Clone, Copy)]
pub enum Refuses {
    Never,
    /// This share, whatever the load.
    AtRandom(f64),
    /// Beyond a rate for each second, with this many saved up.
    Bucket(f64, f64),
    /// Beyond this many in each second of the clock.
    Window(f64),
    /// Beyond this many in flight.
    Beyond(usize),
    /// Everything between these seconds.
    Between(f64, f64),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Client {
    Unordered,
    Ordered,
    /// A thousand loops around `Limiter::call`.
    Loops,
}

#[derive(Clone, Copy)]
pub struct Service {
    pub name: &'static str,
    pub seconds: f64,
    /// At a given second: how many workers, and the mean service time in seconds.
    pub shape: fn(f64) -> (usize, f64),
    /// A share of the calls, and how many times as long as the others they take.
    pub tail: (f64, f64),
    pub refuses: Refuses,
    /// What a refusal asks for, in seconds.
    pub retry_after: Option<f64>,
    /// The work itself slows down as the queue grows, so that overload costs goodput.
    pub thrashes: bool,
    pub client: Client,
    /// Each has a limiter of its own, and starts 10 s after the one before.
    pub clients: usize,
}

impl Service {
    /// How many calls it can serve for each second.
    pub fn capacity(&self, at: f64) -> f64 {
        let (workers, mean) = (self.shape)(at);
        let most = workers as f64 / mean;
        match self.refuses {
            Refuses::Bucket(rate, _) | Refuses::Window(rate) => most.min(rate),
            Refuses::Beyond(in_flight) => most.min(in_flight as f64 / mean),
            Refuses::Between(from, to) if (from..to).contains(&at) => 0.0,
            // Each pause stops every caller.
            Refuses::AtRandom(share) => {
                1.0 / (1.0 / most + share * self.retry_after.unwrap_or(0.0))
            }
            _ => most,
        }
    }
}

#[derive(Default)]
pub struct Report {
    /// Calls served, as a share of capacity.
    pub goodput: f64,
    /// Mean latency over mean service time.
    pub latency: f64,
    /// The share of attempts that were refused.
    pub refused: f64,
    /// The fewest calls of any client in the last half, over an even share.
    pub fairness: f64,
    /// The first client's limit, ten times a second.
    pub limits: Vec<usize>,
}

#[derive(Default)]
struct State {
    /// When each busy worker is free, in nanoseconds.
    busy: BinaryHeap<Reverse<u64>>,
    last_start: f64,
    in_flight: usize,
    /// What is left of the quota, and when that was.
    quota: (f64, f64),
    refused: f64,
    served: f64,
    latency: f64,
    work: f64,
    late_calls: [f64; 4],
}

impl State {
    fn admits(&mut self, refuses: Refuses, now: f64, random: &mut fastrand::Rng) -> bool {
        let (left, then) = self.quota;
        let left = match refuses {
            Refuses::Never => return true,
            Refuses::AtRandom(share) => return random.f64() >= share,
            Refuses::Beyond(most) => return self.in_flight < most,
            Refuses::Between(from, to) => return !(from..to).contains(&now),
            Refuses::Bucket(rate, saved) => saved.min(left + rate * (now - then)),
            Refuses::Window(rate) if now.floor() > then.floor() => rate,
            Refuses::Window(_) => left,
        };
        self.quota = (if left >= 1.0 { left - 1.0 } else { left }, now);
        left >= 1.0
    }

    /// Queues a call, and gives its service time and when it ends.
    fn queue(&mut self, service: &Service, now: f64, random: &mut fastrand::Rng) -> (f64, f64) {
        let mut start = now.max(self.last_start);
        while let Some(&Reverse(free)) = self.busy.peek()
            && (free as f64 <= start * 1e9 || self.busy.len() >= (service.shape)(start).0)
        {
            start = start.max(free as f64 / 1e9);
            self.busy.pop();
        }
        let ((workers, mean), (share, factor)) = ((service.shape)(start), service.tail);
        let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt()
            * (std::f64::consts::TAU * random.f64()).cos();
        let kind = if random.f64() < share { factor } else { 1.0 } / (1.0 - share + share * factor);
        let work = mean * kind * (SIGMA * normal - SIGMA * SIGMA / 2.0).exp();
        self.in_flight += 1;
        let crowding = (self.in_flight as f64 / workers as f64).max(1.0);
        let end = start + work * if service.thrashes { crowding.powf(0.3) } else { 1.0 };
        self.busy.push(Reverse((end * 1e9) as u64));
        self.last_start = start;
        (work, end)
    }
}

/// Has an endless backlog call the service through `Limiter::adaptive`, on virtual time.
pub fn simulate(service: &Service, seed: u64) -> Report {
    let (time, random) = (&VirtualTime::new(), &RefCell::new(fastrand::Rng::with_seed(seed)));
    let state = &RefCell::new(State { quota: (0.0, -1.0), ..State::default() });
    let wait = |seconds: f64| sleep(Duration::from_secs_f64(seconds));
    let call = move |client: usize| async move {
        let now = time.elapsed().as_secs_f64();
        if !state.borrow_mut().admits(service.refuses, now, &mut random.borrow_mut()) {
            state.borrow_mut().refused += 1.0;
            wait(REFUSAL).await;
            return Err(match service.refuses {
                Refuses::Window(_) => service.retry_after.map(|_| 1.0 - now.fract()),
                _ => service.retry_after,
            });
        }
        let (work, end) = state.borrow_mut().queue(service, now, &mut random.borrow_mut());
        wait(end - now).await;
        let state = &mut *state.borrow_mut();
        (state.in_flight, state.served) = (state.in_flight - 1, state.served + 1.0);
        (state.latency, state.work) = (state.latency + end - now, state.work + work);
        state.late_calls[client] += f64::from(now > service.seconds / 2.0);
        Ok(())
    };
    // Jitter is not seeded.
    let retry = Retry::forever().jitter(0.0);
    let retry = retry.after(|asked: &Option<f64>| asked.map(Duration::from_secs_f64));

    let limiters: Vec<_> = (0..service.clients).map(|_| Limiter::adaptive()).collect();
    let clients = limiters.iter().enumerate().map(|(client, limiter)| async move {
        wait(10.0 * client as f64).await;
        let backlog = Flux::iter(std::iter::repeat(client)).fallible();
        let one = |client| limiter.call(retry, move || call(client));
        match service.client {
            Client::Unordered => backlog.call_unordered(limiter, retry, call).count().await,
            Client::Ordered => backlog.call_ordered(limiter, retry, call).count().await,
            Client::Loops => backlog.try_map_unordered(1000, one).count().await,
        }
    });
    let mut limits = Vec::new();
    let watch = Flux::interval(ms(100)).fold((), |(), _| limits.push(limiters[0].limit()));
    let all = join(join_all(clients), watch);
    let end = time.block_on(creditflow::timeout(Duration::from_secs_f64(service.seconds), all));
    assert!(end.is_err(), "the backlog is endless");

    let State { served, refused, latency, work, late_calls, .. } = state.take();
    let tenths = 0..(service.seconds * 10.0) as u32;
    let capacity: f64 = tenths.map(|tenth| service.capacity(f64::from(tenth) / 10.0) / 10.0).sum();
    let late_calls = &late_calls[..service.clients];
    let even_share = late_calls.iter().sum::<f64>() / service.clients as f64;
    Report {
        goodput: served / capacity,
        latency: latency / work,
        refused: refused / (served + refused),
        fairness: late_calls.iter().copied().fold(f64::MAX, f64::min) / even_share,
        limits,
    }
}
