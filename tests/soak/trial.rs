//! Builds the graph of one seed, runs it, and has it audited.

use crate::audit::Totals;
use crate::executors::Places;
use crate::graph::Graph;
use crate::ledger::{Census, Life};
use crate::tree::Tree;
use fastrand::Rng;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::Duration;

pub fn run(seed: u64, deadline: Duration, totals: &mut Totals) -> Result<(), String> {
    let mut rng = Rng::with_seed(seed);
    let (alive, over) = mpsc::channel();
    let census = Arc::<Census>::default();
    let life = Arc::new(Life { census: census.clone(), _alive: alive });
    let is_tree = rng.bool();
    let places = match is_tree {
        true if rng.bool() => Places::on_virtual_time(),
        false if rng.u8(..5) == 0 => Places::with_shutdown(&mut rng),
        _ => Places::default(),
    };
    let mut graph = Graph::new(rng, places, life);
    let accounts = if is_tree {
        Some(Tree::start(&mut graph))
    } else {
        graph.start();
        None
    };

    let Graph { mut rng, places, life, edges, stages, .. } = graph;
    if places.has_shutdown() {
        std::thread::sleep(Duration::from_micros(rng.u64(..1500)));
    }
    let time = places.time.clone();
    drop((places, life));
    let patience = time.map_or(deadline, |time| {
        time.run_for(deadline);
        Duration::ZERO
    });
    let hung = over.recv_timeout(patience) == Err(mpsc::RecvTimeoutError::Timeout);

    let records: Vec<_> = edges.iter().map(|(_, record)| record.lock().unwrap().clone()).collect();
    let made = census.made.load(Ordering::Relaxed);
    let destroyed = census.destroyed.load(Ordering::Relaxed);
    totals.graphs += 1;
    totals.destroyed += destroyed;
    totals.in_runs += census.in_runs.load(Ordering::Relaxed);
    let verdict = if hung || made != destroyed {
        Err(format!("a hang or a leak: {made} items made, {destroyed} destroyed"))
    } else {
        let stages = stages.iter().try_for_each(|stage| stage.audit(&records, totals));
        stages.and(
            accounts
                .as_ref()
                .map_or(Ok(()), |accounts| accounts.lock().unwrap().audit(&records, totals)),
        )
    };
    verdict.map_err(|fault| {
        let plan = accounts.map(|accounts| format!("\n  {:?}", accounts.lock().unwrap().plan));
        let lines = edges.iter().zip(&records).enumerate().map(|(edge, ((name, _), record))| {
            format!("\n  edge {edge}: {name}: {} items, {:?}", record.seen.len(), record.end)
        });
        fault + &plan.into_iter().chain(lines).collect::<String>()
    })
}
