use super::{Executor, Job, Task};

/// async-std's global executor.
#[derive(Clone, Copy, Debug, Default)]
pub struct AsyncStd;

impl Executor for AsyncStd {
    fn spawn(&self, task: Task) {
        async_std::task::spawn(task);
    }

    fn spawn_blocking(&self, job: Job) {
        async_std::task::spawn_blocking(job);
    }

    fn may_block(&self) -> bool {
        false
    }
}
