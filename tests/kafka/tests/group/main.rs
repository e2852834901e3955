//! Takes two workers through rebalances, a stall and a SIGKILL, against a real broker.

mod journal;
mod process;
#[path = "../../../../examples/signals/mod.rs"]
mod signals;

use journal::{Journal, KEYS};
use process::{Process, wait_until};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const TOPIC: &str = "records";
/// While a file of this name exists, workers go slowly, so that an event meets them at work.
const SLOW: &str = "slow";
const POLL_INTERVAL: Duration = Duration::from_secs(4);

fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    if let [role, name, address, dir] = &args[..]
        && role == "--worker"
    {
        return worker(name, address, Path::new(dir));
    }
    let dir = tempfile::tempdir().unwrap();
    let (_broker, address) = process::broker(dir.path());
    let mut group = Group::new(address, dir.path());
    scenario(&mut group);
    the_example_prints_every_record(&group);
}

/// Takes a few milliseconds for each record, and stalls while a file of its name exists.
#[tokio::main]
async fn worker(name: &str, address: &str, dir: &Path) {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", address).set("group.id", "workers");
    config.set("group.protocol", "consumer").set("auto.offset.reset", "earliest");
    config.set("max.poll.interval.ms", POLL_INTERVAL.as_millis().to_string());
    config.set("auto.commit.interval.ms", "500");
    // Small batches and fetches keep all of a worker's partitions busy at once.
    config.set("max.partition.fetch.bytes", "1000");
    let journal = File::options().append(true).open(dir.join("journal")).unwrap();
    let working = creditflow_kafka::work(config, TOPIC, signals::stop().unwrap(), async |record| {
        let n: u64 = str::from_utf8(record.payload().unwrap())?.parse()?;
        // Stragglers make records finish out of order, so that a hasty hand-over repeats some.
        let slow = if n.is_multiple_of(13) { 250 } else { 10 };
        let least = if dir.join(SLOW).exists() { slow } else { 0 };
        tokio::time::sleep(Duration::from_millis(least + n * n / 7 % 5)).await;
        while dir.join(name).exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok((&journal).write_all(format!("{name} {} {n}\n", record.partition()).as_bytes())?)
    });
    working.await.unwrap();
}

struct Group {
    address: String,
    dir: PathBuf,
    producer: BaseProducer,
    produced: u32,
    journal: Journal,
}

impl Group {
    fn new(address: String, dir: &Path) -> Self {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &address).set("enable.idempotence", "true");
        config.set("batch.num.messages", "40");
        let (producer, journal) = (config.create().unwrap(), Journal::create(&dir.join("journal")));
        Self { address, dir: dir.into(), producer, produced: 0, journal }
    }

    fn start(&self, name: &str) -> Process {
        let mut worker = Command::new(std::env::current_exe().unwrap());
        Process::start(worker.args(["--worker", name, &self.address]).arg(&self.dir))
    }

    fn set_flag(&self, name: &str, is_set: bool) {
        let flag = self.dir.join(name);
        if is_set { fs::write(flag, "") } else { fs::remove_file(flag) }.unwrap();
    }

    /// Adds 10,000 records, and says where their entries will start in the journal.
    fn produce(&mut self) -> usize {
        self.set_flag(SLOW, true);
        let from = self.journal.update().entries.len();
        for n in self.produced..self.produced + 10_000 {
            let (key, value) = ((n % KEYS).to_string(), n.to_string());
            self.producer.send(BaseRecord::to(TOPIC).key(&key).payload(&value)).unwrap();
        }
        self.produced += 10_000;
        self.producer.flush(Duration::from_secs(60)).unwrap();
        from
    }

    fn wait_for_owners(&mut self, from: usize, owners: [&str; 4]) {
        let what = format!("the owners are {owners:?}");
        wait_until(&what, || self.journal.update().owners(from) == owners);
    }

    /// Waits until no record is missing, and checks who had each partition. Gives the repeats.
    fn finish(&mut self, what: &str, from: usize, owners: [&str; 4]) -> usize {
        self.wait_for_owners(from, owners);
        self.set_flag(SLOW, false);
        let produced = self.produced as usize;
        wait_until("all are handled", || self.journal.update().handled.len() == produced);
        assert_eq!(self.journal.owners(from), owners, "{what}");
        let repeats = self.journal.repeats(from);
        println!("{what}: {produced} records handled so far, {repeats} repeated");
        repeats
    }
}

fn scenario(group: &mut Group) {
    let from = group.produce();
    let a = group.start("a");
    group.wait_for_owners(from, ["a"; 4]);
    let b = group.start("b");
    assert_eq!(group.finish("b joins", from, ["a", "a", "ab", "ab"]), 0);

    // If a were evicted, b would get its partitions. The time that passes is what is tested.
    group.set_flag("a", true);
    let from = group.produce();
    std::thread::sleep(POLL_INTERVAL * 5 / 2);
    assert_eq!(group.journal.update().owners(from), ["", "", "b", "b"]);
    group.set_flag("a", false);
    assert_eq!(group.finish("a stalls", from, ["a", "a", "b", "b"]), 0);

    let from = group.produce();
    group.wait_for_owners(from, ["a", "a", "b", "b"]);
    drop(b);
    group.finish("b is killed", from, ["a", "a", "ba", "ba"]);

    // a cannot finish its calls, so it must drop them. A late one would show as a turn after c.
    let from = group.produce();
    group.wait_for_owners(from, ["a"; 4]);
    group.set_flag("a", true);
    let c = group.start("c");
    group.wait_for_owners(from, ["a", "a", "ac", "ac"]);
    group.set_flag("a", false);
    group.finish("c joins while a stalls", from, ["a", "a", "ac", "ac"]);

    let from = group.produce();
    group.wait_for_owners(from, ["a", "a", "c", "c"]);
    a.stop();
    assert_eq!(group.finish("a stops", from, ["ac", "ac", "c", "c"]), 0);
    c.stop();
}

fn the_example_prints_every_record(group: &Group) {
    let output = group.dir.join("output");
    let mut example = Command::new(env!("CARGO_BIN_EXE_creditflow-kafka"));
    example.args([&group.address, "printers", TOPIC]).stdout(File::create(&output).unwrap());
    let example = Process::start(&mut example);
    let mut expected: Vec<_> = (0..group.produced).map(|n| format!("{} {n}", n % KEYS)).collect();
    let printed = || fs::read_to_string(&output).unwrap();
    wait_until("the example has printed all", || printed().lines().count() >= expected.len());
    example.stop();

    let mut printed: Vec<_> = printed().lines().map(String::from).collect();
    printed.sort();
    expected.sort();
    assert!(printed == expected, "the example printed other records");
}
