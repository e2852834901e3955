//! Retries, limiters and checkpoints.

mod retry;
