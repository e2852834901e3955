//! A job queue that any number of processes share.
//!
//! ```text
//! cargo run --features redis,tokio --example redis_workers -- redis://127.0.0.1 produce 100000
//! cargo run --features redis,tokio --example redis_workers -- redis://127.0.0.1 work NAME
//! ```
//!
//! Start several workers, each with its own name. Ctrl-C stops one gracefully. Kill one, and the
//! others take over its jobs; restart the server, and they reconnect. A job that fails five times
//! goes to the stream `jobs:dead`.

use creditflow::redis::{Delivery, Redis, RedisError, RedisResult, cmd};
use creditflow::{BoxError, Flux, Mono, Retry};
use std::process::ExitCode;
use std::time::Duration;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let Err(error) = run(&arguments, tokio::signal::ctrl_c()).await else {
        return ExitCode::SUCCESS;
    };
    eprintln!("{error}");
    ExitCode::FAILURE
}

pub(crate) async fn run(arguments: &[String], stop: impl Future) -> Result<(), BoxError> {
    match arguments {
        [url, mode, count] if mode == "produce" => {
            produce(Redis::open(&**url)?, count.parse()?).await
        }
        [url, mode, name] if mode == "work" => work(Redis::open(&**url)?, name, stop).await,
        _ => Err("usage: redis_workers URL (produce COUNT | work NAME)".into()),
    }
}

async fn produce(redis: Redis, count: u64) -> Result<(), BoxError> {
    let jobs = Flux::iter(0..count).map(|n| [("n", n)]).fallible::<RedisError>();
    let added = redis.stream("jobs").append(jobs).count().await?;
    redis.command::<()>(cmd("SET").arg("jobs:last-run").arg(added)).await?;
    let stored = redis.command::<u64>(cmd("GET").arg("jobs:last-run")).await?;
    println!("added {added} jobs; jobs:last-run is {stored:?}");
    Ok(())
}

async fn work(redis: Redis, name: &str, stop: impl Future) -> Result<(), BoxError> {
    let redis = redis.inspect_retries(|error| eprintln!("trying again after: {error}"));
    let consumer = redis.stream("jobs").consumer("workers", name);
    let handled = (consumer.claim_after(Duration::from_secs(5)).dead_letter("jobs:dead", 5).flux())
        .map_unordered(64, |job| async {
            match handle(&redis, &job).await {
                Ok(()) => job.ack(),
                Err(error) => eprintln!("{} will come again: {error}", job.id()),
            }
        })
        .stop_on(stop, Duration::from_secs(10))
        .count()
        .await?;
    println!("{name} handled {handled} jobs");
    Ok(())
}

/// A job may come twice, so its effect is safe to repeat.
async fn handle(redis: &Redis, job: &Delivery) -> RedisResult<()> {
    let record = cmd("SADD").arg("jobs:done").arg(job.get::<u64>("n")?).take();
    let policy = Retry::times(5).backoff(Duration::from_millis(50), Duration::from_secs(1));
    Mono::retry(policy, || redis.command::<()>(&record)).await.map(drop)
}
