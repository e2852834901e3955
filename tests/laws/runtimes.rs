//! Every line of the table that needs no executor, under what tokio does to a chain.

use crate::table::{In, Op, operators};
use creditflow::testkit::{VirtualTime, ms, outcome};
use creditflow::{Flux, rt, timeout};
use futures::FutureExt;
use std::future::poll_fn;
use std::pin::pin;
use tokio::runtime::Builder;

fn local_operators() -> impl Iterator<Item = Op> {
    let spawns =
        |op: &Op| op.name.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == "t");
    operators().into_iter().filter(move |op| !spawns(op))
}

fn numbers(count: u32) -> In {
    Flux::iter(0..count).delay_each(ms(2)).fallible().boxed()
}

fn assert_as_usual(op: &Op, count: u32, mut items: Vec<String>, is_ok: bool) {
    let (mut expected, end) = outcome((op.build)(numbers(count), VirtualTime::new()));
    items.sort();
    expected.sort();
    assert_eq!(is_ok, end.is_ok(), "{}", op.name);
    // Real time decides where a timed batch ends.
    assert!(op.lossy || op.name.contains("chunks_timeout") || items == expected, "{}", op.name);
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_changes_nothing() {
    for op in local_operators() {
        let source = numbers(300).then(|x| tokio::task::coop::consume_budget().map(move |()| x));
        let (flux, mut items, mut polls) =
            ((op.build)(source.boxed(), VirtualTime::new()), Vec::new(), 0);
        let end = {
            let mut all = pin!(timeout(ms(100_000), flux.fold((), |(), item| items.push(item))));
            poll_fn(|cx| {
                polls += 1;
                while polls % 2 == 1
                    && pin!(tokio::task::coop::consume_budget()).poll(cx).is_ready()
                {
                }
                all.as_mut().poll(cx)
            })
            .await
        };
        assert_as_usual(&op, 300, items, end.expect(op.name).is_ok());
    }
}

#[test]
fn a_move_to_another_runtime_changes_nothing() {
    let runtime = || Builder::new_current_thread().enable_all().build().unwrap();
    for (line, op) in local_operators().enumerate() {
        let (first, mut flux) = (runtime(), (op.build)(numbers(4), VirtualTime::new()));
        let early = first.block_on(async { flux.next().now_or_never() }).flatten();
        let mut items = Vec::from_iter(early.transpose().unwrap());
        let _idle = (line % 2 == 0).then_some(first);
        let rest = timeout(ms(20_000), flux.fold((), |(), item| items.push(item)));
        let end = if line % 3 == 0 { rt::block_on(rest) } else { runtime().block_on(rest) };
        assert_as_usual(&op, 4, items, end.expect(op.name).is_ok());
    }
}
