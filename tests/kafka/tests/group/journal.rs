//! The file to which all workers append each record that they have handled, and its checks.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Record `n` has the key `n % KEYS`.
pub const KEYS: u32 = 200;

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub worker: char,
    pub partition: i32,
    pub record: u32,
}

pub struct Journal {
    file: File,
    unread: String,
    pub entries: Vec<Entry>,
    pub handled: HashSet<u32>,
    /// The last entry of each key.
    latest: HashMap<u32, Entry>,
}

impl Journal {
    pub fn create(path: &Path) -> Self {
        File::create(path).unwrap();
        let (unread, entries, handled, latest) = Default::default();
        Self { file: File::open(path).unwrap(), unread, entries, handled, latest }
    }

    /// Reads what has been appended, and checks that each key keeps its order.
    pub fn update(&mut self) -> &Self {
        self.file.read_to_string(&mut self.unread).unwrap();
        let whole = self.unread.rfind('\n').map_or(0, |end| end + 1);
        for line in self.unread.drain(..whole).collect::<String>().lines() {
            let [worker, partition, record] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("bad line {line:?}");
            };
            let (worker, partition) = (worker.parse().unwrap(), partition.parse().unwrap());
            self.add(Entry { worker, partition, record: record.parse().unwrap() });
        }
        self
    }

    fn add(&mut self, entry: Entry) {
        match self.latest.insert(entry.record % KEYS, entry) {
            None => assert!(entry.record < KEYS, "{entry:?} is not the first of its key"),
            Some(last) if last.worker == entry.worker => {
                assert_eq!(entry.record, last.record + KEYS, "{entry:?} follows {last:?}");
            }
            // A new owner may start at an earlier record, but never at a later one.
            Some(last) => assert!(entry.record <= last.record + KEYS, "{entry:?} follows {last:?}"),
        }
        self.handled.insert(entry.record);
        self.entries.push(entry);
    }

    /// How many entries from `from` on are of a record that had been handled before.
    pub fn repeats(&self, from: usize) -> usize {
        let mut seen: HashSet<_> = self.entries[..from].iter().map(|entry| entry.record).collect();
        self.entries[from..].iter().filter(|entry| !seen.insert(entry.record)).count()
    }

    /// For each partition, the workers that had it in turn from entry `from` on, in sorted order.
    pub fn owners(&self, from: usize) -> [String; 4] {
        let mut owners = [const { String::new() }; 4];
        for entry in &self.entries[from..] {
            let turns = &mut owners[entry.partition as usize];
            if !turns.ends_with(entry.worker) {
                turns.push(entry.worker);
            }
        }
        owners.sort();
        owners
    }
}
