//! Tests against a real `redis-server`, which each of them starts for itself.
//!
//! ```text
//! cargo test --features redis,tokio,smol --test redis
//! ```

/// Runs each `async fn(Server)` once on tokio and once on smol.
macro_rules! on_both_runtimes {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn tokio() {
                crate::on_tokio(crate::in_time(super::$name(crate::Server::start())));
            }

            #[test]
            fn smol() {
                smol::block_on(crate::in_time(super::$name(crate::Server::start())));
            }
        }
    )*};
}

mod builds;
mod chaos;
mod commands;
mod connections;
mod endings;
mod failing;
mod gaps;
mod group;
mod outages;
mod proxy;
mod server;
mod sharing;
mod stream;
mod workers;

use creditflow::redis::Entry;
use creditflow::{sleep, timeout};
use server::{Process, Server};
use std::process::{Command, Stdio};
use std::time::Duration;

const DEADLINE: Duration = Duration::from_secs(60);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn on_tokio<F: Future>(future: F) -> F::Output {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(2).enable_all().build().unwrap().block_on(future)
}

async fn in_time(test: impl Future<Output = ()>) {
    timeout(DEADLINE, test).await.expect("the test hung");
}

async fn until(mut holds: impl FnMut() -> bool) {
    while !holds() {
        sleep(ms(5)).await;
    }
}

/// Awaits `future` while `background`, which must not end, keeps running.
async fn during<T>(background: impl Future, future: impl Future<Output = T>) -> T {
    let background = async {
        background.await;
        panic!("it should have kept running")
    };
    smol::future::or(background, future).await
}

/// Runs the ignored test `body` in a process of its own, which finds `arguments` in `WORKER`.
fn spawn_process(body: &str, arguments: &str) -> Process {
    let mut process = Command::new(std::env::current_exe().unwrap());
    process.args(["--exact", body, "--ignored", "--nocapture"]).env("WORKER", arguments);
    Process(process.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap())
}

/// The arguments of a process from [`spawn_process`].
fn process_arguments() -> Vec<String> {
    let line = std::env::var("WORKER").expect("another test starts this one");
    line.split(' ').map(String::from).collect()
}

/// The end of input, which also ends a process whose test has died.
async fn end_of_input() {
    smol::unblock(|| std::io::stdin().lines().count()).await;
}

fn number(entry: &Entry) -> u64 {
    entry.get("n").unwrap()
}
