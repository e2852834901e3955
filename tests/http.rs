//! Bodies behind real axum and hyper servers.
#![cfg(feature = "http")]

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use creditflow::http::{self, Bytes, Event};
use creditflow::testkit::{Script, Verifier, at, ms, outcome, values};
use creditflow::{BoxError, ErrorKind, Flux, Share, Source};
use futures::FutureExt;
use hyper_util::rt::{TokioExecutor, TokioIo};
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

/// The data of a chunked body, and a `.` for its last chunk.
async fn rest(mut client: TcpStream) -> String {
    let mut body = String::new();
    timeout(ms(60_000), client.read_to_string(&mut body)).await.unwrap().unwrap();
    let data = body.split_terminator("\r\n").skip(1).step_by(2);
    data.map(|data| if data.is_empty() { "." } else { data }).collect()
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

#[tokio::test]
async fn a_complete_flux_ends_its_body() {
    assert_eq!(wire(|| digits().take(3)).await, "012.");
}

#[tokio::test]
async fn an_empty_item_does_not_end_the_body() {
    let gappy = || Flux::iter(["0", "", "1", "2"]);
    assert_eq!(wire(gappy).await, "012.");
}

#[tokio::test]
async fn a_producer_that_dies_gives_its_chunks_and_a_broken_transfer() {
    let fails = || digits().take(3).fallible().chain(Flux::error("broken"));
    assert_eq!(wire(fails).await, "012");

    let panics = || digits().inspect(|digit| assert_ne!(digit, "3"));
    assert_eq!(wire(panics).await, "012");

    let vanishes = || {
        let (emitter, flux) = Flux::channel(10, creditflow::Overflow::Wait);
        ["0", "1", "2"].into_iter().for_each(|digit| emitter.offer(digit).unwrap());
        flux
    };
    assert_eq!(wire(vanishes).await, "012");
}

#[test]
fn a_body_gathers_what_is_ready_and_holds_nothing_back() {
    let items = at([(0, "a"), (0, "b"), (10, ""), (20, "c"), (30, "d"), (30, "e")]);
    Verifier::new(http::read_body(items.chain(Flux::never()).into_body()))
        .request(9)
        .expect_items(["ab".into(), "c".into(), "de".into()])
        .cancel();

    let long = Bytes::from(vec![0; 100_000]);
    let chunks = values(http::read_body(Flux::just(long.clone()).into_body()));
    assert_eq!(chunks[0].as_ptr(), long.as_ptr(), "it was copied");
}

#[test]
fn slow_items_are_not_held_back_for_a_full_chunk() {
    let slow = Flux::iter(std::iter::repeat("x")).inspect(|_| std::thread::sleep(ms(2)));
    let first = creditflow::rt::block_on(http::read_body(slow.into_body()).first());
    assert_eq!(first.unwrap().unwrap(), "x");
}

#[test]
fn a_body_that_is_always_ready_still_yields() {
    for item in ["", "x"] {
        let body = Body::new(Flux::iter(std::iter::repeat_n(item, 5000)).into_body());
        assert!(axum::body::to_bytes(body, usize::MAX).now_or_never().is_none());
    }
}

/// The two ends of a TCP connection.
async fn connection() -> (TokioIo<TcpStream>, TokioIo<TcpStream>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    (TokioIo::new(client), TokioIo::new(listener.accept().await.unwrap().0))
}

#[tokio::test]
async fn many_small_rows_cross_http_2() {
    let rows = || (0..100_000).map(|n| format!("{n}\n"));
    let (client, server) = connection().await;
    let (sent, mut all_sent) = tokio::sync::mpsc::unbounded_channel();
    let service = hyper::service::service_fn(move |_| {
        let sent = sent.clone();
        let body = Flux::iter(rows()).finally(move |_| sent.send(()).unwrap()).into_body();
        std::future::ready(Ok::<_, Infallible>(hyper::Response::new(body)))
    });
    let builder = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    tokio::spawn(builder.serve_connection(server, service));

    let exchange = async {
        let (mut requests, driver) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), client).await.unwrap();
        tokio::spawn(driver);
        let request = hyper::Request::get("http://127.0.0.1/").body(Body::empty()).unwrap();
        let response = requests.send_request(request).await.unwrap();
        // A client objects to small frames when they pile up, so this one reads late.
        all_sent.recv().await;
        http::read_body(response.into_body()).collect::<Vec<_>>().await.unwrap()
    };
    let frames = timeout(ms(60_000), exchange).await.unwrap();
    assert!(frames.concat() == rows().collect::<String>().as_bytes());
}

#[tokio::test]
async fn borrowed_items_and_errors_can_be_served_from_a_spawned_task() {
    let (client, server) = connection().await;
    tokio::spawn(async move {
        let service = hyper::service::service_fn(|_| async {
            let digits = Flux::iter(["0", " ", "1", "2"]).fallible::<&str>();
            let body = digits.map(|digit| digit.trim()).into_body();
            Ok::<_, Infallible>(hyper::Response::new(body))
        });
        hyper::server::conn::http1::Builder::new().serve_connection(server, service).await
    });
    assert_eq!(rest(ask(client.into_inner()).await).await, "012.");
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
        assert_eq!(rest(client).await, ".");
    }
}

#[test]
fn a_body_is_read_only_under_credit() {
    let script = Script::<_, Infallible>::new();
    let [a, b, c] = [b'a', b'b', b'c'].map(|byte| Bytes::from(vec![byte; 20_000]));
    script.extend([a.clone(), b.clone(), c]);
    Verifier::new(http::read_body(script.flux().into_body()))
        .then(|| assert_eq!(script.emitted(), 0))
        .request(2)
        .expect_items([a, b])
        .then(|| assert_eq!(script.emitted(), 2))
        .cancel();
    assert!(script.is_cancelled());
    Verifier::new(http::read_body(Body::empty())).expect_complete();
}

#[test]
fn a_panic_keeps_its_kind_and_its_place() {
    let body = digits().inspect(|digit| assert_ne!(digit, "2")).into_body();
    let (chunks, end) = outcome(http::read_body(body));
    assert_eq!(chunks, ["01"]);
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
