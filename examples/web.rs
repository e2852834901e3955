//! Endpoints on axum whose clients set the pace.
//!
//! ```text
//! cargo run --release --features http,io,tokio --example web -- 127.0.0.1:8080
//!
//! curl 127.0.0.1:8080/hello
//! curl '127.0.0.1:8080/rows?n=1000000000' | less
//! curl -N 127.0.0.1:8080/events
//! curl --data-binary @Cargo.toml 127.0.0.1:8080/count
//! ```

use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use creditflow::http::{self, Event};
use creditflow::{BoxError, ErrorKind, Flux, Hub, Mono, Overflow, Share, rt, sleep};
use std::collections::HashMap;
use std::convert::Infallible;
use std::process::ExitCode;
use std::time::Duration;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

mod signals;

const GRACE: Duration = Duration::from_secs(5);
const PAGE: usize = 1000;

type Refusal = (StatusCode, String);

#[derive(Clone)]
struct App {
    ticks: Hub<Event>,
    stop: CancellationToken,
}

#[tokio::main]
async fn main() -> ExitCode {
    let outcome = run().await.inspect_err(|error| eprintln!("{error}"));
    outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run() -> Result<(), BoxError> {
    let address = std::env::args().nth(1).ok_or("usage: web IP:PORT")?;
    let ticks = Flux::interval(Duration::from_millis(500))
        .map(|tick| Event::data(tick.to_string()).name("tick").id(tick))
        .share(Share::default().keep_alive());
    let stop = CancellationToken::new();
    let routes = Router::new()
        .route("/hello", get(hello))
        .route("/rows", get(rows))
        .route("/events", get(events))
        .route("/count", post(count))
        .with_state(App { ticks, stop: stop.clone() });

    let signal = signals::stop()?;
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);

    let server =
        axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned());
    // A download that outlasts the grace is broken off, so that it cannot pass for a whole one.
    let overdue = async {
        signal.await;
        stop.cancel();
        sleep(GRACE).await;
    };
    tokio::select! {
        end = server => Ok(end?),
        () = overdue => Err("stopped with responses unfinished".into()),
    }
}

async fn hello() -> Result<String, StatusCode> {
    let Ok(greeting) = Mono::just("world").map(|name| format!("Hello, {name}!\n")).await;
    greeting.ok_or(StatusCode::NOT_FOUND)
}

/// A page is fetched only when the client has taken the one before.
async fn rows(Query(query): Query<HashMap<String, String>>) -> Result<impl IntoResponse, Refusal> {
    let total = query.get("n").and_then(|n| n.parse().ok());
    let total = total.ok_or((StatusCode::BAD_REQUEST, "n must be a whole number\n".into()))?;
    let rows = Flux::paged(0, 1..=PAGE, move |from, size| fetch_page(from, size, total))
        .map(|id| format!("{{\"id\":{id}}}\n"));
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::new(rows.into_body())))
}

/// Where a query with a `LIMIT` would go.
async fn fetch_page(
    from: u64,
    size: usize,
    total: u64,
) -> Result<(Vec<u64>, Option<u64>), Infallible> {
    let end = total.min(from.saturating_add(size as u64));
    Ok(((from..end).collect(), (end < total).then_some(end)))
}

async fn events(State(app): State<App>) -> impl IntoResponse {
    // A hub goes at the pace of its slowest reader, so a client that stalls loses its own oldest
    // events instead. The task keeps that policy running while hyper is not polling the body.
    let feed = (app.ticks.flux())
        .on_backpressure_buffer(64, Overflow::DropOldest)
        .run_on(rt::Tokio::current())
        .stop_on(app.stop.cancelled_owned(), GRACE);
    let headers =
        [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")];
    (headers, Body::new(feed.into_body()))
}

/// Holds one line at a time, however large the upload.
async fn count(upload: Body) -> Result<String, Refusal> {
    match http::read_body(upload).lines().count().await {
        Ok(lines) => Ok(format!("{lines}\n")),
        Err(error) if error.kind() == ErrorKind::Overflow => {
            Err((StatusCode::PAYLOAD_TOO_LARGE, format!("{error}\n")))
        }
        Err(error) => Err((StatusCode::BAD_REQUEST, format!("{error}\n"))),
    }
}
