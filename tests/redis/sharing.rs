//! How workers share a stream, and how long a job stays with one.

use crate::group::{finish, worker};
use crate::{Server, during, ms, number, until};
use creditflow::redis::Consumer;
use creditflow::sleep;
use futures::future::join_all;
use std::cell::RefCell;

on_both_runtimes!(
    four_workers_share_short_jobs,
    a_worker_takes_no_long_job_that_it_cannot_start,
    jobs_that_turn_slow_are_handed_back_untried,
    a_lone_worker_keeps_the_order_of_what_it_handed_back,
    a_job_that_outlasts_the_claim_time_runs_once,
    a_hung_job_is_tried_again,
    a_lease_that_was_lost_is_not_taken_back,
);

/// A job's worker, number and delivery count.
type Run = (usize, u64, u64);

/// Runs four workers of `limit` slots until `jobs` are acknowledged, and lists each start.
async fn share(
    server: &Server,
    jobs: u64,
    limit: usize,
    settings: impl Fn(Consumer) -> Consumer,
    millis: impl Fn(u64) -> u64,
) -> Vec<Run> {
    let (runs, millis) = (&RefCell::new(Vec::new()), &millis);
    let work = |index: usize| {
        let jobs = settings(worker(&server.redis(), &index.to_string())).open().0;
        let done = jobs.map_unordered(limit, move |job| async move {
            runs.borrow_mut().push((index, number(&job), job.deliveries()));
            if millis(number(&job)) > 0 {
                sleep(ms(millis(number(&job)))).await;
            }
            job.ack();
        });
        async { done.drain().await.unwrap() }
    };
    during(join_all((0..4).map(work)), async {
        until(|| server.clients("blocked_clients") == 4).await;
        server.add(0..jobs);
        until(|| runs.borrow().len() as u64 >= jobs && server.pending() == 0).await;
    })
    .await;
    let mut tries: Vec<_> = runs.borrow().iter().map(|run| (run.1, run.2)).collect();
    tries.sort_unstable();
    assert!(tries.into_iter().eq((0..jobs).map(|n| (n, 1))), "not each once: {runs:?}");
    runs.take()
}

fn shares(runs: &[Run], from: u64) -> [usize; 4] {
    [0, 1, 2, 3].map(|index| runs.iter().filter(|run| run.0 == index && run.1 >= from).count())
}

async fn four_workers_share_short_jobs(server: Server) {
    let shares = shares(&share(&server, 200, 1, |same| same, |_| 50).await, 0);
    assert!(shares.iter().all(|share| (40..=60).contains(share)), "{shares:?}");
}

async fn a_worker_takes_no_long_job_that_it_cannot_start(server: Server) {
    server.add(0..100);
    let started = RefCell::new(0);
    let stuck = worker(&server.redis(), "a").open().0.map_unordered(16, async |_job| {
        *started.borrow_mut() += 1;
        std::future::pending::<()>().await;
    });
    during(stuck.drain(), async {
        until(|| *started.borrow() == 16).await;
        sleep(ms(300)).await;
        assert_eq!(server.pending(), 16);
    })
    .await;
}

async fn jobs_that_turn_slow_are_handed_back_untried(server: Server) {
    let runs = share(&server, 3100, 1, |same| same, |n| if n < 3000 { 0 } else { 200 }).await;
    let shares = shares(&runs, 3000);
    assert!(shares.iter().all(|share| (15..=40).contains(share)), "{shares:?}");
}

async fn a_lone_worker_keeps_the_order_of_what_it_handed_back(server: Server) {
    server.add(0..2000);
    let mut jobs = worker(&server.redis(), "a").open().0.boxed();
    let mut has_stalled = false;
    for n in 0..2000 {
        let job = jobs.next().await.unwrap().unwrap();
        if !has_stalled && server.entries_read() > n + 1 {
            has_stalled = true;
            until(|| server.calls("XCLAIM").iter().flatten().any(|word| word == "TIME")).await;
        }
        assert_eq!(finish(job), (n, 1));
        if has_stalled && n > 300 {
            return;
        }
    }
    panic!("it never read ahead");
}

async fn a_job_that_outlasts_the_claim_time_runs_once(server: Server) {
    // Two workers stay idle, and would claim.
    share(&server, 2, 1, |consumer| consumer.claim_after(ms(1500)), |_| 4000).await;
}

async fn a_hung_job_is_tried_again(server: Server) {
    server.add(0..1);
    let consumer = worker(&server.redis(), "a").claim_after(ms(100)).renew_for(ms(1000));
    let (mut jobs, start) = (consumer.max_unacked(1).flux().boxed(), std::time::Instant::now());
    let _hung = jobs.next().await.unwrap().unwrap();
    assert_eq!(finish(jobs.next().await.unwrap().unwrap()), (0, 2));
    assert!(start.elapsed() >= ms(1000));
}

async fn a_lease_that_was_lost_is_not_taken_back(server: Server) {
    server.add(0..1);
    let consumer = worker(&server.redis(), "a").claim_after(ms(2000));
    let job = consumer.flux().first().await.unwrap().unwrap();
    server.run::<()>(&format!("XCLAIM jobs workers b 0 {}", job.id()));
    sleep(ms(1500)).await;
    assert_eq!(server.run::<Vec<redis::Value>>("XPENDING jobs workers - + 9 b").len(), 1);
}
