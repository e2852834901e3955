use crate::group::{finish, worker};
use crate::{Server, during, in_time, ms, on_tokio, until};
use creditflow::redis::{Redis, Start, cmd};
use creditflow::{Retry, sleep};
use std::sync::{Arc, Mutex};
use std::time::Instant;

on_both_runtimes!(
    acks_made_during_an_outage_arrive,
    a_lost_reply_is_recovered_without_repeating_held_entries,
    reconnecting_backs_off_and_can_give_up,
    a_silent_server_counts_as_lost,
    a_stop_does_not_wait_for_an_absent_server,
    a_command_is_not_repeated_and_the_next_reconnects,
);

/// A client, and the times of its retries.
fn watched(redis: Redis) -> (Redis, Arc<Mutex<Vec<Instant>>>) {
    let retries = Arc::new(Mutex::new(Vec::new()));
    let record = retries.clone();
    (redis.inspect_retries(move |_| record.lock().unwrap().push(Instant::now())), retries)
}

async fn acks_made_during_an_outage_arrive(mut server: Server) {
    server.add(0..1);
    let (redis, retries) = watched(server.redis());
    let (jobs, mut acks) = worker(&redis, "a").open();
    let job = jobs.first().await.unwrap().unwrap();
    server.process.kill();
    job.ack();
    during(acks.flush(), until(|| retries.lock().unwrap().len() >= 2)).await;
    server.restart();
    acks.flush().await.unwrap();
    assert_eq!(server.pending(), 0);
}

async fn a_lost_reply_is_recovered_without_repeating_held_entries(mut server: Server) {
    server.add(0..1);
    let mut jobs = worker(&server.redis(), "a").open().0.boxed();
    let _held = jobs.next().await.unwrap().unwrap();
    server.add(1..2);
    // The server gives the entry to this consumer's name, and the consumer never hears of it.
    server.run::<()>("XREADGROUP GROUP workers a STREAMS jobs >");
    server.restart();
    server.add(2..3);
    assert_eq!(jobs.take(2).map(finish).collect().await, Ok(vec![(1, 2), (2, 1)]));
}

async fn reconnecting_backs_off_and_can_give_up(mut server: Server) {
    let policy = Retry::times(3).backoff(ms(50), ms(1000)).jitter(0.0);
    let (redis, retries) = watched(server.redis().with_reconnect(policy));
    let mut jobs = worker(&redis, "a").open().0.boxed();
    during(jobs.next(), until(|| server.clients("blocked_clients") == 1)).await;
    server.process.kill();
    assert!(jobs.next().await.unwrap().unwrap_err().is_connection_refusal());
    let [first, second, third] = retries.lock().unwrap()[..] else { panic!("not three retries") };
    assert!(second - first >= ms(50) && third - second >= ms(100) && third.elapsed() >= ms(200));
}

async fn a_silent_server_counts_as_lost(server: Server) {
    let (redis, retries) = watched(server.redis().with_timeout(ms(500)));
    let mut jobs = worker(&redis, "a").open().0.map(finish).boxed();
    during(jobs.next(), until(|| server.clients("blocked_clients") == 1)).await;
    server.process.signal("STOP");
    during(jobs.next(), until(|| !retries.lock().unwrap().is_empty())).await;
    server.process.signal("CONT");
    server.add(0..1);
    assert_eq!(jobs.next().await.unwrap().unwrap().0, 0);
}

async fn a_stop_does_not_wait_for_an_absent_server(mut server: Server) {
    let redis = server.redis();
    let plain = redis.stream("jobs").read(Start::New).map(drop);
    let both = plain.merge(worker(&redis, "a").open().0.map(drop));
    let stop = async {
        until(|| server.clients("blocked_clients") == 2).await;
        server.process.kill();
        sleep(ms(200)).await;
    };
    assert_eq!(both.stop_on(stop, ms(30_000)).count().await.unwrap(), 0);
}

async fn a_command_is_not_repeated_and_the_next_reconnects(mut server: Server) {
    let redis = server.redis();
    let count = || redis.command::<u64>(cmd("INCR").arg("k"));
    assert_eq!(count().await, Ok(Some(1)));
    server.restart();
    assert!(count().await.unwrap_err().is_io_error());
    assert_eq!(count().await, Ok(Some(2)));
}

#[test]
fn a_flush_fails_if_the_runtime_has_shut_down() {
    let server = Server::start();
    server.add(0..1);
    let (jobs, mut acks) = worker(&server.redis(), "a").open();
    let job = on_tokio(creditflow::timeout(crate::DEADLINE, jobs.first()));
    job.unwrap().unwrap().unwrap().ack();
    smol::block_on(in_time(async { assert!(acks.flush().await.is_err()) }));
}
