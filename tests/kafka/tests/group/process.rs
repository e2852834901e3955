//! The broker and the workers, as child processes.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

/// Another process can only be watched, so this looks every few milliseconds.
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Gets a SIGKILL when it is dropped.
pub struct Process(Child);

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub fn stop(mut self) {
        let kill = format!("kill -TERM {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        wait_until("a worker exits", || self.0.try_wait().unwrap().is_some());
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// One node on loopback, which keeps its data in `dir`. Gives its address too.
pub fn broker(dir: &Path) -> (Process, String) {
    let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [address, controller] = free.map(|listener| listener.local_addr().unwrap());
    let settings = format!(
        "process.roles=broker,controller
        node.id=1
        listeners=PLAINTEXT://{address},CONTROLLER://{controller}
        controller.listener.names=CONTROLLER
        controller.quorum.voters=1@{controller}
        log.dirs=data
        num.partitions=4
        offsets.topic.num.partitions=1
        offsets.topic.replication.factor=1
        group.consumer.min.heartbeat.interval.ms=200
        group.consumer.heartbeat.interval.ms=200
        group.consumer.min.session.timeout.ms=10000
        group.consumer.session.timeout.ms=10000"
    );
    fs::write(dir.join("server.properties"), settings).unwrap();

    let log = dir.join("broker.log");
    let java = |args: &[&str]| {
        let jars = concat!(env!("CARGO_MANIFEST_DIR"), "/target/jars/*");
        let output = File::create(&log).unwrap();
        let mut java = Command::new("java");
        java.args(["-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", jars]).args(args).current_dir(dir);
        Process::start(java.stderr(output.try_clone().unwrap()).stdout(output))
    };
    let failure = || fs::read_to_string(&log).unwrap();

    let cluster = "AAAAAAAAAAAAAAAAAAAAAg";
    let format = ["kafka.tools.StorageTool", "format", "-t", cluster, "-c", "server.properties"];
    assert!(java(&format).0.wait().unwrap().success(), "{}", failure());
    let mut broker = java(&["kafka.Kafka", "server.properties"]);
    wait_until("the broker listens", || {
        assert!(broker.0.try_wait().unwrap().is_none(), "the broker exited: {}", failure());
        TcpStream::connect(address).is_ok()
    });
    (broker, address.to_string())
}
