use crate::{Server, during, ms, number, until};
use creditflow::redis::{Id, Redis, RedisError, Start};
use creditflow::{Flux, sleep};
use std::cell::RefCell;
use std::time::Instant;

on_both_runtimes!(
    count_is_the_demand,
    both_protocol_versions_work,
    an_idle_read_neither_fails_nor_delays_others,
    new_entries_come_once_each_across_empty_reads_and_reconnects,
    a_drop_closes_the_connection,
    a_stop_emits_the_page_in_hand,
);

#[test]
fn an_id_is_read_and_written_as_text() {
    let max = u64::MAX;
    for (millis, sequence) in [(0, 0), (1_700_000_000_000, 10), (max, max)] {
        let (id, text) = (Id { millis, sequence }, format!("{millis}-{sequence}"));
        assert_eq!(redis::ToRedisArgs::to_redis_args(&id), [text.as_bytes()]);
        assert_eq!((text.parse(), id.to_string()), (Ok(id), text));
    }
    for text in ["", "1", "1-", "-1", "1-2-3", "a-1", "18446744073709551616-0"] {
        assert!(text.parse::<Id>().is_err(), "{text}");
    }
}

async fn count_is_the_demand(server: Server) {
    let stream = server.redis().with_batch(40).stream("jobs");
    let entries = Flux::iter(0..100).map(|n| [("n", n)]).fallible::<RedisError>();
    let ids: Vec<Id> = stream.append(entries).collect().await.unwrap();
    let read = stream.read(Start::After(ids[9])).take(45).map(|entry| (entry.id(), number(&entry)));
    let expected = ids.into_iter().zip(0..).skip(10).take(45);
    assert_eq!(read.collect::<Vec<_>>().await.unwrap(), expected.collect::<Vec<_>>());
    assert_eq!(server.counts("XREAD"), [40, 5]);
}

async fn both_protocol_versions_work(server: Server) {
    server.add(0..3);
    for protocol in ["resp2", "resp3"] {
        let redis = Redis::open(format!("{}/?protocol={protocol}", server.url())).unwrap();
        let stream = redis.with_batch(usize::MAX).stream("jobs");
        let read = stream.read(Start::Oldest).take(3).map(|entry| number(&entry));
        assert_eq!(read.collect().await, Ok(vec![0, 1, 2]));
        for deliveries in [1, 2] {
            let consumer = stream.consumer(protocol, "a").max_unacked(usize::MAX);
            let jobs = consumer.claim_after(std::time::Duration::MAX).open().0;
            let jobs = jobs.take(3).map(|job| job.deliveries());
            assert_eq!(jobs.collect().await, Ok(vec![deliveries; 3]));
        }
    }
}

async fn an_idle_read_neither_fails_nor_delays_others(server: Server) {
    // A synced write would time the disk.
    server.run::<()>("CONFIG SET appendonly no");
    server.add(0..1);
    let redis = server.redis().inspect_retries(|error| panic!("an idle read failed: {error}"));
    let (jobs, mut acks) = redis.stream("jobs").consumer("workers", "a").open();
    let mut jobs = jobs.boxed();
    let first = jobs.next().await.unwrap().unwrap();
    let mut plain = redis.stream("jobs").read(Start::New).boxed();

    let meanwhile = async {
        sleep(ms(3000)).await;
        until(|| server.clients("blocked_clients") == 2).await;
        let start = Instant::now();
        first.ack();
        acks.flush().await.unwrap();
        // Behind a blocking read each add would take up to a quarter of a second.
        let mut times = vec![start.elapsed()];
        for _ in 0..3 {
            let (start, entry) = (Instant::now(), Flux::just([("n", 0)]).fallible::<RedisError>());
            redis.stream("other").append(entry).drain().await.unwrap();
            times.push(start.elapsed());
            sleep(ms(10)).await;
        }
        assert!(times.iter().all(|time| *time < ms(100)), "{times:?}");
    };
    during(
        smol::future::or(async { drop(jobs.next().await) }, async { drop(plain.next().await) }),
        meanwhile,
    )
    .await;

    assert_eq!(server.pending(), 0);
    server.add(1..2);
    assert_eq!(number(&jobs.next().await.unwrap().unwrap()), 1);
    assert_eq!(number(&plain.next().await.unwrap().unwrap()), 1);
}

async fn new_entries_come_once_each_across_empty_reads_and_reconnects(mut server: Server) {
    server.add(5000..5010);
    let seen = RefCell::new(Vec::new());
    let read = server.redis().stream("jobs").read(Start::New);
    let read = read.inspect(|entry| seen.borrow_mut().push((entry.id(), number(entry)))).drain();
    during(read, async {
        until(|| server.clients("blocked_clients") == 1).await;
        // The reader is not polled between a cut and an add, so it is away when they come.
        server.run::<()>("CLIENT KILL TYPE normal");
        server.add(0..300);
        sleep(ms(800)).await;
        server.add(300..600);
        server.restart();
        server.add(600..999);
        until(|| seen.borrow().len() >= 999).await;
        sleep(ms(600)).await;
        server.add(999..1000);
        until(|| seen.borrow().len() >= 1000).await;
    })
    .await;
    let (ids, numbers): (Vec<_>, Vec<_>) = seen.take().into_iter().unzip();
    assert_eq!(numbers, (0..1000).collect::<Vec<_>>());
    assert!(ids.iter().any(|id| id.sequence > 0), "no two entries shared a millisecond");
}

async fn a_drop_closes_the_connection(server: Server) {
    let stream = server.redis().stream("jobs");
    let (jobs, _acks) = stream.consumer("workers", "a").open();
    let both = stream.read(Start::New).map(drop).merge(jobs.map(drop));
    during(both.drain(), until(|| server.clients("blocked_clients") == 2)).await;
    until(|| server.clients("connected_clients") == 1).await;
}

async fn a_stop_emits_the_page_in_hand(server: Server) {
    server.add(0..100);
    let (stop, stopped) = smol::channel::bounded(1);
    let read = server.redis().with_batch(30).stream("jobs").read(Start::Oldest);
    let read = read.inspect(|_| _ = stop.try_send(())).stop_on(stopped.recv(), ms(30_000));
    assert_eq!(read.count().await.unwrap(), 30);
}
