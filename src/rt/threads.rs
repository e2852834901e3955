use super::{Executor, Task, block_on, thread_pool};

/// Gives each task a thread of its own, so that it may block. It needs no runtime.
///
/// A thread whose task has ended waits a second for another before it exits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Threads;

impl Executor for Threads {
    fn spawn(&self, task: Task) {
        thread_pool::run(Box::new(|| block_on(task)));
    }
}
