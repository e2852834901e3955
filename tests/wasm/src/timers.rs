//! The clock, on JavaScript timers that misbehave.

use crate::common::{js_delay, run, scale_timers, timers_set};
use crate::suite::ms;
use creditflow::*;
use futures::future::select;
use std::pin::pin;
use std::time::Duration;
use wasm_bindgen::prelude::wasm_bindgen as test;

#[test]
pub fn waits_are_whole_when_timers_fire_early() {
    scale_timers(0.5);
    run(async {
        for wait in [Duration::from_micros(300), ms(1), ms(7), ms(40)] {
            let start = rt::now();
            sleep(wait).await;
            assert!(rt::now() - start >= wait);
            assert!(Flux::never::<u8>().timeout(wait).drain().await.is_err());
            assert!(rt::now() - start >= 2 * wait);
            assert_eq!(Flux::just(1).delay(wait).count().await, Ok(1));
            assert!(rt::now() - start >= 3 * wait);
        }
    });
}

/// The runner also fails a test that leaves a timer behind.
#[test]
pub fn a_wait_too_long_for_javascript_sets_one_timer() {
    run(async {
        select(sleep(ms(1 << 40)), pin!(js_delay(30))).await;
        assert_eq!(timers_set(), 1);
    });
}

#[test]
pub fn a_rate_limit_holds() {
    run(async {
        let (limiter, start) = (Limiter::adaptive().rate(1, ms(10)), rt::now());
        for _ in 0..4 {
            limiter.call(Retry::forever(), || async { Ok::<_, Error>(()) }).await.unwrap();
        }
        assert!(rt::now() - start >= ms(30));
    });
}
