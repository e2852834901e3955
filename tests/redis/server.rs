//! A `redis-server` of one test's own, and a view of it that does not use the code under test.

use crate::{DEADLINE, ms};
use creditflow::redis::Redis;
use redis::{Cmd, FromRedisValue, Value, cmd};
use std::collections::HashMap;
use std::net::TcpListener;
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

/// A child that does not outlive a failed test.
pub struct Process(pub Child);

impl Process {
    /// Sends `SIGKILL`.
    pub fn kill(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Server {
    pub process: Process,
    pub port: u16,
    pub dir: PathBuf,
}

impl Server {
    pub fn start() -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        // Another process can take the port between finding it and binding it.
        for _ in 0..5 {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let nth = STARTED.fetch_add(1, Ordering::Relaxed);
            let name = format!("redis-{}-{nth}", std::process::id());
            let dir = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
            std::fs::create_dir_all(&dir).unwrap();
            let mut server = Self { process: launch(port, &dir), port, dir };
            if server.comes_up() {
                return server;
            }
        }
        panic!("redis-server exited at every start");
    }

    /// Kills the server, unless it is dead already, and starts it on the same port and files.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = launch(self.port, &self.dir);
        assert!(self.comes_up(), "redis-server did not restart");
    }

    /// Restarts the server without its data.
    pub fn restart_empty(&mut self) {
        self.process.kill();
        std::fs::remove_dir_all(self.dir.join("appendonlydir")).unwrap();
        self.restart();
    }

    /// Goes by the log, so that nothing is sent to a port that someone else took.
    fn comes_up(&mut self) -> bool {
        let (start, own) = (Instant::now(), format!("{}:", self.process.0.id()));
        while self.process.0.try_wait().unwrap().is_none() {
            let log = std::fs::read_to_string(self.dir.join("log")).unwrap_or_default();
            if log.lines().any(|line| line.starts_with(&own) && line.contains("Ready to accept")) {
                return true;
            }
            assert!(start.elapsed() < DEADLINE, "redis-server is not ready:\n{log}");
            std::thread::sleep(ms(5));
        }
        false
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn redis(&self) -> Redis {
        Redis::open(self.url()).unwrap()
    }

    pub fn connect(&self) -> redis::Connection {
        let client = redis::Client::open(self.url()).unwrap();
        let connection = client.get_connection_with_timeout(DEADLINE).unwrap();
        connection.set_read_timeout(Some(DEADLINE)).unwrap();
        connection
    }

    /// Runs a command whose words are separated by spaces.
    pub fn run<T: FromRedisValue>(&self, line: &str) -> T {
        Cmd::new().arg(line.split(' ').collect::<Vec<_>>()).query(&mut self.connect()).unwrap()
    }

    /// Adds an entry to `jobs` for each number, many to a millisecond.
    pub fn add(&self, numbers: Range<u64>) {
        let mut adds = redis::pipe();
        for n in numbers {
            adds.add_command(cmd("XADD").arg(&["jobs", "*", "n"]).arg(n).take());
        }
        adds.exec(&mut self.connect()).unwrap();
    }

    /// The field `n` of each entry at `key`.
    pub fn numbers(&self, key: &str) -> Vec<u64> {
        let entries: Vec<(Value, HashMap<String, String>)> = self.run(&format!("XRANGE {key} - +"));
        entries.iter().map(|(_, fields)| fields["n"].parse().unwrap()).collect()
    }

    /// A figure from any section of `INFO`.
    pub fn info(&self, figure: &str) -> String {
        self.run::<redis::InfoDict>("INFO").get(figure).unwrap_or_default()
    }

    /// How many entries of `jobs` the group `workers` has not acknowledged.
    pub fn pending(&self) -> usize {
        self.run::<(usize, Value, Value, Value)>("XPENDING jobs workers").0
    }

    /// A figure from `INFO clients`. The connection that asks is one of the `connected_clients`.
    pub fn clients(&self, figure: &str) -> usize {
        self.run::<redis::InfoDict>("INFO clients").get(figure).unwrap()
    }

    /// How many entries the first group of `jobs` has yet to read, counted up to 10,000. The
    /// server's own `lag` is nil after a restart.
    pub fn lag(&self) -> usize {
        let groups: Vec<HashMap<String, Value>> = self.run("XINFO GROUPS jobs");
        let last: String = redis::from_redis_value_ref(&groups[0]["last-delivered-id"]).unwrap();
        self.run::<Vec<Value>>(&format!("XRANGE jobs ({last} + COUNT 10000")).len()
    }

    /// How many entries the first group of `jobs` has read. It is quicker than [`Self::lag`].
    pub fn entries_read(&self) -> u64 {
        let groups: Vec<HashMap<String, Value>> = self.run("XINFO GROUPS jobs");
        redis::from_redis_value_ref(&groups[0]["entries-read"]).unwrap()
    }

    /// The arguments of each `name` command so far, oldest first.
    pub fn calls(&self, name: &str) -> Vec<Vec<String>> {
        let log: Vec<(Value, Value, Value, Vec<String>, Value, Value)> = self.run("SLOWLOG GET -1");
        log.into_iter().rev().map(|call| call.3).filter(|words| words[0] == name).collect()
    }

    /// The `COUNT` of each `name` command so far.
    pub fn counts(&self, name: &str) -> Vec<usize> {
        let count = |words: &Vec<String>| {
            words.iter().skip_while(|word| *word != "COUNT").nth(1).unwrap().parse().unwrap()
        };
        self.calls(name).iter().map(count).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill();
        let _ = std::fs::remove_dir_all(&self.dir);
    }
}

fn launch(port: u16, dir: &std::path::Path) -> Process {
    let mut server = Command::new("redis-server");
    server.args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--logfile", "log"]);
    server.args(["--save", "", "--appendonly", "yes", "--appendfsync", "always"]);
    // With no threshold, the slow log is a record of every command.
    server.args(["--slowlog-log-slower-than", "0", "--slowlog-max-len", "20000"]);
    let child = server.current_dir(dir).stdin(Stdio::null()).spawn();
    Process(child.expect("these tests need `redis-server` 7 or later on the PATH"))
}
