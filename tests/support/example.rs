//! Builds an example server and runs it as a process of its own, on a free loopback port.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

/// Far more than anything here needs, so that only a hang reaches it.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// A process that is killed when this is dropped.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Server {
    #[allow(dead_code, reason = "the benchmark only holds it")]
    pub process: Process,
    pub address: SocketAddr,
}

impl Server {
    pub fn example(name: &str, args: &[&str]) -> Self {
        Self::start(Command::new(build(name)).arg("127.0.0.1:0").args(args))
    }

    /// Runs `command`, whose first line must be `listening on ADDRESS`.
    pub fn start(command: &mut Command) -> Self {
        let mut process = Process(command.stdout(Stdio::piped()).spawn().unwrap());
        let output = BufReader::new(process.0.stdout.take().unwrap());
        let (report, first_line) = mpsc::channel();
        std::thread::spawn(move || report.send(output.lines().next()));
        let line = first_line.recv_timeout(DEADLINE).unwrap().expect("the server exited").unwrap();
        Self { process, address: line.strip_prefix("listening on ").unwrap().parse().unwrap() }
    }

    pub fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect_timeout(&self.address, DEADLINE).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        socket.set_write_timeout(Some(DEADLINE)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket
    }
}

/// Cargo does not build examples for a single test target, so one found on disk could be stale.
pub fn build(name: &str) -> String {
    // The same features and profile as this build, so that the library is not compiled again.
    let features = [
        ("async-std", cfg!(feature = "async-std")),
        ("http", cfg!(feature = "http")),
        ("io", cfg!(feature = "io")),
        ("redis", cfg!(feature = "redis")),
        ("smol", cfg!(feature = "smol")),
        ("tokio", cfg!(feature = "tokio")),
        ("tracing", cfg!(feature = "tracing")),
    ];
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--offline", "--message-format=json", "--example", name]);
    cargo.args(features.iter().filter(|(_, on)| *on).flat_map(|(name, _)| ["--features", name]));
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    let built = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages = serde_json::Deserializer::from_slice(&built.stdout);
    (messages.into_iter::<serde_json::Value>())
        .find_map(|message| Some(message.unwrap()["executable"].as_str()?.to_owned()))
        .expect("cargo names the executable")
}
