//! A plain reader of a stream that is trimmed or made anew.

use crate::{Server, during, number, until};
use creditflow::BoxFlux;
use creditflow::redis::{Id, RedisError, RedisStream, Start};

on_both_runtimes!(
    a_reader_that_is_overtaken_names_the_gap_or_skips_it,
    a_gap_is_found_from_any_start,
    removing_what_was_read_or_deleting_an_entry_is_no_gap,
    a_stream_that_is_made_anew_is_read_from_its_start,
);

type Numbers = BoxFlux<'static, u64, RedisError>;

fn stream(server: &Server) -> RedisStream {
    server.redis().with_batch(10).stream("jobs")
}

fn read(stream: RedisStream, start: Start) -> Numbers {
    stream.read(start).map(|entry| number(&entry)).boxed()
}

/// Entry `n` has the id `n-1`.
fn add(server: &Server, numbers: std::ops::Range<u64>) {
    numbers.for_each(|n| server.run(&format!("XADD jobs {n}-1 n {n}")));
}

async fn expect(reader: &mut Numbers, numbers: std::ops::Range<u64>) {
    for n in numbers {
        assert_eq!(reader.next().await, Some(Ok(n)));
    }
}

async fn expect_gap(mut reader: Numbers, between: &str) {
    let error = reader.next().await.unwrap().unwrap_err().to_string();
    assert!(error.contains(between), "{error}");
}

async fn a_reader_that_is_overtaken_names_the_gap_or_skips_it(server: Server) {
    add(&server, 0..30);
    let mut strict = read(stream(&server), Start::Oldest);
    let mut lenient = read(stream(&server).skip_gaps(), Start::Oldest);
    expect(&mut strict, 0..10).await;
    expect(&mut lenient, 0..10).await;
    server.run::<()>("XTRIM jobs MAXLEN 19");
    expect_gap(strict, "between 9-1 and 11-1").await;
    expect(&mut lenient, 11..30).await;
}

async fn a_gap_is_found_from_any_start(server: Server) {
    add(&server, 0..5);
    let mut new = read(stream(&server), Start::New);
    during(new.next(), until(|| server.clients("blocked_clients") == 1)).await;
    add(&server, 5..6);
    add(&server, 6..9);
    expect(&mut new, 5..6).await;
    server.run::<()>("XTRIM jobs MAXLEN 0");
    expect_gap(new, "between 5-1 and its end").await;

    add(&server, 9..12);
    let resumed = read(stream(&server), Start::After(Id { millis: 3, sequence: 1 }));
    expect_gap(resumed, "between 3-1 and 9-1").await;
    expect(&mut read(stream(&server), Start::Oldest), 9..12).await;
}

async fn removing_what_was_read_or_deleting_an_entry_is_no_gap(server: Server) {
    add(&server, 0..45);
    server.run::<()>("XTRIM jobs MINID 5");
    let mut reader = read(stream(&server), Start::Oldest);
    expect(&mut reader, 5..15).await;
    server.run::<()>("XTRIM jobs MINID 15");
    expect(&mut reader, 15..25).await;
    server.run::<()>("XDEL jobs 25-1");
    expect(&mut reader, 26..45).await;
    server.run::<()>("XTRIM jobs MAXLEN 0");
    add(&server, 45..47);
    expect(&mut reader, 45..47).await;

    server.run::<()>("XDEL jobs 45-1");
    let mut resumed = read(stream(&server), Start::After(Id { millis: 45, sequence: 1 }));
    expect(&mut resumed, 46..47).await;
}

async fn a_stream_that_is_made_anew_is_read_from_its_start(server: Server) {
    add(&server, 50..52);
    let mut reader = read(stream(&server), Start::Oldest);
    expect(&mut reader, 50..52).await;
    server.run::<()>("DEL jobs");
    add(&server, 0..3);
    expect(&mut reader, 0..3).await;
}
