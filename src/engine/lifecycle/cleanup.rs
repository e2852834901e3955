//! Work that runs when a flux is over, however it ended.

use crate::operator::prelude::*;
use crate::operator::step::{Step, Verdict};
use crate::rt::{Executor, Task};

/// How a flux came to an end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It completed.
    Completed,
    /// It failed.
    Failed,
    /// It was dropped before its end.
    Cancelled,
}

impl Ending {
    fn of<E>(end: &Result<(), E>) -> Self {
        if end.is_ok() { Self::Completed } else { Self::Failed }
    }
}

/// Calls its closure when dropped, which is right after its source is.
pub struct Finally<F: FnOnce(Ending)>(Option<F>, Ending);

impl<F: FnOnce(Ending)> Finally<F> {
    pub fn new(action: F) -> Self {
        Self(Some(action), Ending::Cancelled)
    }
}

impl<T, E, F: FnOnce(Ending)> Step<T, E> for Finally<F> {
    type Item = T;
    type Error = E;
    const IS_PLAIN: bool = true;

    #[inline]
    fn item(&mut self, item: T) -> Verdict<T, E> {
        Verdict::Emit(item)
    }

    fn end(&mut self, end: Result<(), E>) -> Result<(), E> {
        self.1 = Ending::of(&end);
        end
    }
}

impl<F: FnOnce(Ending)> Drop for Finally<F> {
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action(self.1);
        }
    }
}

pin_project! {
    /// Awaits a clean-up before the terminal signal. On a cancel, an executor takes it over.
    pub struct Cleanup<S, E> {
        #[pin]
        input: Input<S, E>,
        chore: Chore,
    }
}

pub struct Chore {
    start: Option<Box<dyn FnOnce(Ending) -> Task + Send>>,
    running: Option<Task>,
    executor: Box<dyn Executor>,
}

impl<S, E> Cleanup<S, E> {
    pub fn new(
        source: Option<S>,
        executor: impl Executor,
        start: Box<dyn FnOnce(Ending) -> Task + Send>,
    ) -> Self {
        let chore = Chore { start: Some(start), running: None, executor: Box::new(executor) };
        Self { input: Input::new(source), chore }
    }
}

impl Drop for Chore {
    fn drop(&mut self) {
        let cancelled = self.start.take().map(|start| start(Ending::Cancelled));
        if let Some(task) = cancelled.or(self.running.take()) {
            self.executor.spawn(task);
        }
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Source for Cleanup<S, E> {
    type Item = T;
    type Error = E;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        if let Some(item) = ready!(this.input.as_mut().pull(cx, credit, Ask::like(credit))) {
            return credit
                .token()
                .map_or(Poll::Pending, |token| Poll::Ready(Signal::Next(item, token)));
        }
        let ending = if this.input.has_failed() { Ending::Failed } else { Ending::Completed };
        // Taken out while it is polled, so that one that panics is not spawned as well.
        let task = this.chore.start.take().map(|start| start(ending)).or(this.chore.running.take());
        if let Some(mut task) = task
            && task.as_mut().poll(cx).is_pending()
        {
            this.chore.running = Some(task);
            return Poll::Pending;
        }
        this.input.poll_end()
    }

    fn backlog(&self) -> usize {
        self.input.backlog()
    }
}
