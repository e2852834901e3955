//! Reads and acknowledges a stream as a consumer group, against loops written by hand.
//!
//! ```text
//! cargo bench --features redis,tokio,smol --bench redis
//! ```
//!
//! Every contender parses a field of each entry, and is timed from connecting until the server has
//! the last acknowledgement. It starts its own `redis-server`, with no persistence. A last part
//! times jobs of 50 ms on one worker and on four.

#[allow(dead_code)]
#[path = "../tests/redis/server.rs"]
mod server;

use creditflow::{Flux, WINDOW, sleep};
use redis::aio::MultiplexedConnection;
use redis::streams::StreamReadReply;
use redis::{Cmd, Value, cmd};
use server::Server;
use std::cell::Cell;
use std::time::{Duration, Instant};

const DEADLINE: Duration = Duration::from_secs(60);
const ENTRIES: u64 = 40_000;
const ROUNDS: usize = 21;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Clone, Copy, Debug)]
enum Contender {
    Creditflow,
    /// Reads a batch and acknowledges it, with the `redis` crate's reply type.
    BatchedTyped,
    /// The same, picking the raw reply apart.
    BatchedRaw,
    /// Raw, and each acknowledgement travels with the next read.
    BatchedPipelined,
    OneAtATime,
}

use Contender::*;

const CONTENDERS: [Contender; 5] =
    [Creditflow, BatchedTyped, BatchedRaw, BatchedPipelined, OneAtATime];

fn main() {
    let server = Server::start();
    server.run::<()>("CONFIG SET appendonly no slowlog-log-slower-than -1");
    server.add(0..ENTRIES);
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    tokio.block_on(compare("tokio, one thread", &server));
    smol::block_on(compare("smol", &server));
    for (slots, jobs) in [(1, 200), (16, 3200)] {
        let [one, four] =
            [1, 4].map(|workers| tokio.block_on(share(&server, workers, slots, jobs)));
        let ratio = one.as_secs_f64() / four.as_secs_f64();
        println!(
            "{jobs} jobs of 50 ms, {slots} at a time: {one:.2?} on one worker, {four:.2?} on four, {ratio:.2}x"
        );
    }
}

/// The time until `workers`, which start together, have done `jobs` jobs.
async fn share(server: &Server, workers: usize, slots: usize, jobs: u64) -> Duration {
    server.run::<()>("DEL jobs");
    server.add(0..jobs);
    let (start, done) = (Instant::now(), Cell::new(0));
    let work = |name: usize| {
        let consumer = server.redis().stream("jobs").consumer("workers", name.to_string());
        consumer.flux().map_unordered(slots, async |job| {
            sleep(ms(50)).await;
            job.ack();
            done.set(done.get() + 1);
        })
    };
    let all = Flux::merge_all((0..workers).map(work));
    all.take_through(|()| done.get() == jobs).drain().await.unwrap();
    start.elapsed()
}

async fn compare(runtime: &str, server: &Server) {
    let mut rates = CONTENDERS.map(|_| Vec::new());
    for round in 0..ROUNDS {
        // Each round starts with another contender, so that none always follows the same one.
        for turn in 0..CONTENDERS.len() {
            let index = (round + turn) % CONTENDERS.len();
            rates[index].push(rate(CONTENDERS[index], server).await);
        }
    }
    println!("{runtime}: entries/s, median of {ROUNDS} rounds (range), batches of {WINDOW}");
    for rates in &mut rates {
        rates.sort_by(f64::total_cmp);
    }
    for (contender, theirs) in CONTENDERS.iter().zip(&rates) {
        let (name, median) = (format!("{contender:?}"), theirs[ROUNDS / 2]);
        let (low, high, ratio) = (theirs[0], theirs[ROUNDS - 1], rates[0][ROUNDS / 2] / median);
        println!("  {name:18}{median:9.0} ({low:.0} to {high:.0})  creditflow is {ratio:.2}x");
    }
}

async fn rate(contender: Contender, server: &Server) -> f64 {
    let entries = if matches!(contender, OneAtATime) { ENTRIES / 25 } else { ENTRIES };
    server.run::<()>("XGROUP CREATE jobs workers 0");
    let start = Instant::now();
    let sum = match contender {
        Creditflow => with_creditflow(server, entries).await,
        _ => by_hand(contender, server, entries).await,
    };
    let elapsed = start.elapsed();
    assert_eq!((sum, server.pending()), ((0..entries).sum(), 0), "{contender:?}");
    server.run::<()>("XGROUP DESTROY jobs workers");
    entries as f64 / elapsed.as_secs_f64()
}

async fn with_creditflow(server: &Server, entries: u64) -> u64 {
    let (jobs, mut acks) = server.redis().stream("jobs").consumer("workers", "a").open();
    let sum = jobs.take(entries as usize).fold(0, |sum, job| {
        let n = parse(job.bytes("n").unwrap());
        job.ack();
        sum + n
    });
    let sum = sum.await.unwrap();
    acks.flush().await.unwrap();
    sum
}

async fn by_hand(contender: Contender, server: &Server, entries: u64) -> u64 {
    let client = redis::Client::open(server.url()).unwrap();
    let mut link: MultiplexedConnection = client.get_multiplexed_async_connection().await.unwrap();
    let count = if matches!(contender, OneAtATime) { 1 } else { WINDOW };
    let mut read = cmd("XREADGROUP");
    read.arg(&["GROUP", "workers", "a", "COUNT"]).arg(count).arg(&["STREAMS", "jobs", ">"]);

    let (mut sum, mut unsent) = (0, None::<Cmd>);
    for _ in 0..entries.div_ceil(count as u64) {
        let reply: Value = match unsent.take() {
            Some(ack) => {
                let mut both = redis::pipe();
                both.add_command(ack).add_command(read.clone());
                both.query_async::<(Value, Value)>(&mut link).await.unwrap().1
            }
            None => read.query_async(&mut link).await.unwrap(),
        };
        let mut ack = cmd("XACK");
        ack.arg("jobs").arg("workers");
        sum += match contender {
            BatchedTyped => typed(reply, &mut ack),
            _ => raw(&reply, &mut ack),
        };
        match contender {
            BatchedPipelined => unsent = Some(ack),
            _ => ack.exec_async(&mut link).await.unwrap(),
        }
    }
    if let Some(ack) = unsent {
        ack.exec_async(&mut link).await.unwrap();
    }
    sum
}

fn typed(reply: Value, ack: &mut Cmd) -> u64 {
    let reply: StreamReadReply = redis::from_redis_value(reply).unwrap();
    let each = |entry: &redis::streams::StreamId| {
        ack.arg(&entry.id);
        entry.get::<u64>("n").unwrap()
    };
    reply.keys[0].ids.iter().map(each).sum()
}

fn raw(reply: &Value, ack: &mut Cmd) -> u64 {
    fn items(value: &Value) -> &[Value] {
        value.as_sequence().unwrap()
    }
    let each = |entry| {
        let [Value::BulkString(id), fields] = items(entry) else { panic!("{entry:?}") };
        let [_, Value::BulkString(n)] = items(fields) else { panic!("{entry:?}") };
        ack.arg(&id[..]);
        parse(n)
    };
    items(&items(&items(reply)[0])[1]).iter().map(each).sum()
}

fn parse(digits: &[u8]) -> u64 {
    str::from_utf8(digits).unwrap().parse().unwrap()
}
