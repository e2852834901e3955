//! However a chain ends, its acknowledgements are out. No test here calls `flush`.

use crate::group::worker;
use crate::{Server, ms, number, until};
use creditflow::redis::{Delivery, RedisError};
use creditflow::{Abandoned, BoxFlux, Error, sleep};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

on_both_runtimes!(
    a_stop_counts_the_page_and_the_unsent_acknowledgements,
    a_stop_waits_for_the_server_to_come_back,
    entries_that_were_not_emitted_go_to_another_worker_untried,
);

/// Runs `chain` on a runtime that is gone right after it, as when `main` returns. No task can run
/// after the chain's last poll. Gives the number of jobs that are still pending.
fn run_and_exit(
    chain: impl AsyncFnOnce(BoxFlux<'static, Delivery, Error>, &dyn Fn(Delivery)),
) -> usize {
    let (server, acked) = (Server::start(), RefCell::new(BTreeSet::new()));
    server.add(0..2000);
    let jobs = worker(&server.redis(), "a").open().0.map_err(Error::new).boxed();
    let ack = |job: Delivery| {
        acked.borrow_mut().insert(job.id().to_string());
        job.ack();
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(crate::in_time(chain(jobs, &ack)));
    drop(runtime);
    let pending: Vec<(String, String, u64, u64)> = server.run("XPENDING jobs workers - + 2000");
    assert!(!acked.borrow().is_empty());
    assert!(pending.iter().all(|row| !acked.borrow().contains(&row.0)), "{pending:?}");
    pending.len()
}

async fn after(millis: u64, job: Delivery) -> Delivery {
    sleep(ms(millis)).await;
    job
}

#[test]
fn a_stopped_worker_with_long_jobs_ends_within_its_grace() {
    for limit in [1, 16] {
        let pending = run_and_exit(async |jobs, ack| {
            let done = jobs.map_unordered(limit, async |job| ack(after(1000, job).await));
            done.stop_on(sleep(ms(1500)), ms(10_000)).drain().await.unwrap();
        });
        assert_eq!(pending, 0);
    }
}

#[test]
fn a_stop_with_a_partial_chunk() {
    let pending = run_and_exit(async |jobs, ack| {
        let (stop, stopped) = smol::channel::bounded(1);
        let chunks = jobs.inspect(|_| _ = stop.try_send(())).chunks(1000);
        let done = chunks.stop_on(stopped.recv(), ms(30_000)).for_each(async |chunk| {
            sleep(ms(50)).await;
            chunk.into_iter().for_each(ack);
        });
        done.await.unwrap();
    });
    assert_eq!(pending, 0);
}

#[test]
fn a_stop_that_runs_out_of_time() {
    let pending = run_and_exit(async |jobs, ack| {
        let (stop, stopped) = smol::channel::bounded(1);
        let done = jobs.take(8).map_unordered(8, async |job| match number(&job) {
            7 => drop((stop.try_send(()), after(60_000, job).await)),
            _ => ack(after(100, job).await),
        });
        done.stop_on(stopped.recv(), ms(500)).drain().await.unwrap_err();
    });
    assert_eq!(pending, 1);
}

#[test]
fn take_before_or_after_the_acknowledgement() {
    let before = run_and_exit(async |jobs, ack| {
        let done = jobs.take(40).map_unordered(16, async |job| ack(after(50, job).await));
        done.drain().await.unwrap();
    });
    let in_line = run_and_exit(async |jobs, ack| jobs.take(40).map(ack).drain().await.unwrap());
    let behind = run_and_exit(async |jobs, ack| jobs.map(ack).take(40).drain().await.unwrap());
    assert_eq!([before, in_line, behind], [0; 3]);
    run_and_exit(async |jobs, ack| {
        let done = jobs.map_unordered(16, async |job| ack(after(5, job).await));
        done.take(40).drain().await.unwrap();
    });
}

#[test]
fn a_timeout_or_a_task_hop_before_the_acknowledgement() {
    run_and_exit(async |jobs, ack| {
        let few = jobs.filter(|job| number(job) < 40).timeout(ms(1000));
        few.map(ack).drain().await.unwrap_err();
    });
    run_and_exit(async |jobs, ack| {
        let done = jobs.run_on(creditflow::rt::Tokio::current()).take(40);
        done.map_unordered(16, async |job| ack(after(50, job).await)).drain().await.unwrap();
    });
}

#[test]
fn acknowledgements_after_the_terminal_has_returned() {
    let first = run_and_exit(async |jobs, ack| ack(jobs.first().await.unwrap().unwrap()));
    let collected = run_and_exit(async |jobs, ack| {
        jobs.take(1000).collect::<Vec<_>>().await.unwrap().into_iter().for_each(ack);
    });
    assert_eq!([first, collected], [0; 2]);
}

#[test]
fn an_error_downstream() {
    let check =
        |job: Delivery| if number(&job) == 40 { Err(Error::new("no luck")) } else { Ok(job) };
    let work = async |job: Delivery, ack: &dyn Fn(Delivery)| {
        check(after(number(&job) % 3 * 5, job).await).map(ack)
    };
    run_and_exit(async |jobs, ack| {
        drop(jobs.try_for_each(|job| work(job, ack)).await.unwrap_err())
    });
    run_and_exit(async |jobs, ack| {
        jobs.try_map_unordered(8, |job| work(job, ack)).drain().await.unwrap_err();
    });
    run_and_exit(async |jobs, ack| {
        jobs.try_map_ordered(8, |job| work(job, ack)).drain().await.unwrap_err();
    });
    run_and_exit(async |jobs, ack| {
        jobs.try_map(|job| check(job).map(ack)).drain().await.unwrap_err();
    });
}

async fn a_stop_counts_the_page_and_the_unsent_acknowledgements(server: Server) {
    server.add(0..2000);
    let ((stop, stopped), held) = (smol::channel::bounded(1), RefCell::new(Vec::new()));
    let mut jobs = worker(&server.redis(), "a").open().0.boxed();
    // It goes on until some entries have been read and not emitted.
    while held.borrow().len() < 3 || server.pending() == held.borrow().len() {
        let job = jobs.next().await.unwrap().unwrap();
        held.borrow_mut().push(job);
    }
    let pending = server.pending();
    server.process.signal("STOP");
    held.take().into_iter().for_each(Delivery::ack);
    let stuck = jobs.then(|_| {
        stop.try_send(()).unwrap();
        std::future::pending::<()>()
    });
    let error = stuck.stop_on(stopped.recv(), ms(50)).drain().await.unwrap_err();
    assert!(error.is_timeout());
    assert_eq!(Error::from(error).downcast_ref(), Some(&Abandoned { items: pending }));
}

async fn a_stop_waits_for_the_server_to_come_back(server: Server) {
    server.add(0..1);
    let ((stop, stopped), is_paused) = (smol::channel::bounded(1), Cell::new(false));
    let done = worker(&server.redis(), "a").open().0.map(|job| {
        server.process.signal("STOP");
        is_paused.set(true);
        job.ack();
        stop.try_send(()).unwrap();
    });
    let mut done = std::pin::pin!(done.stop_on(stopped.recv(), ms(30_000)).drain());
    crate::during(&mut done, async {
        until(|| is_paused.get()).await;
        sleep(ms(500)).await;
    })
    .await;
    server.process.signal("CONT");
    done.await.unwrap();
    assert_eq!(server.pending(), 0);
}

async fn entries_that_were_not_emitted_go_to_another_worker_untried(server: Server) {
    server.add(0..2000);
    let mut last = 0;
    let jobs = worker(&server.redis(), "a").open().0.try_map(|job| {
        last = number(&job);
        job.ack();
        let has_read_ahead = server.entries_read() > last + 1;
        if has_read_ahead { Err(RedisError::from(Error::new("no luck"))) } else { Ok(()) }
    });
    jobs.drain().await.unwrap_err();
    let next = worker(&server.redis(), "b").open().0.map(crate::group::finish).first().await;
    assert_eq!(next, Ok(Some((last + 1, 1))));
}
