//! The adaptive limit against simulated services. This prints the table of `docs/jobs.md`, and
//! draws its chart:
//!
//! `SEEDS=20 CHART=docs/limit.svg cargo test --release --test adaptive -- --nocapture`

mod chart;
mod service;

use service::{Client, Refuses, Report, Service, simulate};

const PLAIN: Service = Service {
    name: "50 workers, 20 ms",
    seconds: 120.0,
    shape: |_| (50, 0.02),
    tail: (0.0, 1.0),
    refuses: Refuses::Never,
    retry_after: None,
    thrashes: false,
    client: Client::Unordered,
    clients: 1,
};

fn step<T>(at: f64, during: std::ops::Range<f64>, inside: T, outside: T) -> T {
    if during.contains(&at) { inside } else { outside }
}

const SHRINKING: Service = Service {
    name: "50 workers, but 10 from 40 s to 80 s",
    shape: |at| (step(at, 40.0..80.0, 10, 50), 0.02),
    ..PLAIN
};

/// The least goodput, the most latency and the most refusals that any seed may show.
type Bounds = (f64, f64, f64);

const GOAL: Bounds = (0.9, 1.5, 0.1);

#[rustfmt::skip]
const COMMON: &[Service] = &[
    PLAIN,
    Service { name: "4 workers, 50 ms", shape: |_| (4, 0.05), ..PLAIN },
    Service { name: "500 workers, 200 ms", shape: |_| (500, 0.2), ..PLAIN },
    SHRINKING,
    Service { name: "20 ms becomes 80 ms at 40 s", shape: |at| (50, step(at, 0.0..40.0, 0.02, 0.08)), ..PLAIN },
    Service { name: "90% take 5 ms, 10% take 155 ms", tail: (0.1, 31.0), ..PLAIN },
    Service { name: "2% are refused whatever the load", refuses: Refuses::AtRandom(0.02), ..PLAIN },
    Service { name: "A quota of 500 a second, with 50 saved up", refuses: Refuses::Bucket(500.0, 50.0), ..PLAIN },
];

#[rustfmt::skip]
const VARIED: &[Service] = &[
    Service { name: "A quota of 500 a second, with 500 saved up", refuses: Refuses::Bucket(500.0, 500.0), ..PLAIN },
    Service { name: "A quota of 500 a second, with 5 saved up", refuses: Refuses::Bucket(500.0, 5.0), ..PLAIN },
    Service { name: "A quota of 500 in each second of the clock", refuses: Refuses::Window(500.0), ..PLAIN },
    Service { name: "The same with `Retry-After` to the next second", refuses: Refuses::Window(500.0), retry_after: Some(1.0), ..PLAIN },
    Service { name: "A quota of 50 a second, 100 ms", shape: |_| (50, 0.1), refuses: Refuses::Bucket(50.0, 10.0), ..PLAIN },
    Service { name: "Refuses beyond 30 in flight", shape: |_| (50, 0.05), refuses: Refuses::Beyond(30), ..PLAIN },
    Service { name: "Refuses beyond 3 in flight", shape: |_| (50, 0.05), refuses: Refuses::Beyond(3), ..PLAIN },
    Service { name: "Refuses beyond 30 in flight, with `Retry-After: 1`", shape: |_| (50, 0.05), refuses: Refuses::Beyond(30), retry_after: Some(1.0), ..PLAIN },
    Service { name: "Down from 40 s to 50 s", shape: |_| (50, 0.05), refuses: Refuses::Between(40.0, 50.0), ..PLAIN },
    Service { name: "10 workers become 200 at 40 s", shape: |at| (step(at, 0.0..40.0, 10, 200), 0.1), ..PLAIN },
    Service { name: "10 ms becomes 400 ms at 20 s", shape: |at| (20, step(at, 0.0..20.0, 0.01, 0.4)), ..PLAIN },
    Service { name: "50 ms becomes 100 ms at 40 s", shape: |at| (20, step(at, 0.0..40.0, 0.05, 0.1)), ..PLAIN },
    Service { name: "80 ms becomes 20 ms at 40 s", shape: |at| (20, step(at, 0.0..40.0, 0.08, 0.02)), ..PLAIN },
    Service { name: "20 to 100 workers and back every 30 s", shape: |at| ((60.0 - 40.0 * (at / 30.0 * std::f64::consts::TAU).cos()) as usize, 0.05), ..PLAIN },
    Service { name: "40 ms drifts to 160 ms", shape: |at| (50, 0.04 + at / 1000.0), ..PLAIN },
    Service { name: "2 workers, 20 ms", shape: |_| (2, 0.02), ..PLAIN },
    Service { name: "40 workers, 3 s, for 20 minutes", shape: |_| (40, 3.0), seconds: 1200.0, ..PLAIN },
    Service { name: "2,000 workers, 1 s, for 5 minutes", shape: |_| (2000, 1.0), seconds: 300.0, ..PLAIN },
    Service { name: "8 workers, 10% take 31 times as long", shape: |_| (8, 0.04), tail: (0.1, 31.0), ..PLAIN },
    Service { name: "Half are cache hits, 20 times as quick", shape: |_| (30, 0.05), tail: (0.5, 20.0), ..PLAIN },
    Service { name: "Overload slows the work itself", shape: |_| (50, 0.05), thrashes: true, ..PLAIN },
    Service { name: "`call_ordered`", shape: |_| (50, 0.05), client: Client::Ordered, ..PLAIN },
    Service { name: "1,000 loops around `call`", shape: |_| (50, 0.05), client: Client::Loops, ..PLAIN },
];

/// These miss the goal. Their bounds are just beyond the worst of 20 seeds.
#[rustfmt::skip]
const HARD: &[(Bounds, Service)] = &[
    ((0.95, 3.5, 0.1), Service { name: "Four clients, starting 10 s apart", clients: 4, ..PLAIN }),
    ((0.9, 2.0, 0.1), Service { name: "1 worker, 20 ms", shape: |_| (1, 0.02), ..PLAIN }),
    ((0.85, 1.5, 0.1), Service { name: "40 workers, 2 s", shape: |_| (40, 2.0), ..PLAIN }),
    ((0.85, 1.5, 0.1), Service { name: "8 workers, 1% take 100 times as long", shape: |_| (8, 0.04), tail: (0.01, 100.0), ..PLAIN }),
    ((0.9, 1.5, 0.2), Service { name: "A quota of 10 a second, 20 ms", refuses: Refuses::Bucket(10.0, 5.0), ..PLAIN }),
    ((0.9, 1.5, 0.15), Service { name: "A quota of 100 in each second, 20 ms", refuses: Refuses::Window(100.0), ..PLAIN }),
    ((0.8, 1.5, 0.1), Service { name: "Refuses beyond 5 in flight, with `Retry-After: 1`", shape: |_| (50, 0.05), refuses: Refuses::Beyond(5), retry_after: Some(1.0), ..PLAIN }),
    ((0.8, 1.5, 0.1), Service { name: "A quota of 500 a second, with `Retry-After: 1`", refuses: Refuses::Bucket(500.0, 50.0), retry_after: Some(1.0), ..PLAIN }),
    ((0.8, 1.5, 0.1), Service { name: "0.1% get `Retry-After: 1` whatever the load", refuses: Refuses::AtRandom(0.001), retry_after: Some(1.0), ..PLAIN }),
    ((0.85, 1.5, 0.1), Service { name: "8% are refused whatever the load", shape: |_| (50, 0.05), refuses: Refuses::AtRandom(0.08), ..PLAIN }),
    ((0.85, 1.5, 0.26), Service { name: "25% are refused whatever the load", shape: |_| (50, 0.05), refuses: Refuses::AtRandom(0.25), ..PLAIN }),
    ((0.75, 1.5, 0.51), Service { name: "50% are refused whatever the load", shape: |_| (50, 0.05), refuses: Refuses::AtRandom(0.5), ..PLAIN }),
];

/// Prints the worst seed's figures for each service, and names those that are out of bounds.
fn check<'a>(services: impl Iterator<Item = (Bounds, &'a Service)>) {
    let seeds: u64 = std::env::var("SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    let (mut table, mut missed) = (String::new(), Vec::new());
    for (bounds, service) in services {
        let reports: Vec<_> = (0..seeds).map(|seed| simulate(service, seed)).collect();
        let least = |part: fn(&Report) -> f64| reports.iter().map(part).fold(f64::MAX, f64::min);
        let (goodput, fairness) = (least(|seed| seed.goodput), least(|seed| seed.fairness));
        let (latency, refused) = (-least(|seed| -seed.latency), -least(|seed| -seed.refused));
        let (served, share) = (100.0 * goodput, 100.0 * refused);
        table += &format!("| {} | {served:.0}% | {latency:.2}x | {share:.0}% |", service.name);
        if service.clients > 1 {
            table += &format!(" the least client has {fairness:.2} of an even share");
        }
        table += "\n";
        if goodput < bounds.0 || latency > bounds.1 || refused > bounds.2 || fairness < 0.4 {
            missed.push(service.name);
        }
    }
    println!("{table}");
    assert!(missed.is_empty(), "out of bounds: {missed:?}");
}

#[test]
fn common_services_meet_the_goal() {
    check(COMMON.iter().map(|service| (GOAL, service)));
    if let Ok(path) = std::env::var("CHART") {
        std::fs::write(path, chart::svg(&SHRINKING, &simulate(&SHRINKING, 0).limits)).unwrap();
    }
}

#[test]
fn varied_services_meet_the_goal() {
    check(VARIED.iter().map(|service| (GOAL, service)));
}

#[test]
fn hard_services_stay_within_their_bounds() {
    check(HARD.iter().map(|(bounds, service)| (*bounds, service)));
}
