//! The example's own code, in processes that are killed.

#[allow(dead_code)]
#[path = "../../examples/redis_workers.rs"]
mod example;

use crate::server::Process;
use crate::{Server, end_of_input, ms, on_tokio, process_arguments, spawn_process, until};
use creditflow::{sleep, timeout};
use redis::Value;
use std::time::Duration;

const ENTRIES: usize = 30_000;

fn spawn_worker(server: &Server, name: &str) -> Process {
    spawn_process("workers::worker_process", &format!("{} work {name}", server.url()))
}

#[test]
#[ignore = "the body of the processes that another test starts"]
fn worker_process() {
    let arguments = process_arguments();
    let work = example::run(&arguments, end_of_input());
    if arguments[2].ends_with("smol") { smol::block_on(work) } else { on_tokio(work) }.unwrap();
}

#[test]
fn every_entry_survives_a_killed_worker_and_a_restarted_server() {
    on_tokio(timeout(Duration::from_secs(240), share_and_crash(Server::start()))).expect("it hung");
}

async fn share_and_crash(mut server: Server) {
    let produce = [server.url(), "produce".into(), ENTRIES.to_string()];
    example::run(&produce, async {}).await.unwrap();
    assert_eq!(server.run::<usize>("GET jobs:last-run"), ENTRIES);
    let [mut victim, survivors @ ..] =
        ["victim", "on-tokio", "on-smol"].map(|name| spawn_worker(&server, name));
    let done = |server: &Server| server.run::<usize>("SCARD jobs:done");
    let held =
        |server: &Server| server.run::<Vec<Value>>("XPENDING jobs workers - + 2000 victim").len();

    // The victim is frozen at a moment when it holds entries, so that some have to be claimed.
    until(|| done(&server) >= ENTRIES / 5).await;
    loop {
        victim.signal("STOP");
        sleep(ms(100)).await;
        if held(&server) > 0 {
            break;
        }
        victim.signal("CONT");
        sleep(ms(20)).await;
    }
    victim.kill();
    let orphans = held(&server);
    assert!(orphans > 0);

    until(|| done(&server) >= ENTRIES / 2).await;
    let before = done(&server);
    server.restart();
    assert!(before < ENTRIES * 9 / 10, "the restart came too late to matter");

    until(|| server.pending() == 0 && server.lag() == 0).await;
    for mut survivor in survivors {
        drop(survivor.0.stdin.take());
        until(|| survivor.0.try_wait().unwrap().is_some()).await;
        assert!(survivor.0.wait().unwrap().success());
    }
    let mut numbers: Vec<usize> = server.run("SMEMBERS jobs:done");
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..ENTRIES), "{} were processed", done(&server));
    assert_eq!(server.pending(), 0);
    println!("{orphans} entries orphaned, {before} done at the restart, none pending");
}
