//! Redis with backpressure (feature `redis`), on tokio or smol. It needs a server of version 7.
//!
//! A consumer group is a flux whose demand is the `COUNT` of each read, so any number of processes
//! can share a stream and each takes only what it can handle.
//!
//! ```no_run
//! use creditflow::redis::Redis;
//!
//! async fn work(_: Option<&[u8]>) {}
//! async fn run(stop: impl Future) -> Result<(), creditflow::BoxError> {
//!     let redis = Redis::open("redis://127.0.0.1")?;
//!     let (jobs, mut acks) = redis.stream("jobs").consumer("workers", "worker-1").open();
//!     let done = jobs.map_unordered(16, |job| async move {
//!         work(job.bytes("url")).await;
//!         job.ack();
//!     });
//!     done.stop_on(stop, std::time::Duration::from_secs(10)).drain().await?;
//!     acks.flush().await?;
//!     Ok(())
//! }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | share a stream among workers | [`RedisStream::consumer`] |
//! | follow a stream | [`RedisStream::read`] |
//! | write to a stream | [`RedisStream::append`] |
//! | run one command, or many | [`Redis::command`], [`Redis::pipelined`] |
//! | list keys | [`Redis::scan`] |

mod acks;
mod commands;
mod entry;
mod group;
mod intake;
mod link;
mod stream;

pub use ::redis::{Client, Cmd, RedisError, RedisResult, cmd};
pub use acks::{Acks, Delivery};
pub use entry::{Entry, Id};
pub use group::Consumer;
pub use stream::{RedisStream, Start};

use crate::core::{WINDOW, positive};
use crate::flux::Retry;
use ::redis::IntoConnectionInfo;
use link::{Link, is_transient};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// How long one read waits on the server. A graceful stop or a claim may have to sit it out.
const BLOCK: Duration = Duration::from_millis(250);

type Observer = Arc<dyn Fn(&RedisError) + Send + Sync>;

/// A server, and how to talk to it. Clones share one connection, which is made at first use and
/// again after it is lost. Each stream reader has a further one, so that its waiting delays nobody.
#[derive(Clone)]
pub struct Redis {
    link: Arc<Link>,
    batch: usize,
    reconnect: Retry,
    observer: Option<Observer>,
}

impl Redis {
    /// Uses `client`'s server. Nothing connects yet.
    pub fn new(client: Client) -> Self {
        Self {
            link: Arc::new(Link::new(client, Duration::from_secs(10))),
            batch: WINDOW,
            reconnect: Retry::forever().backoff(Duration::from_millis(50), Duration::from_secs(5)),
            observer: None,
        }
    }

    /// Uses the server at a URL such as `redis://127.0.0.1:6379`. Nothing connects yet.
    ///
    /// # Errors
    ///
    /// If the URL is not valid.
    pub fn open(address: impl IntoConnectionInfo) -> RedisResult<Self> {
        Client::open(address).map(Self::new)
    }

    /// Sets the most that one read, scan or pipeline handles, in place of [`WINDOW`].
    ///
    /// # Panics
    ///
    /// If `batch` is 0.
    #[must_use]
    #[track_caller]
    pub fn with_batch(self, batch: usize) -> Self {
        // The server multiplies a count, and refuses or wraps one that is too large.
        Self { batch: positive("batch", batch).min(i32::MAX as usize), ..self }
    }

    /// Sets how long connecting or a reply may take before the connection counts as lost, in place
    /// of 10 s. The result does not share its connection with earlier clones.
    #[must_use]
    pub fn with_timeout(self, limit: Duration) -> Self {
        Self { link: Arc::new(self.link.another(|_| limit)), ..self }
    }

    /// Sets how stream reads and acknowledgements try again while the server is away. The count
    /// starts afresh with each outage. Unless set they never give up, and pause from 50 ms to 5 s.
    #[must_use]
    pub fn with_reconnect(self, reconnect: Retry) -> Self {
        Self { reconnect, ..self }
    }

    /// Shows `look` each error that is followed by another try, which no flux would report.
    #[must_use]
    pub fn inspect_retries(self, look: impl Fn(&RedisError) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(look)), ..self }
    }

    /// The same server on a connection of its own, whose timeout allows for a blocking read.
    fn for_blocking(&self) -> Self {
        let link = self.link.another(|limit| limit.saturating_add(BLOCK));
        Self { link: Arc::new(link), ..self.clone() }
    }

    /// Repeats `attempt` through an outage. It must be safe to run twice.
    async fn persist<T, Fut>(&self, attempt: impl FnMut() -> Fut) -> RedisResult<T>
    where
        Fut: Future<Output = RedisResult<T>>,
    {
        let policy = self.reconnect.when(|error: &RedisError| {
            let again = is_transient(error);
            if let Some(look) = self.observer.as_ref().filter(|_| again) {
                look(error);
            }
            again
        });
        policy.run(attempt).await
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis").field("batch", &self.batch).finish_non_exhaustive()
    }
}

impl From<crate::Error> for RedisError {
    fn from(error: crate::Error) -> Self {
        std::io::Error::from(error).into()
    }
}
