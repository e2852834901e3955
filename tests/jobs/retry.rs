use creditflow::testkit::{VirtualTime, ms};
use creditflow::*;
use std::future::ready;
use std::time::Duration;

/// The millisecond of each attempt at a call that fails `failures` times.
fn attempts(policy: Retry<impl Retryable<usize>>, failures: usize) -> Vec<u128> {
    let (time, mut starts) = (VirtualTime::new(), Vec::new());
    let _outcome = time.block_on(policy.run(|| {
        starts.push(time.elapsed().as_millis());
        ready(if starts.len() > failures { Ok(()) } else { Err(starts.len()) })
    }));
    starts
}

#[test]
fn forever_pauses_longer_each_time_up_to_ten_seconds() {
    let starts = attempts(Retry::forever().jitter(0.0), 12);
    let pauses: Vec<_> = starts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(pauses, [10, 20, 40, 80, 160, 320, 640, 1280, 2560, 5120, 10_000, 10_000]);
    assert!((5..=10).contains(&attempts(Retry::forever(), 1)[1]));
    assert_eq!(attempts(Retry::forever().backoff(Duration::ZERO, ms(0)), 3), [0; 4]);
}
