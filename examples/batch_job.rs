//! Posts each row of a JSON Lines file to an HTTP service, and writes the replies to a file.
//!
//! ```text
//! cargo run --release --features io,tokio --example batch_job -- [INPUT OUTPUT [URL]]
//! ```
//!
//! With no URL it starts a service of its own, and with no files it makes an input. Stop it in any
//! way and run it again: it goes on from `OUTPUT.done`, and each row is in the output once.

use anyhow::{Context, Result, bail, ensure};
use creditflow::{Limiter, Retry, Ticket, io};
use indicatif::ProgressBar;
use reqwest::{Client, StatusCode, header};
use serde_json::{Value, json};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::spawn_blocking;

mod flaky_service;
mod signals;

const GRACE: Duration = Duration::from_secs(30);

#[tokio::main]
async fn main() -> Result<()> {
    let stop = signals::stop()?;
    let (input, output, url) = match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => sample_files().map(|(input, output)| (input, output, None))?,
        [input, output] => (input.clone(), output.clone(), None),
        [input, output, url] => (input.clone(), output.clone(), Some(url.clone())),
        _ => bail!("usage: batch_job [INPUT OUTPUT [URL]]"),
    };
    let client = Client::builder().timeout(Duration::from_secs(10));
    let (client, url) = &match url {
        Some(url) => (client.build()?, url),
        None => (client.no_proxy().build()?, flaky_service::start(|_| {}).await?),
    };
    let total = count_lines(&input).with_context(|| format!("cannot read {input}"))?;
    let (output, done) = &Output::resume(output)?;
    let bar = ProgressBar::new(total).with_position(*done);

    let retry = Retry::times(10)
        .backoff(Duration::from_millis(50), Duration::from_secs(5))
        .when(is_transient)
        .after(|error| error.downcast_ref::<RetryAfter>().map(|pause| pause.0));
    let commit = |line| output.commit(line);
    let ended = io::read_tokio(tokio::fs::File::open(&input).await?)
        .lines()
        .err_into::<anyhow::Error>()
        .enumerate()
        .filter(|(index, text)| *index as u64 >= *done && !text.trim().is_empty())
        .try_map(|(index, text)| check(index as u64 + 1, text))
        .checkpoint(10_000, line_of, commit, |rows| {
            rows.call_unordered(&Limiter::adaptive(), retry, |row| call(client, url, row))
                .chunks_timeout(500, Duration::from_millis(100))
                .try_then(|replies| output.append(replies))
        })
        .stop_on(stop, GRACE)
        .fold((), |(), rows| bar.inc(rows))
        .await;

    bar.abandon();
    println!("wrote {} rows to {}", bar.position() - done, output.path);
    ended
}

fn line_of(row: &(u64, String)) -> u64 {
    row.0
}

fn check(line: u64, text: String) -> Result<(u64, String)> {
    // The parser's own message would say "line 1".
    match serde_json::from_str::<Value>(&text) {
        Ok(_) => Ok((line, text)),
        Err(error) => bail!("line {line} is not JSON, at column {}", error.column()),
    }
}

async fn call(
    client: &Client,
    url: &str,
    ((line, row), ticket): ((u64, String), Ticket),
) -> Result<(Value, Ticket)> {
    let reply = async {
        let request = client.post(url).header(header::CONTENT_TYPE, "application/json");
        let response = request.body(row).send().await?;
        // The header may also hold a date, for which the backoff stands in.
        let pause = response.headers().get(header::RETRY_AFTER);
        let pause = pause.and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let response = match (response.error_for_status(), pause.map(Duration::from_secs)) {
            (Err(error), Some(pause)) => return Err(error).context(RetryAfter(pause)),
            (response, _) => response?,
        };
        serde_json::from_slice::<Value>(&response.bytes().await?).context("the reply is not JSON")
    };
    let reply = reply.await.with_context(|| format!("line {line}"))?;
    Ok((json!({ "line": line, "reply": reply }), ticket))
}

#[derive(Debug)]
struct RetryAfter(Duration);

impl std::fmt::Display for RetryAfter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "told to retry after {:?}", self.0)
    }
}

fn is_transient(error: &anyhow::Error) -> bool {
    error.downcast_ref::<reqwest::Error>().is_some_and(|error| match error.status() {
        Some(status) => status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
        None => !error.is_builder(),
    })
}

/// The replies, and beside them a file with the last input line up to which all are there.
struct Output {
    path: String,
    file: Arc<File>,
}

impl Output {
    /// Opens it and gives that line. Replies past it are removed, as their rows are read again.
    fn resume(path: String) -> Result<(Self, u64)> {
        let mark = format!("{path}.done");
        if !fs::exists(&mark)? {
            let is_empty = fs::metadata(&path).map_or(true, |file| file.len() == 0);
            ensure!(is_empty, "{path} exists, and there is no {mark} to resume from");
            File::create(&path).with_context(|| format!("cannot write {path}"))?;
            replace(&mark, |file| write!(file, "0"))?;
        }
        let done = fs::read_to_string(&mark)?.trim().parse();
        let done: u64 = done.with_context(|| format!("{mark} is not a line number"))?;
        let old = File::open(&path).with_context(|| format!("cannot resume {path} from {mark}"))?;
        replace(&path, |new| {
            BufReader::new(old).split(b'\n').try_for_each(|reply| {
                let reply = reply?;
                let line = serde_json::from_slice::<Value>(&reply).ok();
                match line.and_then(|reply| reply["line"].as_u64()) {
                    Some(line) if line <= done => new.write_all(&[&reply[..], b"\n"].concat()),
                    _ => Ok(()),
                }
            })
        })?;
        let file = Arc::new(File::options().append(true).open(&path)?);
        Ok((Self { path, file }, done))
    }

    /// Finishes the tickets once their replies are on disk, and says how many there were.
    async fn append(&self, replies: Vec<(Value, Ticket)>) -> Result<u64> {
        let text: String = replies.iter().map(|(reply, _)| format!("{reply}\n")).collect();
        let file = self.file.clone();
        let write = move || (&*file).write_all(text.as_bytes()).and_then(|()| file.sync_data());
        spawn_blocking(write).await?.with_context(|| format!("cannot write {}", self.path))?;
        replies.iter().for_each(|(_, ticket)| ticket.done());
        Ok(replies.len() as u64)
    }

    async fn commit(&self, line: u64) -> Result<()> {
        let mark = format!("{}.done", self.path);
        spawn_blocking(move || replace(&mark, |file| write!(file, "{line}"))).await?
    }
}

/// Writes a file so that a crash leaves either the old one or the new one.
fn replace(
    path: &str,
    write: impl FnOnce(&mut BufWriter<File>) -> std::io::Result<()>,
) -> Result<()> {
    let draft = format!("{path}.new");
    let written = File::create(&draft).map(BufWriter::new).and_then(|mut file| {
        write(&mut file)?;
        file.into_inner()?.sync_data()?;
        fs::rename(&draft, path)
    });
    written.with_context(|| format!("cannot write {path}"))
}

fn count_lines(path: &str) -> std::io::Result<u64> {
    BufReader::new(File::open(path)?).split(b'\n').try_fold(0, |sum, line| line.map(|_| sum + 1))
}

fn sample_files() -> Result<(String, String)> {
    let path = |name| std::env::temp_dir().join(name).display().to_string();
    let (input, output) = (path("batch_job_input.jsonl"), path("batch_job_output.jsonl"));
    replace(&input, |file| (1..=10_000).try_for_each(|id| writeln!(file, r#"{{"id":{id}}}"#)))?;
    Ok((input, output))
}
