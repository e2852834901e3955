//! An ETL job: a paged source, 16 concurrent calls with a timeout and retries, batches, and a slow
//! writer. The same function runs on tokio and on smol.
//!
//! A write takes longer than a call's timeout. No call times out all the same, because calls in
//! flight keep running while the writer is busy.

use creditflow::{Error, ErrorKind, Flux, Mono, Retry, sleep};
use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::Duration;

const ROWS: usize = 1000;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

async fn etl(world: &World) -> Result<(), Error> {
    let policy = Retry::times(3).backoff(ms(5), ms(100));
    Flux::paged(0, 10..=100, |from, count| world.read(from, count))
        .flat_map_ordered(16, |row| {
            Flux::retry(policy, move || {
                let call = Mono::from_try_future(world.enrich(row)).timeout(ms(300));
                call.map_err(|error| world.note(error))
            })
        })
        .chunks_timeout(50, ms(200))
        .try_for_each(|batch| world.write(batch))
        .await
}

/// Stands in for a database, a flaky service and a warehouse.
#[derive(Default)]
struct World {
    failed_once: RefCell<HashSet<usize>>,
    timeouts: Cell<usize>,
    written: RefCell<Vec<usize>>,
}

impl World {
    async fn read(&self, from: usize, count: usize) -> Result<(Vec<usize>, Option<usize>), Error> {
        sleep(ms(2)).await;
        let to = ROWS.min(from + count);
        Ok(((from..to).collect(), (to < ROWS).then_some(to)))
    }

    async fn enrich(&self, row: usize) -> Result<usize, Error> {
        sleep(ms(3)).await;
        if row.is_multiple_of(37) && self.failed_once.borrow_mut().insert(row) {
            return Err(Error::new("the service is busy"));
        }
        sleep(ms(3)).await;
        Ok(row * 2)
    }

    async fn write(&self, batch: Vec<usize>) -> Result<(), Error> {
        sleep(ms(350)).await;
        self.written.borrow_mut().extend(batch);
        Ok(())
    }

    fn note(&self, error: Error) -> Error {
        self.timeouts.set(self.timeouts.get() + usize::from(error.kind() == ErrorKind::Timeout));
        error
    }
}

async fn run_and_check(runtime: &str) {
    let world = World::default();
    etl(&world).await.unwrap();
    assert_eq!(world.written.take(), (0..ROWS).map(|row| row * 2).collect::<Vec<_>>());
    assert_eq!(world.timeouts.get(), 0);
    let retried = world.failed_once.borrow().len();
    println!(
        "{runtime}: {ROWS} rows written in order, {retried} retried, {} timeouts",
        world.timeouts.get()
    );
}

fn main() {
    let on_smol = std::thread::spawn(|| smol::block_on(run_and_check("smol")));
    tokio::runtime::Runtime::new().unwrap().block_on(run_and_check("tokio"));
    on_smol.join().unwrap();
}
