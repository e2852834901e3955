use crate::group::{finish, worker};
use crate::{Server, during, in_time, ms, number, on_tokio, until};
use creditflow::redis::{Redis, Start, cmd};
use creditflow::{Retry, sleep};
use std::cell::RefCell;
use std::sync::{Arc, Mutex};
use std::time::Instant;

on_both_runtimes!(
    acks_made_during_an_outage_arrive,
    a_lost_reply_is_recovered_without_repeating_held_entries,
    reconnecting_backs_off_and_can_give_up,
    a_silent_server_counts_as_lost,
    a_stop_does_not_wait_for_an_absent_server,
    a_command_is_not_repeated_and_the_next_reconnects,
    readers_go_on_after_a_demotion,
    readers_go_on_after_their_stream_is_deleted,
    readers_go_on_after_writes_were_refused,
    readers_go_on_after_a_busy_script_on_another_database,
    readers_go_on_after_the_server_had_too_many_clients,
    workers_start_and_drain_a_full_server,
    a_group_of_new_entries_misses_none_on_an_emptied_server,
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
    // The server has the command when the connection is cut.
    let cut = async {
        until(|| server.clients("blocked_clients") == 1).await;
        server.restart();
    };
    let waiting = redis.command::<()>(cmd("BLPOP").arg("empty").arg(0));
    assert!(futures::join!(waiting.into_future(), cut).0.unwrap_err().is_io_error());
    assert_eq!(count().await, Ok(Some(2)));
}

/// Runs a consumer and a plain reader through `trouble`. Each must then get one more entry.
async fn outlast(server: &Server, url: String, trouble: impl AsyncFnOnce(&dyn Fn() -> usize)) {
    let (redis, retries) = watched(Redis::open(url).unwrap());
    let jobs = worker(&redis, "a").open().0.map(|job| finish(job).0);
    let both = jobs.merge(redis.stream("jobs").read(Start::Oldest).map(|entry| number(&entry)));
    let (seen, writer) = (RefCell::new(Vec::new()), redis.clone().with_timeout(crate::DEADLINE));
    let add = async |n: u64| {
        writer.command::<()>(cmd("XADD").arg(&["jobs", "*", "n"]).arg(n)).await.unwrap();
        until(|| seen.borrow().iter().filter(|seen| **seen == n).count() == 2).await;
    };
    let reading = async { both.map(|n| seen.borrow_mut().push(n)).drain().await.unwrap() };
    during(reading, async {
        add(1).await;
        until(|| server.clients("blocked_clients") == 2).await;
        trouble(&|| retries.lock().unwrap().len()).await;
        add(2).await;
    })
    .await;
    assert_eq!(seen.take(), [1, 1, 2, 2]);
}

async fn readers_go_on_after_a_demotion(server: Server) {
    let primary = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    outlast(&server, server.url(), async |retries| {
        server.run::<()>(&format!("REPLICAOF 127.0.0.1 {}", primary.local_addr().unwrap().port()));
        until(|| retries() >= 3).await;
        server.run::<()>("REPLICAOF NO ONE");
    })
    .await;
}

async fn readers_go_on_after_their_stream_is_deleted(server: Server) {
    for delete in ["DEL jobs", "FLUSHALL"] {
        outlast(&server, server.url(), async |retries| {
            server.run::<()>(delete);
            until(|| retries() >= 1).await;
        })
        .await;
        until(|| server.clients("blocked_clients") == 0).await;
        server.run::<()>("FLUSHALL");
    }
}

async fn readers_go_on_after_writes_were_refused(server: Server) {
    outlast(&server, server.url(), async |retries| {
        server.run::<()>("CONFIG SET min-replicas-to-write 1");
        until(|| retries() >= 3).await;
        server.run::<()>("CONFIG SET min-replicas-to-write 0");

        // A snapshot cannot replace a directory, and after that failure writes get `MISCONF`.
        std::fs::create_dir(server.dir.join("dump.rdb")).unwrap();
        cmd("CONFIG").arg(&["SET", "save", "3600 1"]).exec(&mut server.connect()).unwrap();
        server.run::<()>("BGSAVE");
        until(|| server.info("rdb_last_bgsave_status") == "err").await;
        let before = retries();
        until(|| retries() > before).await;
        server.run::<()>("CONFIG SET stop-writes-on-bgsave-error no");
    })
    .await;
}

async fn readers_go_on_after_a_busy_script_on_another_database(server: Server) {
    server.run::<()>("CONFIG SET busy-reply-threshold 10");
    outlast(&server, format!("{}/1", server.url()), async |retries| {
        // The readers have to connect again, and so to `SELECT`, while the script runs.
        let mut busy = redis::pipe();
        busy.cmd("CLIENT")
            .arg(&["KILL", "TYPE", "normal"])
            .cmd("EVAL")
            .arg("while true do end")
            .arg(0);
        let mut connection = server.connect();
        connection.send_packed_command(&busy.get_packed_pipeline()).unwrap();
        until(|| retries() >= 6).await;
        server.run::<()>("SCRIPT KILL");
        until(|| cmd("PING").exec(&mut server.connect()).is_ok()).await;
    })
    .await;
}

async fn readers_go_on_after_the_server_had_too_many_clients(server: Server) {
    outlast(&server, server.url(), async |retries| {
        let mut only = server.connect();
        cmd("CONFIG").arg(&["SET", "maxclients", "1"]).exec(&mut only).unwrap();
        cmd("CLIENT").arg(&["KILL", "TYPE", "normal"]).exec(&mut only).unwrap();
        until(|| retries() >= 6).await;
        cmd("CONFIG").arg(&["SET", "maxclients", "100"]).exec(&mut only).unwrap();
    })
    .await;
}

async fn workers_start_and_drain_a_full_server(server: Server) {
    server.add(0..100);
    server.run::<()>("XGROUP CREATE jobs workers 0");
    server.run::<()>("CONFIG SET maxmemory 1");
    let (jobs, mut acks) = worker(&server.redis(), "a").open();
    assert_eq!(jobs.map(finish).take(100).count().await, Ok(100));
    acks.flush().await.unwrap();
    assert_eq!(server.pending(), 0);
}

async fn a_group_of_new_entries_misses_none_on_an_emptied_server(mut server: Server) {
    server.add(0..5);
    let mut jobs = worker(&server.redis(), "a").start(Start::New).open().0.map(finish).boxed();
    during(jobs.next(), until(|| server.clients("blocked_clients") == 1)).await;
    // The consumer is not polled meanwhile, so it is away when the entries come.
    server.restart_empty();
    server.add(5..6);
    assert_eq!(jobs.next().await, Some(Ok((5, 1))));
    server.restart_empty();
    server.run::<()>("XADD jobs 1-1 n 6");
    assert_eq!(jobs.next().await, Some(Ok((6, 1))));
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

#[cfg(feature = "tracing")]
#[test]
fn an_outage_is_logged() {
    use tracing::span::{Attributes, Id, Record};
    use tracing::{Event, Metadata};

    struct Log(Arc<Mutex<String>>);

    impl tracing::Subscriber for Log {
        fn enabled(&self, metadata: &Metadata) -> bool {
            *metadata.level() == tracing::Level::WARN
        }
        fn event(&self, event: &Event) {
            self.0.lock().unwrap().push_str(&format!("{event:?}"));
        }
        fn new_span(&self, _: &Attributes) -> Id {
            Id::from_u64(1)
        }
        fn record(&self, _: &Id, _: &Record) {}
        fn record_follows_from(&self, _: &Id, _: &Id) {}
        fn enter(&self, _: &Id) {}
        fn exit(&self, _: &Id) {}
    }

    // A subscriber for one thread would race with other tests to the first use of the call site.
    let (mut server, log) = (Server::start(), Arc::<Mutex<String>>::default());
    tracing::subscriber::set_global_default(Log(log.clone())).unwrap();
    let expected = format!("cannot connect to Redis at 127.0.0.1:{}", server.port);
    on_tokio(in_time(during(worker(&server.redis(), "a").open().0.drain(), async {
        until(|| server.clients("blocked_clients") == 1).await;
        server.process.kill();
        until(|| log.lock().unwrap().contains(&expected)).await;
    })));
}
