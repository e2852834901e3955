//! Retries, limiters and checkpoints.

mod checkpoint;
mod limiter;
mod random_jobs;
mod retry;
