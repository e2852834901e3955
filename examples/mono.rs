//! A `Mono` from start to end: 10, delayed by 5 s, plus 1, kept if even, and otherwise 9. A worker
//! consumes it while `main` goes on.

use creditflow::{Mono, rt};
use std::time::{Duration, Instant};

fn main() {
    let (start, delay) = (Instant::now(), Duration::from_secs(5));
    let number =
        Mono::just(10).delay(delay).map(|x| x + 1).filter(|x| x % 2 == 0).default_if_empty(9);

    let worker = rt::spawn(&rt::Threads, number.inspect(|x| println!("the worker got {x}")));
    println!("main goes on");

    assert_eq!(rt::block_on(worker).unwrap(), Ok(Some(9)));
    assert!(start.elapsed() >= delay);
}
