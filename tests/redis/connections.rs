//! Wrong addresses, slow links, idle connections and busy callers.

use crate::group::{finish, worker};
use crate::proxy::Proxy;
use crate::{Server, in_time, ms, number, on_tokio, until};
use creditflow::redis::{Redis, RedisError, Start, cmd};
use creditflow::{Error, Flux, sleep, timeout};
use std::io::{Read, Write};
use std::net::TcpListener;

on_both_runtimes!(
    large_entries_cross_a_slow_link,
    large_entries_after_small_ones_cross_a_slow_link,
    a_first_connection_that_fails_is_an_error,
    a_connection_that_the_server_closed_loses_no_write,
    a_cancelled_connect_leaves_no_timeout_behind,
    a_command_that_would_change_the_connection_is_refused,
    a_blocking_command_holds_up_no_acknowledgement,
);

/// Each of these transfers takes more than two timeouts.
fn over_a_slow_link(server: &Server) -> (Redis, Proxy) {
    server.run::<()>("CONFIG SET slowlog-log-slower-than -1");
    let proxy = Proxy::start(server.port, 2e6);
    (Redis::open(proxy.url()).unwrap().with_timeout(ms(1500)), proxy)
}

async fn append_large(redis: &Redis, numbers: std::ops::Range<u64>) {
    let entries =
        Flux::iter(numbers).map(|n| [("n", n.to_string()), ("body", "x".repeat(100_000))]);
    redis.stream("jobs").append(entries.fallible::<RedisError>()).drain().await.unwrap();
}

async fn large_entries_cross_a_slow_link(server: Server) {
    let (redis, _proxy) = over_a_slow_link(&server);
    append_large(&redis, 0..70).await;
    server.run::<()>("SETRANGE large 100000 x");
    let read = redis.stream("jobs").read(Start::Oldest).take(70).count();
    let consumed = worker(&redis, "a").open().0.map(finish).take(70).collect::<Vec<_>>();
    let gets = Flux::iter(0..70).map(|_| cmd("GET").arg("large").take()).fallible::<RedisError>();
    let got = redis.pipelined::<(), _, _>(gets).count();
    let first_tries = (0..70).map(|n| (n, 1)).collect();
    assert_eq!(futures::join!(read, consumed, got), (Ok(70), Ok(first_tries), Ok(70)));
}

async fn large_entries_after_small_ones_cross_a_slow_link(server: Server) {
    let (redis, _proxy) = over_a_slow_link(&server);
    server.add(0..1);
    append_large(&server.redis(), 1..70).await;
    let read = redis.stream("jobs").read(Start::Oldest).take(70).map(|entry| number(&entry));
    assert_eq!(read.collect::<Vec<_>>().await, Ok((0..70).collect()));
}

/// The errors of a consumer and a plain reader.
async fn errors(url: &str) -> [RedisError; 2] {
    let redis = Redis::open(url).unwrap().with_timeout(ms(1000));
    let consumed = worker(&redis, "a").open().0.drain().await;
    [consumed, redis.stream("jobs").read(Start::New).drain().await].map(Result::unwrap_err)
}

async fn a_first_connection_that_fails_is_an_error(mut server: Server) {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    for error in errors(&format!("redis://{address}")).await {
        assert!(error.is_timeout() && error.to_string().contains(&address.to_string()), "{error}");
    }
    server.run::<()>(&format!("REPLICAOF 127.0.0.1 {}", address.port()));
    let on_a_replica = worker(&server.redis(), "a").open().0.drain().await;
    assert_eq!(on_a_replica.unwrap_err().code(), Some("READONLY"));

    server.run::<()>("CONFIG SET requirepass secret");
    for error in errors(&server.url()).await {
        assert_eq!(error.code(), Some("NOAUTH"));
    }
    server.process.kill();
    for error in errors(&server.url()).await {
        assert!(error.is_connection_refusal(), "{error}");
    }
}

async fn a_connection_that_the_server_closed_loses_no_write(server: Server) {
    let stream = server.redis().stream("jobs");
    let append = |n: u64| stream.append(Flux::just([("n", n)]).fallible::<RedisError>()).drain();
    append(0).await.unwrap();
    server.run::<()>("CONFIG SET timeout 1");
    until(|| server.clients("connected_clients") == 1).await;
    append(1).await.unwrap();
    assert_eq!(server.numbers("jobs"), [0, 1]);
}

#[test]
fn a_busy_consumer_times_out_none_of_many_commands() {
    async fn check(server: Server) {
        let redis = server.redis().with_timeout(ms(1000));
        redis.command::<()>(&cmd("PING")).await.unwrap();
        let counts = Flux::iter(0..500).fallible();
        let counts = counts.try_map_unordered(500, |_| redis.command::<u64>(cmd("INCR").arg("k")));
        let mut counts = counts.boxed();
        counts.next().await.unwrap().unwrap();
        std::thread::sleep(ms(1500));
        assert_eq!(counts.count().await, Ok(499));
    }
    let one_thread = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    one_thread.block_on(in_time(check(Server::start())));
    on_tokio(in_time(check(Server::start())));
    smol::block_on(in_time(check(Server::start())));
}

async fn a_cancelled_connect_leaves_no_timeout_behind(server: Server) {
    let redis = server.redis().with_timeout(ms(1000));
    let mut cancelled = Box::pin(redis.command::<()>(&cmd("PING")));
    assert!(futures::poll!(&mut cancelled).is_pending());
    drop(cancelled);
    sleep(ms(1200)).await;
    assert_eq!(redis.command(&cmd("PING")).await, Ok(Some("PONG".to_owned())));
}

async fn a_command_that_would_change_the_connection_is_refused(server: Server) {
    let redis = server.redis();
    for line in ["SELECT 1", "multi", "SUBSCRIBE news", "CLIENT reply OFF", "HELLO 3", "RESET", ""]
    {
        let command =
            creditflow::redis::Cmd::new().arg(Vec::from_iter(line.split_whitespace())).take();
        let alone = redis.command::<()>(&command).await.map(drop);
        let piped =
            redis.pipelined::<(), RedisError, _>(Flux::just(command).fallible()).drain().await;
        for error in [alone, piped].map(Result::unwrap_err) {
            assert!(error.to_string().contains("was not sent"), "{line}: {error}");
        }
    }
    redis.command::<()>(cmd("SET").arg("select").arg("multi")).await.unwrap();
    assert_eq!(server.run::<String>("GET select"), "multi");
}

async fn a_blocking_command_holds_up_no_acknowledgement(server: Server) {
    server.add(0..1);
    let redis = server.redis().with_timeout(crate::DEADLINE);
    crate::during(redis.command::<()>(cmd("BLPOP").arg("empty").arg(0)), async {
        until(|| server.clients("blocked_clients") == 1).await;
        worker(&redis, "a").open().0.map(finish).first().await.unwrap();
        until(|| server.pending() == 0).await;
    })
    .await;
}

/// Debian has no such server, so this one knows only its version. To try a real one, set
/// `REDIS_6_URL`.
#[test]
fn an_old_server_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = format!("redis://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten().take(2) {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = client.read(&mut buffer) {
                let commands = buffer[..length].iter().filter(|byte| **byte == b'*').count();
                client
                    .write_all("$19\r\nredis_version:6.2.6\r\n".repeat(commands).as_bytes())
                    .unwrap();
            }
        }
    });
    let url = std::env::var("REDIS_6_URL").unwrap_or(own);
    for error in on_tokio(timeout(crate::DEADLINE, errors(&url))).unwrap() {
        assert!(error.to_string().contains("version 6.2"), "{error}");
    }
}

#[test]
fn an_error_of_the_crate_converts_and_a_timeout_stays_one() {
    let late = smol::block_on(timeout(ms(1), std::future::pending::<()>())).unwrap_err();
    let late = RedisError::from(late);
    assert!(late.is_timeout());
    assert_eq!(Error::from(late).kind(), creditflow::ErrorKind::Timeout);
    let refusal = redis::make_extension_error("OOM".into(), None);
    assert_eq!(RedisError::from(Error::new(refusal)).code(), Some("OOM"));
    let other = RedisError::from(Error::new("no luck"));
    assert!(!other.is_timeout() && other.to_string().contains("no luck"));
}
