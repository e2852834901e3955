//! The example servers as processes, with real clients. It needs `curl`, and Linux's `/proc`.
#![cfg(all(feature = "http", feature = "io", feature = "tokio", target_os = "linux"))]

#[path = "support/example.rs"]
mod example;

use creditflow::io::MAX_FRAME;
use creditflow::rt::{self, EventLoops};
use creditflow::{ErrorKind, Flux, sleep, timeout};
use example::{DEADLINE, Process, Server};
use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

/// Another process can only be watched, so this looks every `period`.
fn watch<T>(what: &str, period: Duration, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + DEADLINE;
    loop {
        if let Some(seen) = look() {
            return seen;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(period);
    }
}

impl Server {
    fn proc(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.process.0.id())).unwrap()
    }

    fn peak_megabytes(&self) -> f64 {
        let status = self.proc("status");
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() * 1024.0 / 1e6
    }

    /// Returns once the server has used no processor time for half a second.
    fn wait_until_idle(&self) {
        let mut before = None;
        watch("the server to go idle", Duration::from_millis(500), || {
            let stat = self.proc("stat");
            let times = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
            let ticks: u64 = times.map(|ticks| ticks.parse::<u64>().unwrap()).sum();
            (before.replace(ticks) == Some(ticks)).then_some(())
        });
    }

    fn terminate(&self) {
        let command = format!("kill -TERM {}", self.process.0.id());
        assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
    }

    fn exits_cleanly(&mut self) -> bool {
        watch("the exit", Duration::from_millis(5), || self.process.0.try_wait().unwrap()).success()
    }

    fn curl(&self, path: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["-q", "-sN", "--noproxy", "*", "--max-time", "60"]).stdout(Stdio::piped());
        curl.arg(format!("http://{}{path}", self.address));
        curl
    }

    /// The body and the status. A `POST` if there is an upload.
    fn fetch(&self, path: &str, upload: Option<&[u8]>) -> String {
        let mut curl = self.curl(path);
        curl.args(["-w", "%{http_code}"]).args(upload.iter().flat_map(|_| ["--data-binary", "@-"]));
        let mut curl = curl.stdin(Stdio::piped()).spawn().unwrap();
        curl.stdin.take().unwrap().write_all(upload.unwrap_or_default()).unwrap();
        String::from_utf8(curl.wait_with_output().unwrap().stdout).unwrap()
    }

    fn get(&self, path: &str) -> TcpStream {
        let mut socket = self.connect();
        socket.write_all(format!("GET {path} HTTP/1.1\r\nhost: test\r\n\r\n").as_bytes()).unwrap();
        socket
    }
}

fn expect(mut from: impl Read, text: &str) {
    let mut bytes = vec![0; text.len()];
    from.read_exact(&mut bytes).unwrap();
    assert_eq!(String::from_utf8_lossy(&bytes), text);
}

fn exchange(mut socket: &TcpStream, request: &str, reply: &str) {
    socket.write_all(request.as_bytes()).unwrap();
    expect(socket, reply);
}

fn rest(from: impl Read) -> String {
    std::io::read_to_string(from).unwrap()
}

#[test]
fn line_server_holds_5000_connections() {
    let files = rlimit::increase_nofile_limit(u64::MAX).unwrap();
    assert!(files >= 5500, "this needs 5,500 open files, and the hard limit is {files}");
    let server = Server::example("event_loop_server", &[]);
    let sockets: Vec<_> = (0..5000).map(|_| server.connect()).collect();
    for round in 0..3 {
        for (n, mut socket) in sockets.iter().enumerate() {
            socket.write_all(format!("client {n} é {round}\r\n").as_bytes()).unwrap();
        }
        for (n, socket) in sockets.iter().enumerate() {
            expect(socket, &format!("CLIENT {n} É {round}\n"));
        }
    }
    println!("peak with 5,000 connections: {:.1} MB", server.peak_megabytes());
}

#[test]
fn line_server_refuses_bad_clients_and_serves_the_rest() {
    let server = Server::example("event_loop_server", &[]);
    let good = server.connect();
    exchange(&good, &("x".repeat(MAX_FRAME) + "\n"), &("X".repeat(MAX_FRAME) + "\n"));

    let mut endless = server.connect();
    endless.write_all(&vec![b'x'; MAX_FRAME + 1]).unwrap();
    let refusal = "error: line 1 (from byte 0): longer than the limit of 8388608 bytes\n";
    assert_eq!(rest(&endless), refusal);
    let more = [b'x'; 65536];
    watch("the close", Duration::ZERO, || endless.write_all(&more).err());

    let mut binary = server.connect();
    binary.write_all(b"ok\n\xff\nlost\n").unwrap();
    assert_eq!(rest(binary), "OK\nerror: line 2 (from byte 3): invalid UTF-8\n");

    exchange(&good, "still here\nlast", "STILL HERE\n");
    good.shutdown(Shutdown::Write).unwrap();
    assert_eq!(rest(good), "LAST\n");
}

#[test]
fn line_server_stops_reading_from_a_client_that_does_not_read() {
    let server = Server::example("event_loop_server", &[]);
    let mut deaf = server.connect();
    deaf.set_write_timeout(Some(Duration::from_secs(1))).unwrap();
    let megabyte = ("x".repeat(999) + "\n").repeat(1000);
    let sent = (0..200).take_while(|_| deaf.write_all(megabyte.as_bytes()).is_ok()).count();
    assert!(sent < 200 && server.peak_megabytes() < 50.0, "it took {sent} MB");
    // Connections are dealt in turn, so one of these shares a loop with the stalled one.
    for _ in 0..thread::available_parallelism().unwrap().get() {
        exchange(&server.connect(), "a\n", "A\n");
    }
}

#[test]
fn line_server_accepts_only_with_credit() {
    let server = Server::example("event_loop_server", &["2"]);
    let [first, second, mut third] = [(); 3].map(|()| server.connect());
    third.write_all(b"c\n").unwrap();
    exchange(&first, "a\n", "A\n");
    exchange(&second, "b\n", "B\n");
    server.wait_until_idle();
    third.set_nonblocking(true).unwrap();
    assert_eq!(third.peek(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);

    third.set_nonblocking(false).unwrap();
    drop(first);
    expect(third, "C\n");
}

#[test]
fn line_server_drains_at_the_stop_signal() {
    let mut server = Server::example("event_loop_server", &[]);
    let (idle, busy) = (server.connect(), server.connect());
    exchange(&idle, "whole\nhal", "WHOLE\n");
    // This reply is more than the sockets can buffer, so the server still holds most of it.
    exchange(&busy, &("x".repeat(MAX_FRAME) + "\n"), "X");
    server.terminate();
    assert_eq!(rest(idle), "");
    assert!(rest(busy) == "X".repeat(MAX_FRAME - 1) + "\n");
    assert!(server.exits_cleanly());
}

#[test]
fn web_answers_curl() {
    let server = Server::example("web", &[]);
    assert_eq!(server.fetch("/hello", None), "Hello, world!\n200");
    for total in [0, 1, 1000, 2501] {
        let rows: String = (0..total).map(|id| format!("{{\"id\":{id}}}\n")).collect();
        assert_eq!(server.fetch(&format!("/rows?n={total}"), None), rows + "200");
    }
    assert_eq!(server.fetch("/rows?n=-1", None), "n must be a whole number\n400");

    let count = |upload: &[u8]| server.fetch("/count", Some(upload));
    assert_eq!(count(b""), "0\n200");
    assert_eq!(count(("é\r\n".repeat(1_000_000) + "last").as_bytes()), "1000001\n200");
    assert_eq!(count(b"a\n\xff"), "line 2 (from byte 2): invalid UTF-8\n400");
    assert!(count(&vec![b'x'; MAX_FRAME + 1]).ends_with("8388608 bytes\n413"));
}

#[test]
fn web_stays_small_when_clients_stop_reading_a_billion_rows() {
    let server = Server::example("web", &[]);
    let mut socket = server.get("/rows?n=1000000000");
    expect(&mut socket, "HTTP/1.1 200");
    let mut curl = Process(server.curl("/rows?n=1000000000").spawn().unwrap());
    let mut piped = BufReader::new(curl.0.stdout.take().unwrap()).lines();
    assert_eq!(piped.next().unwrap().unwrap(), r#"{"id":0}"#);
    server.wait_until_idle();
    assert_eq!(server.fetch("/hello", None), "Hello, world!\n200");

    // Both go on from where they were, for more than any buffer on the way could hold.
    socket.read_exact(&mut vec![0; 30_000_000]).unwrap();
    assert_eq!(piped.nth(1_999_999).unwrap().unwrap(), r#"{"id":2000000}"#);
    server.wait_until_idle();
    let peak = server.peak_megabytes();
    println!("peak with two stalled clients: {peak:.1} MB");
    assert!(peak < 50.0);
}

#[test]
fn web_stops_with_event_streams_open() {
    let mut server = Server::example("web", &[]);
    let mut clients = [(); 10].map(|()| Process(server.curl("/events").spawn().unwrap()));
    for client in &mut clients {
        expect(client.0.stdout.as_mut().unwrap(), "event: tick\nid: ");
    }
    let start = Instant::now();
    server.terminate();
    assert!(server.exits_cleanly());
    println!("stopped in {:?}", start.elapsed());
    assert!(start.elapsed() < Duration::from_secs(1));
    assert!(clients.iter_mut().all(|client| client.0.wait().unwrap().success()));
}

fn finish<F: IntoFuture>(future: F) -> F::Output {
    rt::block_on(timeout(DEADLINE, future.into_future())).unwrap()
}

#[test]
fn event_loops_keep_each_task_on_one_thread() {
    let tasks = Flux::iter(0..30).spawn_unordered(30, EventLoops::new(3).unwrap(), |_| async {
        let home = thread::current().id();
        for _ in 0..5 {
            sleep(Duration::from_millis(1)).await;
            assert_eq!(thread::current().id(), home);
        }
        home
    });
    assert_eq!(finish(tasks.collect::<HashSet<_>>()).unwrap().len(), 3);
}

#[test]
fn event_loops_outlive_their_handle_until_their_tasks_end() {
    thread_local!(static WITNESS: std::cell::OnceCell<mpsc::Sender<()>> = const { std::cell::OnceCell::new() });
    let (witness, thread_ended) = mpsc::channel();
    let (go, wait) = futures::channel::oneshot::channel();
    let task = rt::spawn(&EventLoops::new(1).unwrap(), async {
        WITNESS.with(|slot| slot.set(witness)).unwrap();
        wait.await
    });
    go.send(7).unwrap();
    assert_eq!(finish(task).unwrap(), Ok(7));
    assert_eq!(thread_ended.recv_timeout(DEADLINE), Err(mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn event_loops_survive_a_panic_and_can_be_shut_down_from_inside() {
    let loops = EventLoops::new(1).unwrap();
    let panicked = finish(rt::spawn(&loops, async { panic!("on purpose") }));
    assert_eq!(panicked.unwrap_err().kind(), ErrorKind::Panic);
    let inside = loops.clone();
    finish(rt::spawn(&loops, async move { inside.shut_down() })).unwrap();
    loops.shut_down();
    assert_eq!(finish(rt::spawn(&loops, async {})).unwrap_err().kind(), ErrorKind::Aborted);
}
