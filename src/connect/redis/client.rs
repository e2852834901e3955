//! A server, the settings for talking to it, and the retrying of calls through an outage.

use super::errors::{Remedy, remedy};
use super::link::Link;
use crate::core::sync::{AtomicBool, Ordering};
use crate::core::{WINDOW, positive};
use crate::flux::Retry;
use redis::{Client, IntoConnectionInfo, RedisError, RedisResult};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

type Observer = Arc<dyn Fn(&RedisError) + Send + Sync>;

/// A server, and how to talk to it. Clones share one connection, which is made at first use and
/// again after it is lost. Readers and consumers have their own, so that neither delays the other.
#[derive(Clone)]
pub struct Redis {
    pub(super) link: Arc<Link>,
    pub(super) batch: usize,
    reconnect: Retry,
    observer: Option<Observer>,
    /// Whether a call has ever succeeded. Until then the address may be wrong.
    has_served: Arc<AtomicBool>,
}

impl Redis {
    /// Uses `client`'s server. Nothing connects yet.
    pub fn new(client: Client) -> Self {
        Self {
            link: Arc::new(Link::new(client, Duration::from_secs(10))),
            batch: WINDOW,
            reconnect: Retry::forever().backoff(Duration::from_millis(50), Duration::from_secs(5)),
            observer: None,
            has_served: Arc::default(),
        }
    }

    /// Uses the server at a URL such as `redis://127.0.0.1:6379`. Nothing connects yet.
    ///
    /// # Errors
    ///
    /// If the URL is not valid, or needs [TLS](super#tls) and that is not built in.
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

    /// Sets how long the server may be silent before the connection counts as lost, in place of
    /// 10 s. The result does not share its connection with earlier clones.
    #[must_use]
    pub fn with_timeout(self, limit: Duration) -> Self {
        Self { link: Arc::new(Link::new(self.link.client.clone(), limit)), ..self }
    }

    /// Sets how stream reads and acknowledgements try again while the server is away. The count
    /// starts afresh with each outage. Unless set they never give up, and pause from 50 ms to 5 s.
    /// A server that has never been reached is an error whatever this says.
    #[must_use]
    pub fn with_reconnect(self, reconnect: Retry) -> Self {
        Self { reconnect, ..self }
    }

    /// Shows `look` each error that is followed by another try, which no flux would report. With
    /// the feature `tracing` each is also logged as a warning.
    #[must_use]
    pub fn inspect_retries(self, look: impl Fn(&RedisError) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(look)), ..self }
    }

    /// The same server on a connection of its own, for use with [`Self::persist`].
    pub(super) fn separate(&self) -> Self {
        Self { link: Arc::new(self.link.for_retrying()), ..self.clone() }
    }

    pub(super) fn mark_served(&self) {
        self.has_served.store(true, Ordering::Relaxed);
    }

    /// Repeats `attempt` through an outage. It must be safe to run twice.
    pub(super) async fn persist<T, Fut>(&self, attempt: impl FnMut() -> Fut) -> RedisResult<T>
    where
        Fut: Future<Output = RedisResult<T>>,
    {
        let policy = self.reconnect.when(|error: &RedisError| {
            let again = match remedy(error) {
                Remedy::Retry => true,
                Remedy::Reconnect => self.has_served.load(Ordering::Relaxed),
                Remedy::Fail => false,
            };
            if again {
                self.report_retry(error);
            }
            again
        });
        policy.run(attempt).await.inspect(|_| self.mark_served())
    }

    pub(super) fn report_retry(&self, error: &RedisError) {
        #[cfg(feature = "tracing")]
        tracing::warn!(server = %self.link.client.get_connection_info().addr(), %error, "trying Redis again");
        if let Some(look) = &self.observer {
            look(error);
        }
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis").field("batch", &self.batch).finish_non_exhaustive()
    }
}
