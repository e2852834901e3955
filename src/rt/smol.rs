use super::{Executor, Job, Task};

/// smol's global executor. It has one thread unless `SMOL_THREADS` is set.
#[derive(Clone, Copy, Debug, Default)]
pub struct Smol;

impl Executor for Smol {
    fn spawn(&self, task: Task) {
        smol::spawn(task).detach();
    }

    fn spawn_blocking(&self, job: Job) {
        smol::unblock(job).detach();
    }

    fn may_block(&self) -> bool {
        false
    }
}
