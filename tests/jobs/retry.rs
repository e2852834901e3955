use creditflow::testkit::{VirtualTime, ms};
use creditflow::*;
use futures::FutureExt;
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

#[test]
fn after_replaces_the_backoff_only_where_it_names_a_pause() {
    let asked = |attempt: &usize| [Some(ms(5000)), None, Some(ms(0)), Some(ms(1))][attempt - 1];
    let policy = Retry::times(9).backoff(ms(10), ms(100)).jitter(0.0).after(asked);
    assert_eq!(attempts(policy, 4), [0, 5000, 5020, 5060, 5061]);
    let picky = Retry::times(9).when(|attempt: &usize| *attempt < 2).after(|_| Some(ms(7)));
    assert_eq!(attempts(picky, 9), [0, 7]);
}

#[test]
fn the_hook_sees_the_pause_that_is_taken_on_either_side_of_after() {
    let (mut before, mut behind) = (Vec::new(), Vec::new());
    let policy = Retry::times(2)
        .on_retry(|_: &usize, attempt, pause| before.push((attempt, pause)))
        .after(|error: &usize| Some(ms(*error as u64)))
        .on_retry(|_: &usize, attempt, pause| behind.push((attempt, pause)));
    assert_eq!(attempts(policy, 9), [0, 1, 3]);
    assert_eq!((&before, &behind), (&vec![(1, ms(1)), (2, ms(2))], &before));
}

#[test]
fn a_healthy_run_resets_the_count_and_the_pause() {
    let (time, mut starts) = (VirtualTime::new(), Vec::new());
    let mut lengths = [0, 0, 50, 0, 49].into_iter();
    let policy = Retry::times(2).backoff(ms(100), ms(999)).jitter(0.0).reset_after(ms(50));
    let end = time.block_on(policy.run(|| {
        starts.push(time.elapsed().as_millis());
        sleep(ms(lengths.next().unwrap())).map(Err::<(), _>)
    }));
    assert_eq!((end, starts), (Err(()), vec![0, 100, 300, 450, 650]));
}

#[test]
fn waiting_for_a_limiter_is_not_a_healthy_run() {
    let (limiter, mut made) = (Limiter::fixed(1).rate(1, ms(100)), 0);
    let call = limiter.call(Retry::times(2).reset_after(ms(50)), || {
        made += 1;
        ready(Err::<(), _>(()))
    });
    assert!(VirtualTime::new().block_on(timeout(ms(9999), call)).is_ok());
    assert_eq!(made, 3);
}
