//! Replays pipelines that were recorded from Project Reactor. `tests/data/README.md` has the format.

use creditflow::rt::Clock;
use creditflow::testkit::{VirtualTime, ms};
use creditflow::{BoxFlux, Error, ErrorKind, Flux, Retry, sleep};
use futures::StreamExt;
use serde_json::{Value, json};
use std::time::Instant;

type Numbers = BoxFlux<'static, i64, Error>;

/// A timeline as a plain stream: each event is available from its time on, and waits to be asked for.
fn play(time: &VirtualTime, timeline: &Value, start: Instant) -> Numbers {
    let items = timeline["items"].as_array().unwrap().iter();
    let mut events: Vec<_> = items.map(|item| (&item[0], item[1].as_i64().map(Ok))).collect();
    let end = &timeline["end"];
    events.push((&end[0], (end[1] == "error").then(|| Err(Error::new("failed")))));
    let events: Vec<_> =
        events.into_iter().map(|(at, event)| (at.as_u64().unwrap(), event)).collect();
    let time = time.clone();
    let stream = futures::stream::iter(events).filter_map(move |(at, event)| {
        let wait = sleep((start + ms(at)).saturating_duration_since(time.now()));
        async { (wait.await, event).1 }
    });
    Flux::from_try_stream(stream).boxed()
}

fn digest(values: impl IntoIterator<Item = i64>) -> i64 {
    values.into_iter().fold(0, |digest, x| (digest * 31 + x) % 1_000_003)
}

fn running_sum(sum: &mut i64, x: i64) -> Option<i64> {
    *sum += x;
    Some(*sum)
}

fn apply(time: &VirtualTime, start: Instant, case: &Value, flux: Numbers, op: &Value) -> Numbers {
    let n = op["n"].as_i64().unwrap_or(0);
    let (count, wait) = (n as usize, ms(op["ms"].as_u64().unwrap_or(0)));
    let other = || play(time, &op["other"], start);
    let pair = |(a, b)| digest([a, b]);
    let (clock, inners) = (time.clone(), op["inners"].clone());
    let inner =
        move |x: i64| play(&clock, &inners[x as usize % 3], clock.now()).map(move |y| x + y);
    match op["op"].as_str().unwrap() {
        "map" => flux.map(move |x| x + n).boxed(),
        "filter" => flux.filter(move |x| x % n != 0).boxed(),
        "take_while" => flux.take_while(move |x| x % n != 0).boxed(),
        "skip_while" => flux.skip_while(move |x| x % n != 0).boxed(),
        "take" => flux.take(count).boxed(),
        "skip" => flux.skip(count).boxed(),
        "take_last" => flux.take_last(count).boxed(),
        "skip_last" => flux.skip_last(count).boxed(),
        "distinct" => flux.distinct().boxed(),
        "distinct_until_changed" => flux.distinct_until_changed().boxed(),
        "scan" => flux.scan(0, running_sum).boxed(),
        "default_if_empty" => flux.default_if_empty(n).boxed(),
        "start_with" => flux.start_with([n]).boxed(),
        "switch_if_empty" => flux.switch_if_empty(other()).boxed(),
        "chain" => flux.chain(other()).boxed(),
        "on_error_resume" => {
            let other = other();
            flux.on_error_resume(|_| other).boxed()
        }
        "merge" => flux.merge(other()).boxed(),
        "zip" => flux.zip(other()).map(pair).boxed(),
        "combine_latest" => flux.combine_latest(other()).map(pair).boxed(),
        "with_latest_from" => flux.with_latest_from(other()).map(pair).boxed(),
        "retry" => {
            let (time, source) = (time.clone(), case["source"].clone());
            Flux::retry(Retry::times(count), move || play(&time, &source, time.now())).boxed()
        }
        "take_until" => flux.take_until(sleep(wait)).boxed(),
        "skip_until" => flux.skip_until(sleep(wait)).boxed(),
        "flat_map" => flux.flat_map(inner).boxed(),
        "switch_map" => flux.switch_map(inner).boxed(),
        "flat_map_unordered" => flux.flat_map_unordered(count, inner).boxed(),
        "flat_map_ordered" => flux.flat_map_ordered(count, inner).boxed(),
        "group_by" => {
            flux.group_by(count, move |x| x % n, |_, group| group.scan(0, running_sum)).boxed()
        }
        "chunks" => flux.chunks(count).map(digest).boxed(),
        "chunks_timeout" => flux.chunks_timeout(count, wait).map(digest).boxed(),
        "debounce" => flux.debounce(wait).boxed(),
        "sample" => flux.sample(wait).boxed(),
        "throttle_first" => flux.throttle_first(wait).boxed(),
        "delay" => flux.delay(wait).boxed(),
        "delay_each" => flux.delay_each(wait).boxed(),
        "timeout" => flux.timeout(wait).boxed(),
        unknown => panic!("unknown operator {unknown}"),
    }
}

fn replay(case: &Value) -> Value {
    let time = VirtualTime::new();
    let start = time.now();
    let ops = case["ops"].as_array().unwrap().iter();
    let flux = ops
        .fold(play(&time, &case["source"], start), |flux, op| apply(&time, start, case, flux, op));
    let now = || time.elapsed().as_millis() as u64;
    let mut items = Vec::new();
    let end = match time.block_on(flux.fold((), |(), x| items.push(json!([now(), x])))) {
        Ok(()) => "complete",
        Err(error) if error.kind() == ErrorKind::Timeout => "timeout",
        Err(_) => "error",
    };
    json!({ "items": items, "end": [now(), end] })
}

#[test]
fn all_cases_agree_in_values_and_times() {
    let lines = include_str!("data/reactor-cases.jsonl").lines();
    let cases: Vec<Value> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len(), 720);
    let replayed = cases.iter().map(|case| (case, replay(case)));
    let wrong: Vec<_> = replayed
        .filter(|(case, got)| *got != case["expect"])
        .map(|(case, got)| format!("{case}\n  got {got}"))
        .collect();
    assert!(wrong.is_empty(), "{} cases differ:\n{}", wrong.len(), wrong.join("\n"));
}
