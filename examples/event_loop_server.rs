//! A server that answers each line in upper case, in the multi-reactor pattern.
//!
//! ```text
//! cargo run --release --features io,tokio --example event_loop_server -- 127.0.0.1:7000 [MAX_CONNECTIONS]
//! ```
//!
//! The main loop accepts only while it has credit for another connection. Worker loops run each
//! connection's pipeline. A `Dispatcher` handles the statistics timer and the stop signal.

use creditflow::rt::{self, EventLoops};
use creditflow::{BoxError, Dispatcher, Error, Flux, Source, io, sleep, timeout};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::sync::CancellationToken;

mod signals;

const USAGE: &str = "usage: event_loop_server IP:PORT [MAX_CONNECTIONS]";
const GRACE: Duration = Duration::from_secs(5);
const LINGER: Duration = Duration::from_millis(500);

static ACCEPTED: AtomicU64 = AtomicU64::new(0);
static CLOSED: AtomicU64 = AtomicU64::new(0);

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = run().await.inspect_err(|error| eprintln!("{error}"));
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run() -> Result<(), BoxError> {
    let mut args = std::env::args().skip(1);
    let address = args.next().and_then(|address| address.parse().ok()).ok_or(USAGE)?;
    let limit = args.next().as_deref().unwrap_or("10000").parse::<NonZeroUsize>().or(Err(USAGE))?;
    rlimit::increase_nofile_limit(u64::MAX)?;

    let stop = CancellationToken::new();
    let (dispatcher, dispatching) = Dispatcher::new();
    dispatcher.register(Flux::interval(Duration::from_secs(10)), |_| print_statistics());
    let stopper = stop.clone();
    dispatcher.register(Flux::from_future(signals::stop()?), move |_| stopper.cancel());

    let workers = EventLoops::new(std::thread::available_parallelism()?.get())?;
    let listener = listen(address)?;
    println!("listening on {}", listener.local_addr()?);

    // A failure or a panic is an item here, so it ends its own connection and no other.
    let connections = accept(listener)
        .map_unordered(limit.get(), |(socket, peer)| {
            ACCEPTED.fetch_add(1, Relaxed);
            let served = rt::spawn(&workers, serve(socket, stop.child_token()));
            async move { served.await.and_then(|end| end).map_err(|error| (peer, error)) }
        })
        .stop_on(stop.cancelled(), GRACE)
        .fold((), |(), end| {
            CLOSED.fetch_add(1, Relaxed);
            if let Err((peer, error)) = end {
                eprintln!("{peer}: {error}");
            }
        });
    let serving = async {
        let end = connections.await;
        dispatcher.stop();
        end
    };
    let (end, ()) = tokio::join!(serving, dispatching);
    print_statistics();
    Ok(end?)
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    // Clients wait in this queue while the server has no credit for them.
    socket.listen(4096)
}

/// New connections, taken off this loop's poller so that a worker's can have them.
fn accept(
    listener: TcpListener,
) -> Flux<impl Source<Item = (std::net::TcpStream, SocketAddr), Error = Infallible>> {
    Flux::unfold(listener, |listener| async {
        loop {
            match listener.accept().await.and_then(|(socket, peer)| Ok((socket.into_std()?, peer)))
            {
                Ok(connection) => return Some((connection, listener)),
                Err(error) => eprintln!("accept: {error}"),
            }
            // The usual cause is a lack of file descriptors, which takes time to pass.
            sleep(Duration::from_millis(100)).await;
        }
    })
}

async fn serve(socket: std::net::TcpStream, stop: CancellationToken) -> Result<(), Error> {
    let mut socket = TcpStream::from_std(socket)?;
    socket.set_nodelay(true)?;
    let (mut reader, writer) = socket.split();
    let mut refusal = None;
    io::read_tokio(&mut reader)
        .lines()
        .map(|line| line.to_uppercase())
        .stop_on(stop.cancelled(), GRACE)
        // No reply is in lower case, so a client can tell this from one.
        .on_error_resume(|error| Flux::just(format!("error: {}", refusal.insert(error))))
        .encode_lines()
        .write_to_tokio(writer)
        .await?;
    // Closing with input unread resets the connection, which can destroy replies on their way.
    let _ = timeout(LINGER, io::read_tokio(reader).drain()).await;
    refusal.map_or(Ok(()), Err)
}

fn print_statistics() {
    let accepted = ACCEPTED.load(Relaxed);
    eprintln!("{accepted} connections accepted, {} open", accepted - CLOSED.load(Relaxed));
}
