use crate::{Server, during, ms, number, until};
use creditflow::redis::{Consumer, Delivery, Redis, Start};
use creditflow::sleep;
use creditflow::testkit::Verifier;
use std::cell::RefCell;

on_both_runtimes!(
    no_more_is_read_than_is_demanded_and_acks_outlive_the_flux,
    unacknowledged_entries_are_bounded,
    acks_are_batched,
    acks_go_out_while_the_flux_is_not_polled,
    a_group_can_start_with_new_entries,
    a_restart_recovers_live_entries_and_strikes_off_trimmed_ones,
    a_dead_workers_entries_are_claimed_once_idle,
    entries_in_progress_are_not_claimed_again,
    a_stop_leaves_nothing_pending,
    a_stop_keeps_what_the_read_under_way_brings,
    a_refusal_is_an_error,
    a_member_needs_no_right_to_create_a_group_that_exists,
);

pub fn worker(redis: &Redis, name: &str) -> Consumer {
    redis.stream("jobs").consumer("workers", name)
}

/// Acknowledges the job, and gives its number and its delivery count.
pub fn finish(job: Delivery) -> (u64, u64) {
    let seen = (number(&job), job.deliveries());
    job.ack();
    seen
}

#[test]
fn nothing_connects_before_the_first_demand() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let redis = Redis::open(format!("redis://{}", listener.local_addr().unwrap())).unwrap();
    let stream = redis.stream("jobs");
    let ping = || creditflow::redis::cmd("PING");
    let all = (worker(&redis, "a").open().0.map(drop))
        .merge(stream.read(Start::New).map(drop))
        .merge(stream.append(creditflow::Flux::just([("n", 1)]).fallible()).map(drop))
        .merge(redis.scan::<()>("*"))
        .merge(redis.command::<()>(&ping()));
    let _waiting = Verifier::new(all).expect_silence(ms(1000));
    std::thread::sleep(ms(100));
    assert!(listener.accept().is_err());
}

#[test]
#[should_panic = "`max_unacked` must be at least 1"]
fn a_bound_of_zero_panics() {
    let _ = worker(&Redis::open("redis://127.0.0.1:1").unwrap(), "a").max_unacked(0);
}

#[test]
fn a_worker_can_be_spawned() {
    let server = Server::start();
    server.add(0..3);
    let (jobs, mut acks) = worker(&server.redis(), "a").open();
    let work = async move {
        jobs.take(3).map_unordered(2, |job| async { job.ack() }).drain().await.unwrap();
        acks.flush().await.unwrap();
    };
    crate::on_tokio(async { tokio::spawn(crate::in_time(work)).await.unwrap() });
    assert_eq!(server.pending(), 0);
}

async fn no_more_is_read_than_is_demanded_and_acks_outlive_the_flux(server: Server) {
    server.add(0..100);
    let (jobs, mut acks) = worker(&server.redis(), "a").open();
    let done = jobs.take(3).map(finish).collect().await;
    assert_eq!(done, Ok(vec![(0, 1), (1, 1), (2, 1)]));
    acks.flush().await.unwrap();
    let asked: usize = server.counts("XREADGROUP").iter().sum();
    assert_eq!((asked, server.pending(), server.lag()), (3, 0, 97));
}

async fn unacknowledged_entries_are_bounded(server: Server) {
    server.add(0..100);
    let held = RefCell::new(Vec::new());
    let jobs = worker(&server.redis(), "a").max_unacked(10).open().0;
    during(jobs.map(|job| held.borrow_mut().push(job)).drain(), async {
        for lag in [90, 86] {
            until(|| held.borrow().len() >= 10).await;
            sleep(ms(600)).await;
            assert_eq!((held.borrow().len(), server.pending(), server.lag()), (10, 10, lag));
            held.borrow_mut().drain(..4).for_each(Delivery::ack);
        }
    })
    .await;
}

async fn acks_are_batched(server: Server) {
    server.add(0..1000);
    let (jobs, mut acks) = worker(&server.redis(), "a").open();
    let held: Vec<_> = jobs.take(1000).collect().await.unwrap();
    // However the threads are scheduled, the first `XACK` is not answered before the last `ack`.
    server.process.signal("STOP");
    held.into_iter().for_each(Delivery::ack);
    server.process.signal("CONT");
    acks.flush().await.unwrap();
    assert_eq!(server.pending(), 0);
    assert!(server.calls("XACK").len() <= 2);
}

async fn acks_go_out_while_the_flux_is_not_polled(server: Server) {
    server.add(0..1);
    let mut jobs = worker(&server.redis(), "a").open().0.boxed();
    let job = jobs.next().await.unwrap().unwrap();
    assert_eq!(server.pending(), 1);
    job.ack();
    until(|| server.pending() == 0).await;
}

async fn a_group_can_start_with_new_entries(server: Server) {
    server.add(0..5);
    let mut jobs = worker(&server.redis(), "a").start(Start::New).open().0.map(finish).boxed();
    during(jobs.next(), until(|| server.clients("blocked_clients") == 1)).await;
    server.add(5..6);
    assert_eq!(jobs.next().await, Some(Ok((5, 1))));
}

async fn a_restart_recovers_live_entries_and_strikes_off_trimmed_ones(server: Server) {
    server.add(0..4);
    let consumer = worker(&server.redis(), "a");
    consumer.clone().open().0.take(4).drain().await.unwrap();
    server.run::<()>("XTRIM jobs MAXLEN 2");
    assert_eq!(server.pending(), 4);

    let (jobs, mut acks) = consumer.open();
    assert_eq!(jobs.take(2).map(finish).collect().await, Ok(vec![(2, 2), (3, 2)]));
    acks.flush().await.unwrap();
    assert_eq!(server.pending(), 0);
}

async fn a_dead_workers_entries_are_claimed_once_idle(server: Server) {
    server.add(0..50);
    let (redis, start) = (server.redis().with_batch(7), std::time::Instant::now());
    worker(&redis, "dead").open().0.take(50).drain().await.unwrap();
    server.run::<()>("XTRIM jobs MAXLEN 40");

    let (jobs, mut acks) = worker(&redis, "heir").claim_after(ms(1000)).open();
    let jobs = jobs.inspect(|_| assert!(start.elapsed() >= ms(990), "claimed too soon"));
    let mut done: Vec<_> = jobs.take(40).map(finish).collect().await.unwrap();
    done.sort();
    assert_eq!(done, (10..50).map(|n| (n, 2)).collect::<Vec<_>>());
    acks.flush().await.unwrap();
    assert_eq!(server.pending(), 0);
}

async fn entries_in_progress_are_not_claimed_again(server: Server) {
    server.add(0..1);
    let mut jobs = worker(&server.redis(), "a").claim_after(ms(1)).open().0.boxed();
    let _slow = jobs.next().await.unwrap().unwrap();
    let sweeps = || server.calls("XPENDING").iter().filter(|words| words[3] == "IDLE").count();
    let before = sweeps();
    during(jobs.next(), until(|| sweeps() > before + 4)).await;
}

async fn a_stop_leaves_nothing_pending(server: Server) {
    server.add(0..5000);
    let (stop, stopped) = smol::channel::bounded(1);
    let (jobs, mut acks) = worker(&server.redis(), "a").open();
    // The last chunk is partial, so its entries are acknowledged after the source has completed.
    let done = jobs.chunks(100).flat_map_iter(|jobs| jobs).map(finish);
    let done = done.inspect(|_| _ = stop.try_send(())).stop_on(stopped.recv(), ms(30_000));
    let done = done.count().await.unwrap();
    acks.flush().await.unwrap();
    assert_eq!((server.pending(), server.lag()), (0, 5000 - done));
    assert!(done >= 100);
}

async fn a_stop_keeps_what_the_read_under_way_brings(server: Server) {
    let stop = async {
        until(|| server.clients("blocked_clients") == 1).await;
        server.add(0..1);
    };
    let done = worker(&server.redis(), "a").open().0.map(finish).stop_on(stop, ms(30_000));
    let done = done.count().await.unwrap();
    // No flush: the completion itself waits. The read may have timed out just before the add.
    assert_eq!((server.pending(), done + server.lag()), (0, 1));
}

async fn a_refusal_is_an_error(server: Server) {
    server.add(0..1);
    server.run::<()>("ACL SETUSER default -xack");
    let (jobs, mut acks) = worker(&server.redis(), "a").open();
    assert_eq!(jobs.map(finish).drain().await.unwrap_err().code(), Some("NOPERM"));
    assert_eq!(acks.flush().await.unwrap_err().code(), Some("NOPERM"));

    server.run::<()>("SET jobs text");
    let jobs = worker(&server.redis(), "a").open().0;
    assert_eq!(jobs.drain().await.unwrap_err().code(), Some("WRONGTYPE"));
}

async fn a_member_needs_no_right_to_create_a_group_that_exists(server: Server) {
    server.add(0..1);
    server.run::<()>("XGROUP CREATE jobs workers 0");
    server.run::<()>("ACL SETUSER default -xgroup -@dangerous");
    assert_eq!(worker(&server.redis(), "a").flux().map(finish).first().await, Ok(Some((0, 1))));
    let stranger = server.redis().stream("jobs").consumer("others", "a").flux();
    assert_eq!(stranger.drain().await.unwrap_err().code(), Some("NOPERM"));
}
