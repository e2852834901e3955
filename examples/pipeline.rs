//! Counts lines, words and bytes, as `wc` does.
//!
//! An ordinary `Stream` of lines goes through a processor and a task hop to a push subscriber that
//! requests in batches. However large the input, only that many lines are ever in flight.
//!
//! `cargo run --release --example pipeline -- [--on threads|tokio|smol|async-std] [FILE|-]`

use creditflow::rt::{self, Executor};
use creditflow::{Error, Flux, IntoFlux, Source, Subscriber, Subscription};
use futures::Stream;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const USAGE: &str = "usage: pipeline [--on threads|tokio|smol|async-std] [FILE|-]";
const BATCH: u64 = 256;

/// A longer line comes in pieces, so that memory is bounded whatever the input.
const LONGEST_PIECE: u64 = 16 * 1024;

fn lines(input: impl Read) -> impl Stream<Item = io::Result<Vec<u8>>> {
    let mut input = BufReader::with_capacity(64 * 1024, input);
    futures::stream::iter(std::iter::from_fn(move || {
        let mut line = Vec::new();
        let read = input.by_ref().take(LONGEST_PIECE).read_until(b'\n', &mut line);
        read.map(|bytes| (bytes > 0).then_some(line)).transpose()
    }))
}

#[derive(Default)]
struct Counts {
    lines: u64,
    words: u64,
    bytes: u64,
}

/// A processor is a function from a flux to a flux. A word is a run of bytes between ASCII spaces.
fn count<E>(
    lines: Flux<impl Source<Item = Vec<u8>, Error = E>>,
) -> Flux<impl Source<Item = Counts, Error = E>> {
    lines.scan(false, |in_word, line| {
        let mut words = 0;
        for byte in &line {
            let is_space = matches!(byte, b' ' | b'\t'..=b'\r');
            words += u64::from(!is_space && !*in_word);
            *in_word = !is_space;
        }
        Some(Counts { lines: line.ends_with(b"\n").into(), words, bytes: line.len() as u64 })
    })
}

#[derive(Default)]
struct Total {
    counts: Counts,
    read: Arc<AtomicU64>,
    received: u64,
    most_in_flight: u64,
    subscription: Option<Arc<dyn Subscription>>,
    error: Option<Error>,
}

impl Subscriber<Counts> for Total {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        self.subscription.insert(subscription).request(BATCH);
    }

    fn on_next(&mut self, line: Counts) {
        self.counts.lines += line.lines;
        self.counts.words += line.words;
        self.counts.bytes += line.bytes;
        self.most_in_flight =
            self.most_in_flight.max(self.read.load(Ordering::Relaxed) - self.received);
        self.received += 1;
        if let Some(subscription) =
            self.subscription.as_ref().filter(|_| self.received.is_multiple_of(BATCH / 2))
        {
            subscription.request(BATCH / 2);
        }
    }

    fn on_error(&mut self, error: Error) {
        self.error = Some(error);
    }

    fn on_complete(&mut self) {}
}

async fn run(input: Box<dyn Read + Send>, executor: impl Executor) -> Total {
    let mut total = Total::default();
    let read = total.read.clone();
    lines(input)
        .into_try_flux()
        .inspect(move |_| _ = read.fetch_add(1, Ordering::Relaxed))
        .via(count)
        .run_on(executor)
        .subscribe(&mut total)
        .await;
    total
}

fn run_on(backend: &str, input: Box<dyn Read + Send>) -> Result<Total, String> {
    match backend {
        "threads" => Ok(rt::block_on(run(input, rt::Threads))),
        #[cfg(feature = "tokio")]
        "tokio" => {
            let runtime = tokio::runtime::Runtime::new().map_err(|error| error.to_string())?;
            Ok(runtime.block_on(run(input, rt::Tokio::from(runtime.handle().clone()))))
        }
        #[cfg(feature = "smol")]
        "smol" => Ok(smol::block_on(run(input, rt::Smol))),
        #[cfg(feature = "async-std")]
        "async-std" => Ok(async_std::task::block_on(run(input, rt::AsyncStd))),
        _ if ["tokio", "smol", "async-std"].contains(&backend) => {
            Err(format!("{backend} is not built in: add `--features {backend}` before the `--`"))
        }
        _ => Err(format!("there is no backend `{backend}`; {USAGE}")),
    }
}

fn try_main() -> Result<(), String> {
    let (mut backend, mut path) = ("threads".to_owned(), None);
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--on" => backend = arguments.next().ok_or(USAGE)?,
            _ if argument.starts_with("--") || path.is_some() => return Err(USAGE.into()),
            _ => path = Some(argument),
        }
    }
    let path = path.unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/LICENSE-APACHE").into());
    let unreadable = |error: &dyn std::error::Error| {
        format!("cannot read {path}: {error}; give a file, or - for standard input")
    };
    let input: Box<dyn Read + Send> = match path.as_str() {
        "-" => Box::new(io::stdin()),
        _ => Box::new(File::open(&path).map_err(|error| unreadable(&error))?),
    };
    let Total { counts, most_in_flight, error, .. } = run_on(&backend, input)?;
    if let Some(error) = error {
        return Err(unreadable(&error));
    }
    println!(
        "{} {} {}\n{most_in_flight} items in flight at most",
        counts.lines, counts.words, counts.bytes
    );
    Ok(())
}

fn main() -> ExitCode {
    try_main()
        .inspect_err(|error| eprintln!("pipeline: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
