//! Reading the lines of a log, against tokio's `lines`. Then pipelined lines on one connection: the
//! `event_loop_server` example against tokio loops.
//!
//! `cargo bench --features io,tokio --bench lines`
//!
//! Each server is a process of its own, and every reply is checked.

#[path = "../tests/support/example.rs"]
mod example;

use creditflow::io::read_tokio;
use example::Server;
use futures::{SinkExt, StreamExt, TryStreamExt};
use std::hint::black_box;
use std::io::{Read, Write};
use std::process::Command;
use std::time::Instant;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::codec::{Framed, LinesCodec, LinesCodecError};

const LINES: usize = 200_000;
const ROUNDS: usize = 7;
const GOAL: f64 = 2.0;

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("--serve-send") => return peer(send_each),
        Some("--serve-send-nagle") => return peer(send_each_nagle),
        Some("--serve-forward") => return peer(forward),
        _ => {}
    }
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(logs());
    servers();
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

async fn logs() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("lines.log");
    for (name, word, most) in
        [("short", "ok ", 4), ("long", "ok ", 100), ("non-ASCII", "żółw ", 20)]
    {
        let mut random = fastrand::Rng::with_seed(1);
        let line = |n| format!("12:00:00 INFO request {n} {}\n", word.repeat(random.usize(..most)));
        let log: String = (0..LINES).map(line).collect();
        std::fs::write(&path, &log).unwrap();
        let file = || tokio::fs::File::from_std(std::fs::File::open(&path).unwrap());
        compare(&format!("{name} lines in memory"), &log, || log.as_bytes()).await;
        compare(&format!("{name} lines in a file"), &log, file).await;
    }
}

/// Both sides read 16 KiB at a time, and make a `String` of each line. Ours is timed with a
/// terminal, and in a `while let` loop as tokio's is.
async fn compare<R: AsyncRead + Unpin>(name: &str, log: &str, open: impl Fn() -> R) {
    let ns_per_line = |start: Instant, bytes: usize| {
        assert_eq!(bytes + LINES, log.len());
        start.elapsed().as_secs_f64() * 1e9 / LINES as f64
    };
    let (mut folds, mut loops, mut tokios) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..3 * ROUNDS {
        let start = Instant::now();
        let sum = read_tokio(open()).lines().fold(0, |bytes, line| bytes + black_box(line).len());
        folds.push(ns_per_line(start, sum.await.unwrap()));

        let (start, mut bytes) = (Instant::now(), 0);
        let mut lines = read_tokio(open()).lines();
        while let Some(line) = lines.next().await {
            bytes += black_box(line.unwrap()).len();
        }
        loops.push(ns_per_line(start, bytes));

        let (start, mut bytes) = (Instant::now(), 0);
        let mut lines = BufReader::with_capacity(16 << 10, open()).lines();
        while let Some(line) = lines.next_line().await.unwrap() {
            bytes += black_box(line).len();
        }
        tokios.push(ns_per_line(start, bytes));
    }
    let tokios = median(tokios);
    let [fold, next] = [folds, loops].map(|ours| tokios / median(ours));
    println!("{name:32}tokio {tokios:6.1} ns a line   `fold` is {fold:.2}x, `next` {next:.2}x");
}

fn servers() {
    let peer = |role| Server::start(Command::new(std::env::current_exe().unwrap()).arg(role));
    let servers = [
        ("event_loop_server", Server::example("event_loop_server", &[])),
        ("Framed, send each, TCP_NODELAY", peer("--serve-send")),
        ("Framed, send each, Nagle", peer("--serve-send-nagle")),
        ("Framed, forward (gathers too)", peer("--serve-forward")),
    ];
    let request: String = (0..LINES).map(|n| format!("this is line number {n}\n")).collect();
    let mut rates = servers.each_ref().map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((_, server), rates) in servers.iter().zip(&mut rates) {
            rates.push(lines_per_second(server, &request));
        }
    }
    let medians = rates.map(median);
    for ((name, _), rate) in servers.iter().zip(medians) {
        println!("{name:32}{rate:10.0} lines/s   ours is {:.2}x", medians[0] / rate);
    }
    let gain = medians[0] / medians[1].max(medians[2]);
    assert!(gain >= GOAL, "only {gain:.2}x a loop that sends each reply; the goal is {GOAL}x");
}

fn lines_per_second(server: &Server, request: &str) -> f64 {
    let socket = server.connect();
    let mut reply = vec![0; request.len()];
    let start = Instant::now();
    std::thread::scope(|scope| {
        scope.spawn(|| (&socket).write_all(request.as_bytes()).unwrap());
        (&socket).read_exact(&mut reply).unwrap();
    });
    let elapsed = start.elapsed();
    assert!(reply == request.to_uppercase().as_bytes(), "a reply was wrong");
    LINES as f64 / elapsed.as_secs_f64()
}

fn peer<Fut>(serve: fn(TcpStream) -> Fut)
where
    Fut: Future<Output = Result<(), LinesCodecError>> + Send + 'static,
{
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        println!("listening on {}", listener.local_addr().unwrap());
        loop {
            tokio::spawn(serve(listener.accept().await.unwrap().0));
        }
    })
}

async fn send_each(socket: TcpStream) -> Result<(), LinesCodecError> {
    socket.set_nodelay(true)?;
    send_each_nagle(socket).await
}

/// Left to itself the kernel merges small writes, which helps this loop.
async fn send_each_nagle(socket: TcpStream) -> Result<(), LinesCodecError> {
    let mut framed = Framed::new(socket, LinesCodec::new());
    while let Some(line) = framed.next().await {
        framed.send(line?.to_uppercase()).await?;
    }
    Ok(())
}

async fn forward(socket: TcpStream) -> Result<(), LinesCodecError> {
    socket.set_nodelay(true)?;
    let (replies, lines) = Framed::new(socket, LinesCodec::new()).split();
    lines.map_ok(|line| line.to_uppercase()).forward(replies).await
}
