use creditflow::testkit::{VirtualTime, at, ms, outcome, run};
use creditflow::*;
use futures::FutureExt;
use std::cell::{Cell, RefCell};
use std::future::ready;

fn rows(count: u64) -> Flux<impl Source<Item = u64, Error = Error>> {
    Flux::iter(0..count).fallible()
}

/// A commit that adds its position to `log`.
fn logging<P>(log: &RefCell<Vec<P>>) -> impl FnMut(P) -> std::future::Ready<Result<(), Error>> {
    |position| {
        log.borrow_mut().push(position);
        ready(Ok(()))
    }
}

async fn finish_after(millis: u64, ticket: Ticket) {
    sleep(ms(millis)).await;
    ticket.done();
}

#[test]
fn positions_are_opaque_and_go_by_order_of_arrival() {
    #[derive(Debug, PartialEq)]
    struct Cursor(u64);
    let log = RefCell::default();
    let job = Flux::iter([(90, 20), (7, 10), (7, 30), (3, 40)]).fallible::<Error>().checkpoint(
        9,
        |row| Cursor(row.0),
        logging(&log),
        |rows| rows.map_unordered(9, |(row, ticket)| finish_after(row.1, ticket)),
    );
    run(job.count()).unwrap();
    assert_eq!(log.take(), [Cursor(7), Cursor(7), Cursor(3)]);
}

#[test]
fn commits_run_one_at_a_time_and_merge() {
    let (time, log) = (VirtualTime::new(), RefCell::new(Vec::new()));
    let commit = |row| {
        log.borrow_mut().push((time.elapsed().as_millis(), row));
        sleep(ms(35)).map(Ok)
    };
    let job = rows(6).checkpoint(
        9,
        |row| *row,
        commit,
        |rows| rows.then(|(_, ticket)| finish_after(10, ticket)),
    );
    time.block_on(job.count()).unwrap();
    assert_eq!((log.take(), time.elapsed()), (vec![(10, 0), (45, 3), (80, 5)], ms(115)));
}

#[test]
fn it_reads_at_most_max_open_from_the_oldest_unfinished_item() {
    let (time, read, log) = (VirtualTime::new(), Cell::new(0), RefCell::default());
    let job = rows(100).inspect(|_| read.set(read.get() + 1)).checkpoint(
        8,
        |row| *row,
        logging(&log),
        |rows| rows.map_unordered(50, |(row, t)| finish_after(if row == 3 { 500 } else { 1 }, t)),
    );
    let mut job = Box::pin(job.count());
    assert!(time.block_on(timeout(ms(400), &mut job)).is_err());
    assert_eq!((read.get(), log.borrow().last().copied()), (3 + 8, Some(2)));
    assert_eq!(time.block_on(job).unwrap(), 100);
}

#[test]
fn a_dropped_ticket_is_an_error_wherever_it_is() {
    for (lost, max_open) in [(0, 4), (5, 4), (5, 1000), (19, 4), (19, 1000)] {
        let log = RefCell::default();
        let job = rows(20).checkpoint(
            max_open,
            |row| *row,
            logging(&log),
            |rows| {
                rows.map_unordered(3, |(row, ticket)| async move {
                    sleep(ms(5)).await;
                    (row != lost).then(|| ticket.done())
                })
            },
        );
        let error = run(job.count()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Aborted);
        assert!(error.to_string().contains(&format!("ticket of item {lost} ")), "{error}");
        assert_eq!(log.take().pop(), lost.checked_sub(1));
    }
}

#[test]
fn a_dropped_ticket_ends_an_idle_source_and_an_endless_pipeline() {
    let log = RefCell::default();
    let job = rows(1).chain(Flux::never().fallible()).checkpoint(
        9,
        |row| *row,
        logging(&log),
        |rows| rows.map(drop).merge(Flux::interval(ms(5)).map(drop).fallible()),
    );
    assert_eq!(run(timeout(ms(99), job.count())).unwrap().unwrap_err().kind(), ErrorKind::Aborted);
}

#[test]
fn the_pipelines_error_wins_though_it_comes_after_the_drop() {
    let log = RefCell::default();
    let job = rows(20).checkpoint(
        9,
        |row| *row,
        logging(&log),
        |rows| {
            rows.try_map_ordered(4, |(row, ticket)| async move {
                if row == 2 {
                    Err(Error::new("row 2"))
                } else {
                    finish_after(50, ticket).map(Ok).await
                }
            })
        },
    );
    assert_eq!(run(job.count()).unwrap_err().to_string(), "row 2");
    assert_eq!(log.take().pop(), Some(1));
}

#[test]
fn a_failed_commit_stops_the_job() {
    let job = rows(u64::MAX).checkpoint(
        9,
        |row| *row,
        |_| ready(Err(Error::new("disk full"))),
        |rows| rows.then(|(_, ticket)| finish_after(1, ticket)),
    );
    let (items, end) = outcome(job);
    assert!(items.len() <= 2);
    assert_eq!(end.unwrap_err().to_string(), "disk full");
}

#[test]
fn a_stop_drops_what_is_upstream_and_drains_the_pipeline() {
    let (time, log) = (VirtualTime::new(), RefCell::default());
    let job = rows(1000).prefetch(500).checkpoint(
        99,
        |row| *row,
        logging(&log),
        |rows| rows.map_unordered(2, |(_, ticket)| finish_after(10, ticket)),
    );
    assert_eq!(time.block_on(job.stop_on(sleep(ms(15)), ms(100)).count()).unwrap(), 4);
    assert_eq!((log.take().pop(), time.elapsed()), (Some(3), ms(20)));
}

#[test]
fn the_end_waits_for_tickets_that_left_the_pipeline() {
    let log = RefCell::default();
    let job = rows(5).checkpoint(9, |row| *row, logging(&log), |rows| rows);
    run(job.map_unordered(9, |(_, ticket)| finish_after(10, ticket)).count()).unwrap();
    assert_eq!(log.take().pop(), Some(4));
}

#[test]
fn a_take_that_cancels_the_pipelines_input_is_no_error() {
    let log = RefCell::default();
    let job = rows(100).checkpoint(
        9,
        |row| *row,
        logging(&log),
        |rows| rows.map_ordered(4, |(row, ticket)| finish_after(10 + row, ticket)).take(3),
    );
    assert_eq!((run(job.count()).unwrap(), log.take().pop()), (3, Some(2)));
}

#[test]
fn a_cancel_waits_for_the_last_commit_across_a_task_too() {
    for (hop, by_timeout) in [(false, false), (false, true), (true, false), (true, true)] {
        let (time, (log, commits)) = (VirtualTime::new(), std::sync::mpsc::channel());
        let commit = move |row| {
            let log = log.clone();
            sleep(ms(40)).map(move |()| log.send(row).map_err(Error::new))
        };
        let job = Flux::iter(0..99).checkpoint(
            9,
            |row| *row,
            commit,
            |rows| rows.then(|(row, ticket)| finish_after(if row < 3 { 10 } else { 9999 }, ticket)),
        );
        let job = if hop { job.run_on(time.clone()).boxed() } else { job.boxed() };
        let job = if by_timeout { job.timeout(ms(45)).boxed() } else { job.take(3).boxed() };
        assert_eq!(time.block_on(job.count()).is_err(), by_timeout);
        assert_eq!((Vec::from_iter(commits.try_iter()), time.elapsed()), (vec![0, 2], ms(90)));
    }
}

#[test]
fn the_grace_cuts_a_commit_that_hangs() {
    let (time, hangs) = (VirtualTime::new(), |_| std::future::pending());
    let job =
        rows(3).checkpoint(9, |row| *row, hangs, |rows| rows.map(|(_, ticket)| ticket.done()));
    let error = time.block_on(job.stop_on(sleep(ms(5)), ms(100)).count()).unwrap_err();
    assert_eq!((error.kind(), time.elapsed()), (ErrorKind::Timeout, ms(105)));
}

#[tokio::test]
async fn a_job_can_be_spawned_and_keeps_its_error_type() {
    let job = tokio::spawn(async {
        let limiter = Limiter::fixed(2);
        let retry = Retry::times(1).when(|_: &anyhow::Error| true).after(|_| None);
        let commit = |name: String| async move { anyhow::bail!("cannot save {name}") };
        let names = Flux::iter(["a".to_owned(), "b".to_owned()]).fallible();
        let job = names.checkpoint(
            1,
            |name| name.clone(),
            commit,
            |names| {
                names.call_ordered(&limiter, retry, |(_, ticket)| finish_after(0, ticket).map(Ok))
            },
        );
        job.count().await
    });
    let error: anyhow::Error = job.await.unwrap().unwrap_err();
    assert_eq!(error.to_string(), "cannot save a");
}

#[test]
fn tickets_finish_on_other_threads() {
    let log = RefCell::default();
    let job = rows(20_000).checkpoint(
        16,
        |row| *row,
        logging(&log),
        |rows| rows.run_on(rt::Threads).map(|(_, ticket)| ticket.done()).run_on(rt::Threads),
    );
    assert_eq!(rt::block_on(timeout(ms(60_000), job.count())).unwrap().unwrap(), 20_000);
    assert!(log.borrow().is_sorted() && log.take().pop() == Some(19_999));
}

#[test]
fn a_slow_partition_does_not_hold_back_the_commits_of_another() {
    let log = RefCell::default();
    let records = Flux::iter([('a', 1, 50), ('b', 4, 10), ('a', 2, 5), ('b', 8, 20)]);
    let job = records.fallible::<Error>().checkpoint_partitions(
        &Partitions::new(),
        9,
        |record| (record.0, record.1),
        logging(&log),
        |records| records.map_unordered(9, |(record, ticket)| finish_after(record.2, ticket)),
    );
    run(job.count()).unwrap();
    assert_eq!(log.take(), [[('b', 4)], [('b', 8)], [('a', 2)]]);
}

#[test]
fn late_tickets_of_a_revoked_partition_are_ignored() {
    let (partitions, log, revoked) = (Partitions::new(), RefCell::default(), &Cell::new(0));
    // The offset, and how long its work takes. Offset 2 comes again after the revocation.
    let records = at([(0, (1, 5)), (0, (2, 30)), (0, (3, 31)), (0, (4, 5)), (20, (2, 50))]);
    let job = records.fallible::<Error>().checkpoint_partitions(
        &partitions,
        3,
        |record| ('a', record.0),
        logging(&log),
        |records| {
            records.map_unordered(9, |((offset, millis), ticket)| async move {
                sleep(ms(millis)).await;
                revoked.set(revoked.get() + u32::from(ticket.is_revoked()));
                (offset != 3).then(|| ticket.done())
            })
        },
    );
    let revoke = async {
        sleep(ms(15)).await;
        partitions.revoke(&'a')
    };
    let (count, last) = run(futures::future::join(job.count(), revoke));
    assert_eq!((count.unwrap(), last, revoked.get()), (5, Some(1), 2));
    assert_eq!(log.take(), [[('a', 1)], [('a', 2)]]);
}

#[test]
fn a_settled_partition_is_handed_over_whole() {
    let (time, partitions, log) = (VirtualTime::new(), Partitions::new(), RefCell::default());
    let job = rows(6).checkpoint_partitions(
        &partitions,
        9,
        |row| (row % 2, *row),
        logging(&log),
        |rows| {
            rows.map_unordered(9, |(row, ticket)| {
                finish_after(if row == 1 { 90 } else { 30 - row }, ticket)
            })
        },
    );
    let hand_over = async {
        partitions.settled(&0).await;
        (partitions.revoke(&0), partitions.revoke(&7), time.elapsed())
    };
    let (_, handed) = time.block_on(futures::future::join(job.count(), hand_over));
    assert_eq!(handed, (Some(4), None, ms(30)));
}
