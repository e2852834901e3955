//! Bodies behind a real axum server.
#![cfg(feature = "http")]

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use creditflow::http::{self, Bytes, Event};
use creditflow::testkit::{Script, Verifier, ms, outcome};
use creditflow::{BoxError, ErrorKind, Flux, Share, Source};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

fn route<S>(flux: impl Fn() -> Flux<S> + Clone + Send + Sync + 'static) -> Router
where
    S: Source<Item: Into<Bytes>, Error: Into<BoxError>> + Send + 'static,
{
    Router::new().route("/", get(move || std::future::ready(Body::new(flux().into_body()))))
}

async fn serve(routes: Router, stop: &CancellationToken) -> (SocketAddr, JoinHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let server =
        axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned());
    (address, tokio::spawn(async { server.await.unwrap() }))
}

/// Sends a request, and reads up to the body.
async fn ask<C: AsyncRead + AsyncWrite + Unpin>(mut client: C) -> C {
    let exchange = async {
        client
            .write_all(b"GET / HTTP/1.1\r\nhost: test\r\nconnection: close\r\n\r\n")
            .await
            .unwrap();
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(client.read_u8().await.unwrap());
        }
        assert!(head.starts_with(b"HTTP/1.1 200"));
    };
    timeout(ms(60_000), exchange).await.unwrap();
    client
}

async fn open(address: SocketAddr) -> TcpStream {
    ask(TcpStream::connect(address).await.unwrap()).await
}

async fn rest(mut client: TcpStream) -> String {
    let mut body = String::new();
    timeout(ms(60_000), client.read_to_string(&mut body)).await.unwrap().unwrap();
    body
}

async fn wire<S>(flux: fn() -> Flux<S>) -> String
where
    S: Source<Item: Into<Bytes>, Error: Into<BoxError>> + Send + 'static,
{
    let (address, _) = serve(route(flux), &CancellationToken::new()).await;
    rest(open(address).await).await
}

fn digits() -> Flux<impl Source<Item = String, Error = Infallible>> {
    Flux::iter(0..10).map(|n| n.to_string())
}

const THREE_CHUNKS: &str = "1\r\n0\r\n1\r\n1\r\n1\r\n2\r\n";
const LAST_CHUNK: &str = "0\r\n\r\n";

#[tokio::test]
async fn a_complete_flux_ends_its_body() {
    assert_eq!(wire(|| digits().take(3)).await, [THREE_CHUNKS, LAST_CHUNK].concat());
}

#[tokio::test]
async fn an_empty_item_does_not_end_the_body() {
    let gappy = || Flux::iter(["0", "", "1", "2"]);
    assert_eq!(wire(gappy).await, [THREE_CHUNKS, LAST_CHUNK].concat());
}

#[tokio::test]
async fn a_producer_that_dies_gives_its_chunks_and_a_broken_transfer() {
    let fails = || digits().take(3).fallible().chain(Flux::error("broken"));
    assert_eq!(wire(fails).await, THREE_CHUNKS);

    let panics = || digits().inspect(|digit| assert_ne!(digit, "3"));
    assert_eq!(wire(panics).await, THREE_CHUNKS);

    let vanishes = || {
        let (emitter, flux) = Flux::channel(10, creditflow::Overflow::Wait);
        ["0", "1", "2"].into_iter().for_each(|digit| emitter.offer(digit).unwrap());
        flux
    };
    assert_eq!(wire(vanishes).await, THREE_CHUNKS);
}

#[tokio::test]
async fn clients_that_leave_idle_feeds_cancel_them() {
    let (ended, mut endings) = tokio::sync::mpsc::unbounded_channel();
    let feed = move || {
        let ended = ended.clone();
        Flux::never::<Event>().finally(move |how| ended.send(how).unwrap())
    };
    let (address, _) = serve(route(feed), &CancellationToken::new()).await;
    let clients = futures::future::join_all((0..100).map(|_| open(address))).await;
    assert!(endings.is_empty());

    drop(clients);
    let all_cancelled = async {
        for _ in 0..100 {
            assert_eq!(endings.recv().await, Some(creditflow::Ending::Cancelled));
        }
    };
    timeout(ms(1000), all_cancelled).await.unwrap();
}

/// One connection in memory, so that paused time moves only when the server can do no more.
struct Pipe(Option<DuplexStream>);

impl axum::serve::Listener for Pipe {
    type Io = DuplexStream;
    type Addr = ();

    async fn accept(&mut self) -> (DuplexStream, ()) {
        let Some(connection) = self.0.take() else { return std::future::pending().await };
        (connection, ())
    }

    fn local_addr(&self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_does_not_read_bounds_the_read_ahead() {
    let made = Arc::new(AtomicUsize::new(0));
    let counter = made.clone();
    let rows = move || {
        let counter = counter.clone();
        Flux::iter(0..100_000).map(move |_| {
            counter.fetch_add(1, SeqCst);
            vec![b'x'; 1024]
        })
    };
    let (client, connection) = tokio::io::duplex(64 * 1024);
    tokio::spawn(axum::serve(Pipe(Some(connection)), route(rows)).into_future());
    let mut client = ask(client).await;

    // The pipe takes 64 KiB, and hyper buffers about 400 KiB at most.
    tokio::time::sleep(ms(1000)).await;
    assert!((1..500).contains(&made.load(SeqCst)), "{made:?}");
    client.read_exact(&mut vec![0; 2000 * 1024]).await.unwrap();
    tokio::time::sleep(ms(1000)).await;
    assert!((1900..2500).contains(&made.load(SeqCst)), "{made:?}");
}

#[cfg(feature = "tokio")]
#[tokio::test(start_paused = true)]
async fn a_stalled_client_with_a_lossy_buffer_does_not_hold_back_a_hub() {
    let events = Flux::interval(ms(1)).map(|_| Event::data("x".repeat(1024)));
    let hub = events.share(Share::default());
    let feeds = hub.clone();
    let feed = move || {
        let lossy = feeds.flux().on_backpressure_buffer(64, creditflow::Overflow::DropOldest);
        lossy.run_on(creditflow::rt::Tokio::current())
    };
    let (client, connection) = tokio::io::duplex(1024);
    tokio::spawn(axum::serve(Pipe(Some(connection)), route(feed)).into_future());
    let _stalled = ask(client).await;
    assert_eq!(hub.reader_count(), 1);

    let other = timeout(ms(60_000), hub.flux().take(5000).count()).await;
    assert_eq!(other.unwrap().unwrap(), 5000);
}

#[tokio::test]
async fn shutdown_ends_idle_event_streams() {
    let stop = CancellationToken::new();
    let hub = Flux::never::<Event>().share(Share::default());
    let (feeds, signal) = (hub.clone(), stop.clone());
    let feed = move || feeds.flux().stop_on(signal.clone().cancelled_owned(), ms(60_000));
    let (address, server) = serve(route(feed), &stop).await;
    let clients = futures::future::join_all((0..10).map(|_| open(address))).await;
    assert_eq!(hub.reader_count(), 10);

    stop.cancel();
    timeout(ms(1000), server).await.unwrap().unwrap();
    assert_eq!(hub.reader_count(), 0);
    for client in clients {
        assert_eq!(rest(client).await, LAST_CHUNK);
    }
}

#[test]
fn a_body_is_read_only_under_credit() {
    let script = Script::<_, Infallible>::new();
    script.extend(["a", "b", "c"]);
    Verifier::new(http::read_body(script.flux().into_body()))
        .then(|| assert_eq!(script.emitted(), 0))
        .request(2)
        .expect_items(["a".into(), "b".into()])
        .then(|| assert_eq!(script.emitted(), 2))
        .cancel();
    assert!(script.is_cancelled());
    Verifier::new(http::read_body(Body::empty())).expect_complete();
}

#[test]
fn a_panic_keeps_its_kind_and_its_place() {
    let body = digits().inspect(|digit| assert_ne!(digit, "2")).into_body();
    let (chunks, end) = outcome(http::read_body(body));
    assert_eq!(chunks, ["0", "1"]);
    assert_eq!(end.unwrap_err().kind(), ErrorKind::Panic);
}

#[test]
fn text_in_an_event_stays_text() {
    let wire = Bytes::from;
    for text in ["a\n\nid: 9", "a\r\rid: 9", "a\r\n\r\nid: 9", "a\n\rid: 9"] {
        assert_eq!(wire(Event::data(text)), "data: a\ndata: \ndata: id: 9\n\n");
        assert_eq!(wire(Event::comment(text)), ": a\n: \n: id: 9\n\n");
    }
    assert_eq!(wire(Event::data("")), "data: \n\n");
    assert_eq!(wire(Event::data(" a\n")), "data:  a\ndata: \n\n");
    assert_eq!(
        wire(Event::data("a").name("b\ndata: c").id("d\r\0")),
        "event: b\u{FFFD}data: c\nid: d\u{FFFD}\u{FFFD}\ndata: a\n\n"
    );
}
