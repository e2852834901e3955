use crate::{Server, ms};
use creditflow::redis::{Redis, RedisError, cmd};
use creditflow::{Flux, Overflow, sleep};
use std::collections::BTreeSet;
use std::time::Duration;

on_both_runtimes!(
    a_command_is_a_lazy_mono_and_nil_is_empty,
    text_stays_one_argument,
    commands_share_one_connection,
    a_pipeline_keeps_order_and_the_place_of_an_error,
    a_pipeline_does_not_wait_to_fill,
    a_scan_follows_demand,
    a_sparse_scan_grows_its_count,
    a_busy_consumer_causes_no_timeout,
);

async fn a_command_is_a_lazy_mono_and_nil_is_empty(server: Server) {
    let redis = server.redis().with_timeout(Duration::MAX);
    let set = redis.command::<()>(cmd("SET").arg("k").arg("seven"));
    assert_eq!(redis.command::<String>(cmd("GET").arg("k")).await, Ok(None));
    set.await.unwrap();
    assert_eq!(redis.command(cmd("GET").arg("k")).await, Ok(Some("seven".to_owned())));

    let mistyped = redis.command::<u64>(cmd("GET").arg("k")).await.unwrap_err();
    assert_eq!(mistyped.kind(), redis::ErrorKind::UnexpectedReturnType);
    let refused = redis.command::<u64>(cmd("XLEN").arg("k")).await.unwrap_err();
    assert_eq!(refused.code(), Some("WRONGTYPE"));
    assert!(Redis::open("not a url").is_err());
}

async fn text_stays_one_argument(server: Server) {
    let text = "a b\r\nSET stray 1\r\n";
    let stream = server.redis().stream(text);
    let entries = Flux::just([(text, &b"\xff\0\r\n"[..])]).fallible::<RedisError>();
    stream.append(entries).drain().await.unwrap();
    let job = stream.consumer(text, text).open().0.first().await.unwrap().unwrap();
    assert_eq!(job.fields().collect::<Vec<_>>(), [(text.as_bytes(), &b"\xff\0\r\n"[..])]);
    assert!(job.get::<u64>("n").unwrap_err().to_string().contains(&job.id().to_string()));
    assert!(job.get::<u64>(text).is_err());
    assert_eq!(server.run::<Vec<String>>("KEYS *"), [text]);
}

async fn commands_share_one_connection(server: Server) {
    let redis = server.redis();
    let ids = Flux::iter(0..50).fallible();
    let ids = ids.try_map_unordered(50, |_| redis.command::<u64>(cmd("CLIENT").arg("ID")));
    assert_eq!(ids.collect::<BTreeSet<_>>().await.unwrap().len(), 1);
}

async fn a_pipeline_keeps_order_and_the_place_of_an_error(server: Server) {
    let command = |n| cmd(if n == 700 { "XLEN" } else { "INCR" }).arg("k").take();
    let commands = Flux::iter(0..1000).map(command).fallible::<RedisError>();
    let replies = server.redis().pipelined::<u64, _, _>(commands);
    let mut replies: Vec<_> = replies.materialize().collect().await.unwrap();
    assert_eq!(replies.pop().unwrap().unwrap_err().code(), Some("WRONGTYPE"));
    assert_eq!(replies, (1..=700).map(Ok).collect::<Vec<_>>());
    let reads = server.run::<redis::InfoDict>("INFO stats").get::<u64>("total_reads_processed");
    assert!(reads.unwrap() < 50, "the commands did not travel together: {reads:?}");
}

async fn a_pipeline_does_not_wait_to_fill(server: Server) {
    let (emitter, entries) = Flux::channel(8, Overflow::Wait);
    let mut ids =
        server.redis().stream("jobs").append(entries.err_into::<creditflow::BoxError>()).boxed();
    for n in 1..=3 {
        emitter.offer([("n", n)]).unwrap();
        ids.next().await.unwrap().unwrap();
        assert_eq!(server.run::<u64>("XLEN jobs"), n);
    }
}

fn set_keys(server: &Server, count: usize) {
    let pairs: String = (0..count).map(|n| format!(" key:{n} 1")).collect();
    server.run::<()>(&format!("MSET{pairs}"));
}

async fn a_scan_follows_demand(server: Server) {
    set_keys(&server, 2000);
    let redis = server.redis();
    assert_eq!(redis.scan::<String>("*").take(7).count().await, Ok(7));
    assert_eq!(server.counts("SCAN"), [7]);
    let keys: BTreeSet<String> = redis.scan::<String>("key:*").collect().await.unwrap();
    assert_eq!(keys, (0..2000).map(|n| format!("key:{n}")).collect());
}

async fn a_sparse_scan_grows_its_count(server: Server) {
    set_keys(&server, 2000);
    assert_eq!(server.redis().scan::<String>("absent").first().await, Ok(None));
    assert!(server.counts("SCAN").len() < 25);
}

async fn a_busy_consumer_causes_no_timeout(server: Server) {
    let redis = server.redis().with_timeout(ms(1000));
    redis.command::<()>(&cmd("PING")).await.unwrap();
    let mut reply = Box::pin(redis.command::<String>(cmd("BLPOP").arg("empty").arg(0.1)));
    assert!(futures::poll!(&mut reply).is_pending());
    sleep(ms(1500)).await;
    assert_eq!(reply.await, Ok(None));
}
