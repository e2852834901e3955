//! A sensor calls back on its own thread, faster than the consumer reads, under each overflow policy.

use creditflow::{Emitter, ErrorKind, Flux, Overflow, rt};
use std::thread::{self, JoinHandle};

/// Stands in for a C library that takes a callback.
fn start_sensor(mut on_reading: impl FnMut(u32) -> bool + Send + 'static) -> JoinHandle<()> {
    thread::spawn(move || _ = (1..=10).all(&mut on_reading))
}

fn bridge(emitter: Emitter<u32>) -> JoinHandle<()> {
    start_sensor(move |reading| {
        let goes_on = emitter.submit_blocking(reading).is_ok();
        if reading == 10 {
            emitter.close();
        }
        goes_on
    })
}

fn main() {
    for (overflow, expected, expected_error) in [
        (Overflow::Wait, (1..=10).collect(), None),
        (Overflow::DropOldest, vec![8, 9, 10], None),
        (Overflow::DropNewest, vec![1, 2, 3], None),
        (Overflow::Fail, vec![1, 2, 3], Some(ErrorKind::Overflow)),
    ] {
        let (emitter, readings) = Flux::channel(3, overflow);
        let sensor = bridge(emitter.clone());
        if overflow != Overflow::Wait {
            // The consumer is busy until the sensor has finished.
            sensor.join().unwrap();
        }
        let mut seen = Vec::new();
        let error = rt::block_on(readings.fold((), |(), reading| seen.push(reading))).err();
        println!("{overflow:?}: got {seen:?}, {} dropped, error {error:?}", emitter.dropped());
        assert_eq!((seen, error.map(|error| error.kind())), (expected, expected_error));
    }
}
