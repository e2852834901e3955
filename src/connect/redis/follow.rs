//! Following a stream without a group.

use super::entry::{self, Entry, Id};
use super::page_size::PageSize;
use super::position::{Position, Summary};
use super::stream::{RedisStream, Start};
use crate::Flux;
use crate::operator::prelude::*;
use redis::{Cmd, ErrorKind, RedisError, RedisResult, Value, cmd};
use std::sync::Arc;
use std::time::Duration;

/// How long one read waits on the server.
const BLOCK: Duration = Duration::from_secs(1);

impl RedisStream {
    /// Every entry from `start` on, once each and in order, across reconnections too. It does not
    /// complete. The `COUNT` of each read is the demand, up to a [batch](super::Redis::with_batch).
    ///
    /// ```no_run
    /// use creditflow::redis::*;
    /// async fn run(redis: Redis) -> RedisResult<()> {
    ///     let news = redis.stream("news").read(Start::New);
    ///     news.for_each(|entry| async move { println!("{}", entry.id()) }).await
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If entries are trimmed before it has read them, unless [`skip_gaps`](Self::skip_gaps) is set.
    pub fn read(
        &self,
        start: Start,
    ) -> Flux<impl Source<Item = Entry, Error = RedisError> + use<>> {
        let follower =
            Arc::new(Follower { stream: self.separate(), start, size: PageSize::default() });
        let pages = Flux::paged(None, 1..=self.redis.batch, move |position, wanted| {
            let follower = follower.clone();
            async move {
                let step = || follower.step(position.clone(), wanted);
                let (page, next) = follower.stream.redis.persist(step).await?;
                Ok((page, Some(Some(next))))
            }
        });
        Flux::from_source(Interruptible { pages })
    }
}

struct Follower {
    stream: RedisStream,
    start: Start,
    size: PageSize,
}

impl Follower {
    /// Some entries, and the position to go on from.
    async fn step(
        &self,
        position: Option<Position>,
        wanted: usize,
    ) -> RedisResult<(Vec<Entry>, Position)> {
        // Reading from `$` would skip whatever is added between two reads.
        let Some(mut position) = position else {
            let (_, summary) = self.summary_after(None, 0).await?;
            self.size.learn(summary.first.as_slice());
            return Ok((Vec::new(), Position::new(self.start, summary)));
        };
        let (count, after, mut read) = (self.size.count(wanted), position.after, cmd("XREAD"));
        self.stream.read_arguments(&mut read, count, Some(BLOCK)).arg(after);
        let (page, summary) = self.summary_after(Some(read), count).await?;
        self.size.learn(&page);
        let oldest = summary.first.as_ref().map(Entry::id);
        if position.advance(&page, summary) && !self.stream.skips_gaps {
            return Err(self.gap(after, oldest));
        }
        Ok((page, position))
    }

    async fn summary_after(
        &self,
        read: Option<Cmd>,
        count: usize,
    ) -> RedisResult<(Vec<Entry>, Summary)> {
        let info = cmd("XINFO").arg("STREAM").arg(&*self.stream.key).take();
        let connection = self.stream.redis.link.connection().await?;
        // The summary holds the first entry and the last.
        let expect = self.size.expect(count + 2, BLOCK);
        let replies = connection.query_all(read.into_iter().chain([info]).collect(), expect).await;
        let mut replies = replies.inspect_err(|error| self.size.learn_from(error))?;
        let summary = replies.pop().unwrap_or(Value::Nil);
        let page = entry::read(replies.pop().unwrap_or(Value::Nil).extract_error()?)?;
        Ok((page, Summary::parse(summary)?))
    }

    fn gap(&self, after: Id, oldest: Option<Id>) -> RedisError {
        let key = String::from_utf8_lossy(&self.stream.key);
        let next = oldest.map_or("its end".to_owned(), |id| id.to_string());
        let detail = format!(
            "the entries of {key:?} between {after} and {next} were trimmed before they were read; \
             `skip_gaps` reads on"
        );
        (ErrorKind::Client, "a gap in the stream", detail).into()
    }
}

pin_project! {
    /// `paged` finishes its fetch before it stops. A plain read takes nothing from anyone, and may
    /// wait without end for the server to come back, so this drops it.
    struct Interruptible<S> {
        #[pin]
        pages: S,
    }
}

impl<S: Source> Source for Interruptible<S> {
    type Item = S::Item;
    type Error = S::Error;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        if credit.is_draining() && self.backlog() == 0 {
            return Poll::Ready(Signal::Complete);
        }
        self.project().pages.poll_signal(cx, credit)
    }

    forward!(pages: poll_cancel, backlog);
}
