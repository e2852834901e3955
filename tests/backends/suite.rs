//! One suite for every executor, and for every producer and consumer pair of them. It also runs in
//! the browser's build, by `tests/wasm/run`.

use crate::common::{drained, on_each, on_each_pair, subscriber, table};
use creditflow::rt::Executor;
use creditflow::*;
use futures::channel::oneshot;
use std::future::ready;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
#[cfg(target_os = "unknown")]
use wasm_bindgen::prelude::wasm_bindgen as test;

type Numbers = BoxFlux<'static, usize, Error>;
type Crossing = fn(Numbers, Arc<dyn Executor>) -> Numbers;

/// The two ways to cross to another task.
pub const CROSSINGS: [Crossing; 2] = [
    |flux, executor| flux.run_on(executor).boxed(),
    |flux, executor| Flux::from_publisher(flux.into_publisher(executor)).boxed(),
];

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn numbers(range: impl Iterator<Item = usize> + Send + 'static) -> Numbers {
    Flux::iter(range).fallible().boxed()
}

#[test]
pub fn items_cross_in_order() {
    on_each_pair(|executor| async move {
        for cross in CROSSINGS {
            let crossed = drained(cross(numbers(0..20_000), executor.clone())).await;
            assert_eq!(crossed, ((0..20_000).collect(), None));
        }
    });
}

#[test]
pub fn take_fetches_only_what_it_wants_across_a_task() {
    on_each_pair(|executor| async move {
        for cross in CROSSINGS {
            for count in [0, 3, 7] {
                let (rows, calls) = table();
                assert_eq!(cross(rows, executor.clone()).take(count).count().await.unwrap(), count);
                assert_eq!(*calls.lock().unwrap(), [count][..count.min(1)]);
            }
        }
    });
}

#[test]
pub fn a_sparse_filter_makes_few_calls() {
    on_each_pair(|executor| async move {
        let sparse = |rows: Numbers| rows.filter(|row| row % 50 == 49).boxed();
        let (rows, calls) = table();
        assert_eq!(sparse(rows).run_on(executor.clone()).take(7).count().await.unwrap(), 7);
        assert!(calls.lock().unwrap().len() <= 10, "{calls:?}");
        let (rows, calls) = table();
        assert_eq!(sparse(rows.run_on(executor).boxed()).take(7).count().await.unwrap(), 7);
        assert!(calls.lock().unwrap().len() <= 10, "{calls:?}");
    });
}

#[test]
pub fn an_error_follows_the_items_before_it() {
    on_each_pair(|executor| async move {
        for cross in CROSSINGS {
            let failing = numbers(1..4).chain(Flux::error(Error::new(std::fmt::Error)));
            let mut crossed =
                cross(failing.map_ordered(2, ready).boxed(), executor.clone()).chunks(9);
            assert_eq!(crossed.next().await.unwrap().unwrap(), [1, 2, 3]);
            assert!(
                crossed.next().await.unwrap().unwrap_err().downcast::<std::fmt::Error>().is_ok()
            );
            assert!(crossed.next().await.is_none());
        }
    });
}

#[test]
pub fn leaving_stops_a_source_that_is_idle_or_matches_nothing() {
    on_each_pair(|executor| async move {
        for cross in CROSSINGS {
            for source in [numbers(0..1).chain(Flux::never().fallible()).boxed(), numbers(0..)] {
                let (dropped, was_dropped) = oneshot::channel();
                let source = source.filter(|x| *x == 0).finally(|how| dropped.send(how).unwrap());
                let mut crossed = cross(source.boxed(), executor.clone());
                assert_eq!(crossed.next().await.unwrap().unwrap(), 0);
                drop(crossed);
                assert_eq!(was_dropped.await, Ok(Ending::Cancelled));
            }
        }
    });
}

#[test]
pub fn a_subscriber_gets_what_it_requests_across_a_task() {
    on_each_pair(|executor| async move {
        let (mut seen, mut end) = (Vec::new(), None);
        let on_next = |x, subscription: &dyn Subscription| {
            seen.push(x);
            subscription.request(1);
        };
        numbers(0..300)
            .run_on(executor)
            .subscribe(subscriber(1, on_next, |how| end = Some(how)))
            .await;
        assert_eq!(seen, (0..300).collect::<Vec<_>>());
        assert!(matches!(end, Some(Ok(()))));
    });
}

#[test]
pub fn an_endless_ready_source_starves_neither_timers_nor_siblings() {
    on_each(|_| async {
        let rejecting = Flux::iter(0_u64..).filter(|_| false).filter(|_| false).boxed();
        let hollow = Flux::iter(0_u64..).flat_map(|_| Flux::empty::<u64>()).boxed();
        let merged = Flux::iter(0_u64..).flat_map_unordered(4, |_| Flux::empty::<u64>()).boxed();
        for endless in [rejecting, hollow, merged] {
            assert_eq!(drained(endless.timeout(ms(10))).await.1, Some(ErrorKind::Timeout));
        }
        assert!(timeout(ms(10), Flux::iter(0_u64..).fold(0, u64::wrapping_add)).await.is_err());
        let by_hand = async {
            let mut endless = Flux::iter(0_u64..);
            while endless.next().await.is_some() {}
        };
        assert!(timeout(ms(10), by_hand).await.is_err());
    });
}

#[test]
pub fn chains_may_borrow_and_need_not_be_send() {
    struct Service {
        feed: BoxFlux<'static, usize, Error>,
    }
    impl Service {
        async fn describe(&self) -> String {
            sleep(ms(0)).await;
            format!("{:?}", self.feed)
        }
    }
    on_each(|executor| async move {
        let shared =
            Flux::iter([Rc::new(1), Rc::new(2)]).map_unordered(2, ready).timeout(ms(30_000));
        assert_eq!(shared.fold(0, |sum, x| sum + *x).await.unwrap(), 3);
        let spawned = rt::spawn(&executor, async {
            let words = vec!["a".to_owned(), "bc".to_owned()];
            let lengths = Flux::iter(&words).map_ordered(2, |word| async move { word.len() });
            let described = Service { feed: numbers(0..1) }.describe().await;
            (lengths.collect::<Vec<_>>().await.unwrap(), described.starts_with("Flux"))
        });
        assert_eq!(spawned.await.unwrap(), (vec![1, 2], true));
    });
}

#[test]
pub fn a_publisher_that_sends_too_much_is_an_overflow() {
    struct Flood;
    impl Subscription for Flood {
        fn request(&self, _: u64) {}
        fn cancel(&self) {}
    }
    impl Publisher<u8> for Flood {
        fn subscribe(&self, mut subscriber: Box<dyn Subscriber<u8> + Send>) {
            subscriber.on_subscribe(Arc::new(Flood));
            subscriber.on_next(1);
        }
    }
    on_each(|_| async {
        assert_eq!(drained(Flux::from_publisher(Flood)).await, (vec![], Some(ErrorKind::Overflow)));
    });
}

#[test]
pub fn a_request_from_on_next_uses_no_stack() {
    on_each(|_| async {
        let mut count = 0;
        let on_next = |_, subscription: &dyn Subscription| {
            count += 1;
            subscription.request(1);
        };
        numbers(0..1_000_000).subscribe(subscriber(1, on_next, Result::unwrap)).await;
        assert_eq!(count, 1_000_000);
    });
}

#[test]
pub fn spawned_calls_keep_order() {
    on_each(|executor| async move {
        let calls = numbers(0..200).spawn_ordered(8, executor, |x| async move { x + 1 });
        assert_eq!(drained(calls).await, ((1..=200).collect(), None));
    });
}

#[test]
pub fn a_timed_chain_runs_on_another_task() {
    on_each(|executor| async move {
        let chain = Flux::interval(ms(1)).take(4).delay(ms(1)).timeout(ms(30_000)).run_on(executor);
        let chain = chain.debounce(ms(0)).chunks_timeout(4, ms(30_000));
        assert_eq!(drained(chain).await, (vec![vec![0, 1, 2, 3]], None));
    });
}
