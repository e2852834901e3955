//! Four worker processes, while they and their server are killed, paused and failed over.
//!
//! `CHAOS_JOBS` sets the size, with one event for each 4,000 jobs, and `CHAOS_SEED` the order of
//! events and the jobs. Each worker writes a log, from which every repeat has to be explained.

use crate::group::worker;
use crate::proxy::Proxy;
use crate::{
    Process, Server, end_of_input, ms, number, on_tokio, process_arguments, spawn_process,
};
use creditflow::redis::Redis;
use creditflow::sleep;
use std::collections::BTreeMap;
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

const JOBS_PER_EVENT: u64 = 4000;
const CLAIM_AFTER: u64 = 2000;
const MAX_DELIVERIES: u64 = 5;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// How many milliseconds job `n` takes, and whether it is poison. Some outlast the claim time.
fn job(n: u64) -> (u64, bool) {
    let mut random = fastrand::Rng::with_seed(setting("CHAOS_SEED", 1) << 32 | n);
    let millis = match random.u32(..2000) {
        0 => 3000,
        1..100 => 150,
        100..1000 => 15,
        _ => 0,
    };
    (millis, random.u32(..100) == 0)
}

/// Microseconds on a clock that all processes share.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros() as u64
}

#[test]
#[ignore = "the body of the processes that another test starts"]
fn worker_process() {
    let [url, name, log, runtime] = &process_arguments()[..] else { panic!("not four arguments") };
    let log = std::fs::File::create(log).unwrap();
    let write = |what: &str, n: u64| {
        (&log).write_all(format!("{what} {n} {}\n", now()).as_bytes()).unwrap();
    };
    let consumer = worker(&Redis::open(&**url).unwrap(), name).claim_after(ms(CLAIM_AFTER));
    let (jobs, mut acks) = consumer.dead_letter("dead", MAX_DELIVERIES).open();
    let work = jobs.map_unordered(16, async |delivery| {
        let n = number(&delivery);
        let (millis, is_poison) = job(n);
        write("start", n);
        sleep(ms(millis)).await;
        if !is_poison {
            write("done", n);
            delivery.ack();
        }
    });
    // This tells the audit until when each job was being acknowledged.
    let confirm = async {
        loop {
            let since = now();
            acks.flush().await.unwrap();
            write("confirmed", since);
            sleep(ms(20)).await;
        }
    };
    let all = crate::during(confirm, work.stop_on(end_of_input(), ms(30_000)).drain());
    if runtime == "smol" { smol::block_on(all) } else { on_tokio(all) }.unwrap();
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    KillWorker,
    PauseWorker,
    KillServer,
    PauseServer,
    FailOver,
}

struct Event {
    /// The index of the process that it met, or `None` for all.
    process: Option<usize>,
    during: RangeInclusive<u64>,
}

struct Worker {
    process: Process,
    index: usize,
    name: String,
}

struct Cluster {
    primary: Server,
    replica: Server,
    proxy: Proxy,
    logs: Vec<PathBuf>,
}

fn wait(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(ms(10));
    }
}

impl Cluster {
    fn start() -> Self {
        let (primary, replica) = (Server::start(), Server::start());
        for server in [&primary, &replica] {
            server.run::<()>("CONFIG SET slowlog-log-slower-than -1 repl-diskless-sync-delay 0");
        }
        replica.run::<()>(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
        let proxy = Proxy::start(primary.port, f64::INFINITY);
        Self { primary, replica, proxy, logs: Vec::new() }
    }

    fn spawn(&mut self, name: String) -> Worker {
        let index = self.logs.len();
        let log = self.primary.dir.join(format!("worker-{index}"));
        let runtime = ["tokio", "smol"][index % 2];
        let arguments = format!("{} {name} {} {runtime}", self.proxy.url(), log.display());
        let process = spawn_process("chaos::worker_process", &arguments);
        // A first connection that fails is an error, so the next event has to wait for it.
        wait("a first job", || {
            std::fs::read_to_string(&log).is_ok_and(|log| log.contains("start"))
        });
        self.logs.push(log);
        Worker { process, index, name }
    }

    fn wait_for_replica(&self) {
        // A replica that has just copied all data still has to write its own file.
        let ready = [
            ("master_link_status", "up"),
            ("aof_rewrite_in_progress", "0"),
            ("aof_rewrite_scheduled", "0"),
        ];
        wait("the replica", || {
            ready.iter().all(|(figure, value)| self.replica.info(figure) == *value)
        });
    }

    /// `FAILOVER` holds writes until the replica has caught up, and then swaps the roles.
    fn fail_over(&mut self) {
        wait("the failover to start", || {
            redis::cmd("FAILOVER").exec(&mut self.primary.connect()).is_ok()
        });
        wait("the promotion", || self.replica.info("role") == "master");
        std::mem::swap(&mut self.primary, &mut self.replica);
        self.proxy.point_at(self.primary.port);
    }
}

#[test]
fn workers_survive_kills_pauses_and_failovers() {
    let (seed, events) = (setting("CHAOS_SEED", 1), setting("CHAOS_JOBS", 20_000) / JOBS_PER_EVENT);
    let (mut random, mut cluster) = (fastrand::Rng::with_seed(seed), Cluster::start());
    let (mut workers, mut kinds, mut history) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..events {
        if kinds.is_empty() {
            use Kind::*;
            kinds = vec![KillWorker, PauseWorker, KillServer, PauseServer, FailOver];
            random.shuffle(&mut kinds);
        }
        let (kind, victim) = (kinds.remove(0), random.usize(..4));
        cluster.wait_for_replica();
        cluster.primary.add(round * JOBS_PER_EVENT..(round + 1) * JOBS_PER_EVENT - 500);
        let rest = (round + 1) * JOBS_PER_EVENT - 500..(round + 1) * JOBS_PER_EVENT;
        while workers.len() < 4 {
            workers.push(cluster.spawn(format!("worker-{}", workers.len())));
        }
        let lag = random.usize(500..2500);
        wait("progress", || cluster.primary.lag() < lag);

        let (start, pause) = (now(), ms(random.u64(CLAIM_AFTER / 2..CLAIM_AFTER * 2)));
        let process =
            matches!(kind, Kind::KillWorker | Kind::PauseWorker).then_some(workers[victim].index);
        let freeze = |process: &Process| {
            process.signal("STOP");
            std::thread::sleep(pause);
            process.signal("CONT");
        };
        match kind {
            Kind::KillWorker => workers[victim].process.kill(),
            Kind::PauseWorker => freeze(&workers[victim].process),
            Kind::KillServer => cluster.primary.restart(),
            Kind::PauseServer => freeze(&cluster.primary.process),
            Kind::FailOver => cluster.fail_over(),
        }
        history.push(Event { process, during: start..=now() });
        cluster.primary.add(rest);
        if let Kind::KillWorker = kind {
            let name =
                if random.bool() { workers[victim].name.clone() } else { format!("heir-{round}") };
            workers[victim] = cluster.spawn(name);
        }
    }

    wait("the last job", || cluster.primary.lag() == 0 && cluster.primary.pending() == 0);
    for Worker { process, name, .. } in &mut workers {
        drop(process.0.stdin.take());
        wait("a stop", || process.0.try_wait().unwrap().is_some());
        assert!(process.0.wait().unwrap().success(), "{name} failed");
    }
    audit(&cluster, events * JOBS_PER_EVENT, &history);
}

/// One try of a job.
#[derive(Debug)]
struct Run {
    process: usize,
    start: u64,
    is_done: bool,
    /// When its acknowledgement was known to have arrived.
    confirmed: u64,
}

fn read_log(process: usize, log: &Path, runs: &mut BTreeMap<u64, Vec<Run>>) {
    let mut unconfirmed = Vec::new();
    for line in std::fs::read_to_string(log).unwrap().lines() {
        let [what, n, at] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (n, at) = (n.parse().unwrap(), at.parse().unwrap());
        match what {
            "start" => runs.entry(n).or_default().push(Run {
                process,
                start: at,
                is_done: false,
                confirmed: u64::MAX,
            }),
            "done" => {
                let tries = runs.get_mut(&n).unwrap();
                let index =
                    tries.iter().position(|run| run.process == process && !run.is_done).unwrap();
                tries[index].is_done = true;
                unconfirmed.push((n, index, at));
            }
            _ => {
                for (job, index, _) in unconfirmed.extract_if(.., |(.., done)| *done < n) {
                    runs.get_mut(&job).unwrap()[index].confirmed = at;
                }
            }
        }
    }
}

fn audit(cluster: &Cluster, jobs: u64, history: &[Event]) {
    let mut runs = BTreeMap::new();
    cluster.logs.iter().enumerate().for_each(|(index, log)| read_log(index, log, &mut runs));
    let (poison, good): (Vec<u64>, Vec<u64>) = (0..jobs).partition(|n| job(*n).1);
    let mut dead = cluster.primary.numbers("dead");
    dead.sort_unstable();
    let times_dead = |n: &u64| dead.partition_point(|m| m <= n) - dead.partition_point(|m| m < n);
    for n in 0..jobs {
        let expected = usize::from(job(n).1);
        assert_eq!(times_dead(&n), expected, "dead letters of job {n}: {:?}", runs.get(&n));
    }
    assert_eq!(cluster.primary.pending(), 0);

    // An entry is held for up to 1.25 s before its job starts. A killed process holds nothing.
    let was_met = |run: &Run| {
        let own = history.iter().filter(|event| event.process == Some(run.process));
        let end = own.map(|event| *event.during.end()).max().unwrap_or(u64::MAX);
        let held =
            run.start - 1_250_000..=if run.confirmed < u64::MAX { run.confirmed } else { end };
        history
            .iter()
            .filter(|event| event.process.is_none_or(|met| met == run.process))
            .any(|event| event.during.start() <= held.end() && held.start() <= event.during.end())
    };
    let mut repeats = 0;
    for n in &good {
        let tries = runs.get(n).map_or(&[][..], Vec::as_slice);
        assert!(tries.iter().any(|run| run.is_done), "job {n} was never done: {tries:?}");
        let undisturbed = tries.iter().filter(|run| !was_met(run)).count();
        assert!(undisturbed <= 1, "job {n} ran again for no reason: {tries:?}");
        repeats += tries.len() - 1;
    }
    // Events are frequent, so an excuse is easy to come by. Few jobs are in flight at any of them.
    assert!(repeats <= history.len() * 200, "{repeats} repeats");
    let (good, poison, events) = (good.len(), poison.len(), history.len());
    println!("{good} jobs done, {poison} dead letters, {events} events, {repeats} repeats");
}
