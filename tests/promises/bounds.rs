//! Demand and windows stay what the user set, and counts are right.

use crate::Numbers;
use crate::common::{table, within_deadline};
use creditflow::testkit::{VirtualTime, ms, run, timeline, values};
use creditflow::*;

#[test]
fn a_filter_widens_by_its_recent_drops() {
    type Rows = BoxFlux<'static, usize, Error>;
    let filters: [fn(Rows) -> Rows; 5] = [
        |rows| rows.filter(|row| row % 2 == 0).boxed(),
        |rows| rows.flat_map_iter(|row| (row % 2 == 0).then_some(row)).boxed(),
        |rows| rows.chunks_by_key(|row| row / 2).map(|run| run[0]).boxed(),
        |rows| {
            rows.via_stream(|rows| {
                futures::StreamExt::filter(rows, |row| std::future::ready(row % 2 == 0))
            })
            .boxed()
        },
        |rows| rows.map(|row| if row % 2 == 0 { Ok(row) } else { Err(()) }).skip_errors().boxed(),
    ];
    for (line, filter) in filters.into_iter().enumerate() {
        let (rows, pages) = table();
        let mut rows = filter(rows);
        for _ in 0..20_000 {
            run(rows.by_ref().first()).unwrap();
        }
        let largest = pages.lock().unwrap().iter().copied().max();
        assert!(largest <= Some(16), "line {line}: pages of {largest:?}");
    }
    let (rows, pages) = table();
    assert_eq!(values(rows.filter(|row| row % 50 == 49).take(7)).len(), 7);
    assert!(pages.lock().unwrap().len() <= 10);
}

#[test]
fn the_window_is_the_users_and_only_theirs() {
    fn numbers() -> Numbers {
        Flux::iter(0..4).fallible().boxed()
    }
    let held_by_delay =
        |flux: Numbers| timeline(flux.delay(ms(10))).iter().filter(|(at, _)| *at == 10).count();
    assert_eq!(held_by_delay(numbers().with_window(1).race(Flux::never().fallible()).boxed()), 1);
    assert_eq!(
        held_by_delay(numbers().with_window(1).merge_sorted(Flux::empty().fallible()).boxed()),
        1
    );

    let time = VirtualTime::new();
    let many = Mono::just(()).run_on(time.clone()).flat_map_many(|()| numbers()).delay(ms(10));
    time.block_on(many.drain()).unwrap();
    assert_eq!(time.elapsed(), ms(10));
}

#[test]
fn a_large_item_fits_a_small_stack() {
    let deliver = || {
        let publisher = SubmissionPublisher::new();
        let readers = Vec::from_iter((0..5).map(|_| publisher.flux()));
        assert!(publisher.offer([7_u8; 65536]).is_ok());
        publisher.close();
        assert!(readers.into_iter().all(|reader| run(reader.count()).unwrap() == 1));
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(deliver).unwrap().join().unwrap();
}

#[test]
fn a_meter_is_right_during_a_stall() {
    let time = VirtualTime::new();
    let meter = Meter::new();
    let _reading = rt::spawn(&time, Flux::never::<u8>().meter(&meter).drain());
    time.run_for(ms(10_000));
    assert_eq!(meter.read().upstream_wait, ms(10_000));
}

#[test]
fn drops_are_counted_through_a_plain_stream() {
    let meter = Meter::new();
    let thinned = Flux::iter(0..10).throttle_first(ms(10)).via_stream(|items| items);
    assert_eq!((values(thinned.meter(&meter)).len(), meter.read().dropped), (1, 9));
}

#[test]
fn the_example_of_partition_reads_both_sides_together() {
    let docs = include_str!("../../src/hot/hub.rs");
    assert!(docs.contains("join(even.count(), odd.count())"));
    within_deadline("partition".into(), || {
        let (even, odd) = Flux::iter(0..600).partition(|x| x % 2 == 0);
        let (even, odd) = run(futures::future::join(even.count(), odd.count()));
        assert_eq!((even.unwrap(), odd.unwrap()), (300, 300));
    });
}
