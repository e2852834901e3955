//! Random jobs under a checkpoint. `SEEDS` sets how many.

use creditflow::testkit::{VirtualTime, ms};
use creditflow::*;
use std::cell::{Cell, RefCell};

/// What has happened, by the index of each row.
#[derive(Default)]
struct Record {
    read: Vec<usize>,
    done: Vec<bool>,
    committed: [Option<usize>; 3],
    committing: bool,
}

impl Record {
    /// The last row of `partition` with no unfinished one before it.
    fn safe(&self, partition: usize) -> Option<usize> {
        let rows = (0..self.read.len()).filter(|row| self.read[*row] == partition);
        rows.take_while(|row| self.done[*row]).last()
    }

    fn open(&self) -> usize {
        let safe = [0, 1, 2].map(|partition| self.safe(partition));
        (0..self.read.len()).filter(|row| Some(*row) > safe[self.read[*row]]).count()
    }
}

/// Runs one job, and says how it ended.
fn job(seed: u64) -> &'static str {
    let random = &RefCell::new(fastrand::Rng::with_seed(seed));
    let pick = |below: u64| random.borrow_mut().u64(0..below);
    let (partitions, max_open) = ([1, 3][pick(2) as usize], 1 + pick(24) as usize);
    // Each kind of trouble is in about a quarter of the jobs, at a random row.
    let [bad_input, fatal, forgotten, bad_commit, take] = [(); 5].map(|()| pick(240) as usize);
    let (stop, grace) = (ms(pick(2000)), ms([pick(60), 99_999][pick(2) as usize]));
    let (record, commit_failed) = (&RefCell::new(Record::default()), &Cell::new(false));

    let rows = Flux::iter(0..60).fallible().try_map(|row| {
        if row == bad_input {
            Err(Error::new("input"))
        } else {
            Ok((pick(partitions) as usize, row))
        }
    });
    let rows = rows.inspect(|(partition, _)| {
        let record = &mut *record.borrow_mut();
        record.read.push(*partition);
        record.done.push(false);
        assert!(record.open() <= max_open, "seed {seed}: it read too far");
    });
    let commit = |positions: Vec<(usize, usize)>| async move {
        assert!(!std::mem::replace(&mut record.borrow_mut().committing, true), "seed {seed}");
        for &(partition, row) in &positions {
            let record = record.borrow();
            assert!(Some(row) <= record.safe(partition), "seed {seed}: past an unfinished row");
            assert!(Some(row) > record.committed[partition], "seed {seed}: it went back");
        }
        sleep(ms(pick(3) * pick(30))).await;
        record.borrow_mut().committing = false;
        if positions.iter().any(|(_, row)| *row == bad_commit) {
            commit_failed.set(true);
            return Err(Error::new("commit"));
        }
        positions.iter().for_each(|&(at, row)| record.borrow_mut().committed[at] = Some(row));
        Ok(())
    };
    let call = |((_, row), ticket): ((usize, usize), Ticket)| async move {
        sleep(ms(pick(8) * pick(8))).await;
        match pick(5) {
            _ if row == fatal => Err(Error::new("fatal")),
            0 => Err(Error::new("busy")),
            _ => Ok((row, ticket)),
        }
    };
    let finish = |batch: Vec<(usize, Ticket)>| async move {
        sleep(ms(pick(10))).await;
        for (row, ticket) in batch.into_iter().filter(|(row, _)| *row != forgotten) {
            record.borrow_mut().done[row] = true;
            ticket.done();
        }
    };
    let limiter = Limiter::fixed(1 + pick(8) as usize);
    let retry = Retry::forever().jitter(0.0).when(|error: &Error| error.to_string() == "busy");
    let size = 1 + pick(4) as usize;
    let job = match partitions {
        1 => rows
            .checkpoint(
                max_open,
                |row| *row,
                |row| commit(vec![row]),
                |rows| {
                    rows.call_unordered(&limiter, retry, call)
                        .chunks_timeout(size, ms(9))
                        .then(finish)
                },
            )
            .boxed_local(),
        _ => rows
            .checkpoint_partitions(
                &Partitions::new(),
                max_open,
                |row| *row,
                commit,
                |rows| {
                    rows.call_ordered(&limiter, retry, call)
                        .ready_chunks(size)
                        .map_unordered(3, finish)
                },
            )
            .boxed_local(),
    };
    let time = VirtualTime::new();
    let end = time.block_on(job.take(1 + take).stop_on(sleep(stop), grace).count());

    let (record, stopped) = (record.take(), time.elapsed() >= stop);
    let ending = match &end {
        Ok(count) if *count > take => "taken",
        Ok(_) if stopped => "stopped",
        Ok(_) => "complete",
        Err(error) if error.kind() == ErrorKind::Timeout => "out of time",
        Err(error) if error.kind() == ErrorKind::Aborted => "forgotten",
        Err(_) => "failed",
    };
    if matches!(ending, "stopped" | "complete") {
        assert!(!commit_failed.get() && record.open() == 0, "seed {seed}: `Ok` with rows left");
        assert!(stopped || record.read.len() == 60, "seed {seed}");
    }
    // Only the grace may cut the last commit short.
    if time.elapsed() < stop + grace && !commit_failed.get() {
        assert_eq!(record.committed, [0, 1, 2].map(|at| record.safe(at)), "seed {seed}: {ending}");
    }
    assert_eq!(limiter.in_flight(), 0, "seed {seed}");
    ending
}

#[test]
fn a_commit_never_passes_an_unfinished_row_and_the_last_covers_all_that_it_may() {
    let seeds = std::env::var("SEEDS").map_or(2000, |seeds| seeds.parse().unwrap());
    let mut endings = std::collections::BTreeMap::<_, u64>::new();
    (0..seeds).for_each(|seed| *endings.entry(job(seed)).or_default() += 1);
    println!("{endings:?}");
    assert!(
        endings.len() == 6 && endings.values().all(|count| *count > seeds / 100),
        "{endings:?}"
    );
}
