//! The operators that have no peer, through each way of reading a flux, on short and long inputs.

use crate::harness::{Job, LONG, On, Table};
use creditflow::{Error, Flux, Limiter, Meter, Retry};
use std::future::ready;

pub fn rows(table: &mut Table) {
    macro_rules! rows {
        (|$numbers:ident| $($name:literal => $flux:expr,)+) => {$(
            for (size, items, repeats) in [("10 items", 10, 5000), ("100,000 items", 100_000, 1)] {
                let job = Job { on: On::OneThread, items, repeats };
                row! { table, format!("`{}`, {size}", $name), None, job, |range, _|
                    "ours" => { let $numbers = Flux::iter(range); ours!($flux) },
                    "[boxed, by a `next()` loop]" => { let $numbers = Flux::iter(range); by_hand!($flux.boxed(), Ok(x) => x) },
                    "[by a subscriber that requests 64]" => { let $numbers = Flux::iter(range); ours!($flux, 64) },
                }
            }
        )+};
    }
    rows! { |numbers|
        "generate_from" => numbers.generate_from(|mut items, out| async move {
            while let Some(x) = items.next().await {
                out.emit(x).await;
            }
            Ok(())
        }),
        "heartbeat" => numbers.heartbeat(LONG, || 0),
        "timeout_first" => numbers.timeout_first(LONG, LONG),
        "timeout_total" => numbers.timeout_total(LONG),
        "just_in_time" => numbers.just_in_time(LONG),
        "meter" => numbers.meter(&Meter::default()),
        "mark_gaps" => numbers.mark_gaps().map(Result::unwrap),
        "chunks_by_weight_timeout" => numbers.chunks_by_weight_timeout(64, 500, LONG, |_| 9).flat_map_iter(|chunk| chunk),
        "expand_unordered" => numbers.expand_unordered(16, |x| ready((x, None))),
        "call_ordered" => numbers.fallible::<Error>().call_ordered(&Limiter::fixed(16), Retry::times(1), |x| ready(Ok(x))),
        "checkpoint" => numbers.checkpoint(256, |x| *x, |_| ready(Ok(())), |rows| rows.map(|(x, ticket)| (ticket.done(), x).1)),
    }
}
