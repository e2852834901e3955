//! Entries that fail again and again.

use crate::group::{finish, worker};
use crate::{Server, during, ms, number, on_tokio, process_arguments, spawn_process, until};
use creditflow::redis::{Redis, Start, cmd};
use creditflow::{sleep, timeout};
use std::cell::{Cell, RefCell};

on_both_runtimes!(
    failing_entries_leave_room_for_the_others,
    failing_entries_that_come_back_at_once_starve_nothing,
    an_entry_is_tried_for_ever_by_default,
    one_suspect_is_in_flight_while_new_entries_go_on,
    a_dead_letter_has_the_whole_entry,
    an_entry_that_cannot_be_moved_stays_pending,
    a_worker_that_stalls_in_a_move_leaves_no_second_dead_letter,
);

async fn failing_entries_leave_room_for_the_others(server: Server) {
    server.add(0..6024);
    let good = worker(&server.redis(), "a").open().0.filter(|job| number(job) >= 1024);
    assert_eq!(good.map(finish).take(5000).count().await, Ok(5000));
}

async fn failing_entries_that_come_back_at_once_starve_nothing(server: Server) {
    server.add(0..100);
    let jobs = worker(&server.redis(), "a").max_unacked(20).claim_after(ms(0)).open().0;
    // Entry 49 comes after all the hopeless ones, and succeeds at its fourth try.
    let good = jobs.filter(|job| number(job) > 49 || number(job) == 49 && job.deliveries() == 4);
    assert_eq!(good.map(finish).take(51).count().await, Ok(51));
}

async fn an_entry_is_tried_for_ever_by_default(server: Server) {
    server.add(0..1);
    let jobs = worker(&server.redis(), "a").claim_after(ms(10)).open().0;
    let counts = jobs.take(12).map(|job| job.deliveries()).collect::<Vec<_>>();
    assert_eq!((counts.await, server.pending()), (Ok((1..=12).collect()), 1));
}

async fn one_suspect_is_in_flight_while_new_entries_go_on(server: Server) {
    server.add(0..10);
    let (suspects, fresh) = (RefCell::new(Vec::new()), Cell::new(0));
    let jobs = worker(&server.redis(), "a").claim_after(ms(50)).open().0.map(|job| {
        if number(&job) >= 10 {
            fresh.set(fresh.get() + finish(job).1);
        } else if job.deliveries() >= 3 {
            suspects.borrow_mut().push(job);
            assert_eq!(suspects.borrow().len(), 1);
        }
    });
    during(jobs.drain(), async {
        for round in 1..=10 {
            until(|| suspects.borrow().len() == 1).await;
            server.add(10..15);
            until(|| fresh.get() == 5 * round).await;
            assert_eq!(finish(suspects.take().remove(0)).1, 3);
        }
    })
    .await;
}

#[test]
#[ignore = "the body of the processes that another test starts"]
fn crashing_process() {
    let redis = Redis::open(&*process_arguments()[0]).unwrap();
    let work = worker(&redis, "a").open().0.map_unordered(16, async |job| {
        let outcome = if job.deliveries() > 5 { "diverted" } else { "done" };
        if number(&job) == 150 && outcome == "done" {
            std::process::exit(9);
        }
        redis.command::<()>(cmd("SADD").arg(outcome).arg(number(&job))).await.unwrap();
        job.ack();
    });
    on_tokio(work.take_until(crate::end_of_input()).drain()).unwrap();
}

#[test]
fn an_entry_that_kills_the_worker_is_the_only_one_diverted() {
    let server = Server::start();
    server.add(0..300);
    server.run::<()>("XGROUP CREATE jobs workers 0");
    let restart = || spawn_process("failing::crashing_process", &server.url());
    let mut process = restart();
    let is_over = || {
        if process.0.try_wait().unwrap().is_some() {
            process = restart();
        }
        server.lag() == 0 && server.pending() == 0
    };
    on_tokio(timeout(crate::DEADLINE, until(is_over))).unwrap();
    assert_eq!(server.run::<Vec<u64>>("SMEMBERS diverted"), [150]);
    assert_eq!(server.run::<usize>("SCARD done"), 299);
}

async fn a_dead_letter_has_the_whole_entry(server: Server) {
    let mut fields = vec![(b"n".to_vec(), b"0".to_vec()), (b"n".to_vec(), b"\xff\r\n".to_vec())];
    fields.extend((0..10_000).map(|n| (n.to_string().into_bytes(), Vec::new())));
    let id: String =
        cmd("XADD").arg("jobs").arg("*").arg(&fields).query(&mut server.connect()).unwrap();
    server.add(1..3);
    let (redis, tries) = (server.redis(), RefCell::new(Vec::new()));
    let jobs = worker(&redis, "a").claim_after(ms(10)).dead_letter("dead", 4).flux().map(|job| {
        if number(&job) == 0 { tries.borrow_mut().push(job.deliveries()) } else { job.ack() }
    });
    let dead = during(jobs.drain(), redis.stream("dead").read(Start::Oldest).first()).await;
    fields.push((b"source-id".to_vec(), id.into_bytes()));
    let fields = fields.iter().map(|(name, value)| (&name[..], &value[..]));
    assert!(dead.unwrap().unwrap().fields().eq(fields));
    assert_eq!((tries.take(), server.pending(), server.run("XLEN dead")), (vec![1, 2, 3, 4], 0, 1));
}

async fn an_entry_that_cannot_be_moved_stays_pending(server: Server) {
    server.add(0..1);
    server.run::<()>("SET dead text");
    let consumer = worker(&server.redis(), "a").claim_after(ms(10)).dead_letter("dead", 1);
    assert_eq!(consumer.clone().flux().drain().await.unwrap_err().code(), Some("WRONGTYPE"));
    assert_eq!(server.pending(), 1);

    // A full server refuses the move, and the other entries go on.
    server.run::<()>("DEL dead");
    server.add(1..3);
    server.run::<()>("CONFIG SET maxmemory 1");
    during(consumer.flux().map(finish).drain(), async {
        until(|| server.lag() == 0 && server.pending() == 1).await;
        sleep(ms(300)).await;
        assert_eq!((server.pending(), server.numbers("dead")), (1, vec![]));
        server.run::<()>("CONFIG SET maxmemory 0");
        until(|| server.pending() == 0).await;
    })
    .await;
    assert_eq!(server.numbers("dead"), [0]);
}

async fn a_worker_that_stalls_in_a_move_leaves_no_second_dead_letter(server: Server) {
    server.add(0..1);
    let consumer = |name| worker(&server.redis(), name).claim_after(ms(10)).dead_letter("dead", 1);
    let mut stalled = std::pin::pin!(consumer("a").flux().drain());
    // No reply comes during a poll, so this stops between the claim and the transaction.
    while !server.calls("XCLAIM").iter().flatten().any(|word| word == "RETRYCOUNT") {
        server.process.signal("STOP");
        assert!(futures::poll!(&mut stalled).is_pending());
        server.process.signal("CONT");
        sleep(ms(50)).await;
    }
    during(consumer("b").flux().drain(), until(|| server.pending() == 0)).await;
    during(stalled, until(|| !server.calls("XDEL").is_empty())).await;
    assert_eq!(server.numbers("dead"), [0]);
}

#[test]
#[should_panic = "`key` must not be the stream that is being consumed"]
fn a_stream_is_not_its_own_dead_letter_stream() {
    let _ = worker(&Redis::open("redis://127.0.0.1:1").unwrap(), "a").dead_letter("jobs", 5);
}
