//! The `batch_job` example as a process, against a service that records what it answers.
#![cfg(unix)]

#[allow(dead_code, reason = "the job is not a server")]
#[path = "support/example.rs"]
mod example;
#[path = "../examples/flaky_service/mod.rs"]
mod flaky_service;

use example::{DEADLINE, Process};
use serde_json::Value;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

static PROGRAM: LazyLock<String> = LazyLock::new(|| example::build("batch_job"));

struct Job {
    folder: PathBuf,
    url: String,
    /// The id of each row that the service answered, and when.
    served: mpsc::Receiver<(u64, Instant)>,
    _runtime: tokio::runtime::Runtime,
}

impl Job {
    fn new(name: &str, input: impl AsRef<[u8]>) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("batch_job").join(name);
        let _absent = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("in"), input).unwrap();
        let (runtime, (report, served)) =
            (tokio::runtime::Runtime::new().unwrap(), mpsc::channel());
        let record =
            move |row: &Value| _ = report.send((row["id"].as_u64().unwrap(), Instant::now()));
        let url = runtime.block_on(flaky_service::start(record)).unwrap();
        Self { folder, url, served, _runtime: runtime }
    }

    fn start(&self, args: &[&str]) -> Process {
        let mut command = Command::new(&*PROGRAM);
        command.args(args).current_dir(&self.folder).env("TMPDIR", &self.folder);
        command.env("NO_PROXY", "127.0.0.1").stdout(Stdio::null()).stderr(Stdio::piped());
        Process(command.spawn().unwrap())
    }

    fn resume(&self) -> Process {
        self.start(&["in", "out", &self.url])
    }

    fn next_served(&self, count: usize) -> Vec<u64> {
        (0..count).map(|_| self.served.recv_timeout(DEADLINE).unwrap().0).collect()
    }

    /// The ids in an output, sorted.
    fn ids(&self, output: &str) -> Vec<u64> {
        let id = |line| serde_json::from_str::<Value>(line).unwrap()["reply"]["row"]["id"].as_u64();
        let text = fs::read_to_string(self.folder.join(output)).unwrap();
        sorted(text.lines().map(|line| id(line).unwrap()).collect())
    }
}

/// Waits for the exit. A failure gives what was printed.
fn finish(mut process: Process) -> Result<(), String> {
    let (mut stderr, (report, closed)) = (process.0.stderr.take().unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        let mut text = String::new();
        report.send(stderr.read_to_string(&mut text).map(|_| text))
    });
    let text = closed.recv_timeout(DEADLINE).unwrap().unwrap();
    if process.0.wait().unwrap().success() { Ok(()) } else { Err(text) }
}

fn rows(ids: std::ops::Range<u64>) -> String {
    ids.map(|id| format!("{{\"id\":{id}}}\n")).collect()
}

fn sorted(mut ids: Vec<u64>) -> Vec<u64> {
    ids.sort();
    ids
}

#[test]
fn killed_at_random_it_misses_no_row() {
    let (job, mut random) = (Job::new("killed", rows(0..3000)), fastrand::Rng::with_seed(1));
    let done =
        || fs::read_to_string(job.folder.join("out.done")).map_or(0, |line| line.parse().unwrap());
    let mut kills = 0;
    while done() < 2500 {
        let process = job.resume();
        // A few die as they start, and the others in the middle of their calls.
        job.next_served(if random.u8(0..5) == 0 { 0 } else { random.usize(1..400) });
        std::thread::sleep(Duration::from_micros(random.u64(0..20_000)));
        drop(process);
        job.served.try_iter().for_each(drop);
        kills += 1;
        assert!(kills < 300, "it makes no progress");
    }
    println!("killed {kills} times");
    finish(job.resume()).unwrap();
    assert!(kills >= 5);
    assert_eq!(job.ids("out"), Vec::from_iter(0..3000));
}

#[test]
fn after_ctrl_c_it_exits_promptly_and_redoes_no_row() {
    let (job, mut served) = (Job::new("interrupted", rows(0..2000)), Vec::new());
    for before in [1, 100, 700] {
        let process = job.resume();
        served.extend(job.next_served(before));
        let mut last_call = Instant::now();
        let kill =
            Command::new("sh").args(["-c", &format!("kill -INT {}", process.0.id())]).status();
        assert!(kill.unwrap().success());
        finish(process).unwrap();
        for (id, at) in job.served.try_iter() {
            served.push(id);
            last_call = at;
        }
        println!("it exited {:?} after its last call", last_call.elapsed());
        assert!(last_call.elapsed() < Duration::from_secs(1));
        assert_eq!(job.ids("out"), sorted(served.clone()));
    }
    assert!(served.len() < 2000);
    finish(job.resume()).unwrap();
    served.extend(job.served.try_iter().map(|(id, _)| id));
    assert_eq!(sorted(served), Vec::from_iter(0..2000));
    assert_eq!(job.ids("out"), Vec::from_iter(0..2000));
}

#[test]
fn a_bad_line_is_named_and_the_run_resumes() {
    let faults: [(&[u8], _); 3] =
        [(b"{\"id\":", "not JSON"), (b"\"caf\xe9\"", "UTF-8"), (b"7", "422")];
    for (bad, cause) in faults {
        let input = [rows(0..40).as_bytes(), b"\r\n", bad, b"\n", rows(41..80).as_bytes()].concat();
        let job = Job::new(cause, input);
        let error = finish(job.resume()).unwrap_err();
        assert!(error.contains("line 42") && error.contains(cause), "{error}");

        fs::write(job.folder.join("in"), rows(0..40) + "\r\n" + &rows(40..80)).unwrap();
        finish(job.resume()).unwrap();
        assert_eq!(job.ids("out"), Vec::from_iter(0..80));
        // A row that the service rejects drops the calls beside it, which are then made again.
        assert!(cause == "422" || job.served.try_iter().count() == 80);
    }
}

#[test]
fn it_leaves_a_file_that_is_not_its_own_alone() {
    let job = Job::new("foreign", rows(0..3));
    assert!(finish(job.start(&["in", "in"])).unwrap_err().contains("in exists"));
    assert!(finish(job.start(&["absent", "out"])).unwrap_err().contains("cannot read absent"));
    assert_eq!(fs::read_to_string(job.folder.join("in")).unwrap(), rows(0..3));
}

#[test]
fn with_no_arguments_it_needs_nothing() {
    let job = Job::new("alone", "");
    finish(job.start(&[])).unwrap();
    assert_eq!(job.ids("batch_job_output.jsonl"), Vec::from_iter(1..=10_000));
}
