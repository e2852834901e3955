//! Retries, limiters and checkpoints.

mod checkpoint;
mod retry;
