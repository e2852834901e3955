//! Work that runs when a flux is over, however it ended.

use crate::core::run::counting;
use crate::operator::prelude::*;
use crate::rt::{self, Executor, Spawned, Task};
use std::cell::RefCell;

/// How a flux came to an end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It completed. So has a flux that is dropped after its only item, as a `Mono` is.
    Completed,
    /// It failed.
    Failed,
    /// It was ended early, or dropped.
    Cancelled,
}

/// What to do once the source is gone.
pub trait Action {
    const IS_ASYNC: bool;

    /// Does it in place.
    fn poll(&mut self, cx: &mut Context<'_>, ending: Ending) -> Poll<()>;

    /// Sees to what is left when the flux is dropped. `drop_source` comes first.
    fn on_drop(&mut self, ending: Ending, drop_source: impl FnOnce());
}

pub struct Call<F>(pub Option<F>);

impl<F: FnOnce(Ending)> Action for Call<F> {
    const IS_ASYNC: bool = false;

    fn poll(&mut self, _: &mut Context<'_>, ending: Ending) -> Poll<()> {
        self.on_drop(ending, || {});
        Poll::Ready(())
    }

    fn on_drop(&mut self, ending: Ending, drop_source: impl FnOnce()) {
        /// Calls the closure even if the source's drop panics.
        struct Guard<F: FnOnce(Ending)>(Option<F>, Ending);
        impl<F: FnOnce(Ending)> Drop for Guard<F> {
            fn drop(&mut self) {
                if let Some(action) = self.0.take() {
                    action(self.1);
                }
            }
        }
        let _guard = Guard(self.0.take(), ending);
        drop_source();
    }
}

/// An async clean-up, which an executor takes over if the flux is dropped.
pub struct Release {
    start: Option<Box<dyn FnOnce(Ending) -> Task + Send>>,
    running: Option<Task>,
    executor: Box<dyn Executor>,
}

thread_local! {
    /// While a release drops its source: the releases in that source that an executor took over.
    static INNER_RELEASES: RefCell<Option<Vec<Spawned<()>>>> = const { RefCell::new(None) };
}

/// The clean-ups of sources that were never pinned, and so can only be dropped.
#[derive(Default)]
pub struct DroppedReleases(Vec<Spawned<()>>);

impl DroppedReleases {
    /// Drops any `sources`, and is ready when the executors have finished their releases.
    pub fn poll<T>(&mut self, cx: &mut Context<'_>, sources: Option<T>) -> Poll<()> {
        struct Restore(Option<Vec<Spawned<()>>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                INNER_RELEASES.set(self.0.take());
            }
        }
        if sources.is_some() {
            let _restore = Restore(INNER_RELEASES.replace(Some(Vec::new())));
            drop(sources);
            self.0.extend(INNER_RELEASES.take().unwrap_or_default());
        }
        while let Some(release) = self.0.last_mut() {
            let _over = ready!(Pin::new(release).poll(cx));
            self.0.pop();
        }
        Poll::Ready(())
    }
}

impl Release {
    pub fn new(executor: impl Executor, start: Box<dyn FnOnce(Ending) -> Task + Send>) -> Self {
        Self { start: Some(start), running: None, executor: Box::new(executor) }
    }
}

impl Action for Release {
    const IS_ASYNC: bool = true;

    fn poll(&mut self, cx: &mut Context<'_>, ending: Ending) -> Poll<()> {
        // Taken out while it is polled, so that one that panics is not spawned as well.
        if let Some(mut task) = self.start.take().map(|start| start(ending)).or(self.running.take())
            && task.as_mut().poll(cx).is_pending()
        {
            self.running = Some(task);
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    fn on_drop(&mut self, ending: Ending, drop_source: impl FnOnce()) {
        /// Hands the release over even if the source's drop panics.
        struct Guard<'a>(&'a mut Release, Ending, Option<Vec<Spawned<()>>>);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                let inner = INNER_RELEASES.try_with(|list| list.replace(self.2.take()));
                self.0.hand_over(self.1, inner.ok().flatten().unwrap_or_default());
            }
        }
        let outer = INNER_RELEASES.try_with(|list| list.replace(Some(Vec::new())));
        let _guard = Guard(self, ending, outer.ok().flatten());
        drop_source();
    }
}

impl Release {
    /// Spawns what is left of the release, to run after the `inner` ones.
    fn hand_over(&mut self, ending: Ending, inner: Vec<Spawned<()>>) {
        let (mut start, mut running) = (self.start.take(), self.running.take());
        if let Some(start) = start.take_if(|_| inner.is_empty()) {
            running = Some(start(ending));
        }
        if start.is_none() && running.is_none() {
            // An outer release must still come after the inner ones.
            let _ = INNER_RELEASES
                .try_with(|outer| outer.borrow_mut().as_mut().map(|list| list.extend(inner)));
            return;
        }
        let (done, finished) = rt::link();
        let _ = INNER_RELEASES
            .try_with(|outer| outer.borrow_mut().as_mut().map(|list| list.push(finished)));
        self.executor.spawn(Box::pin(async move {
            for release in inner {
                let _over = release.await;
            }
            if let Some(task) = start.map(|start| start(ending)).or(running) {
                task.await;
            }
            drop(done);
        }));
    }
}

pin_project! {
    /// Does its action once the input is gone, and before it passes the end on.
    pub struct Finally<S, E, A: Action> {
        #[pin]
        input: Input<S, E>,
        action: A,
        items: u64,
        ending: Option<Ending>,
    }

    impl<S, E, A: Action> PinnedDrop for Finally<S, E, A> {
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            this.action.on_drop(this.ending.unwrap_or(Ending::Cancelled), || this.input.drop_source());
        }
    }
}

impl<T, E, S: Source<Item = T, Error = E>, A: Action> Finally<S, E, A> {
    pub fn new(source: Option<S>, action: A) -> Self {
        Self { input: Input::new(source), action, items: 0, ending: None }
    }

    #[inline]
    fn announce(&self, credit: Credit<'_>) {
        if A::IS_ASYNC && self.items == 0 {
            credit.expect_cleanup();
        }
    }

    /// The input has ended.
    #[cold]
    fn poll_action(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        let ending = if this.input.has_failed() { Ending::Failed } else { Ending::Completed };
        let ending = *this.ending.get_or_insert(ending);
        let polled =
            if credit.cleanup_waits() { Poll::Pending } else { this.action.poll(cx, ending) };
        if polled.is_pending() {
            credit.budget().mark(Mark::CleaningUp);
        }
        polled
    }
}

impl<T, E, S: Source<Item = T, Error = E>, A: Action> Source for Finally<S, E, A> {
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        self.announce(credit);
        let this = self.as_mut().project();
        if let Some((item, token)) =
            ready!(this.input.pull(cx, credit, Ask::like(credit))).zip(credit.token())
        {
            *this.items += 1;
            return Poll::Ready(Signal::Next(item, token));
        }
        ready!(self.as_mut().poll_action(cx, credit));
        self.project().input.poll_end()
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<E> {
        self.announce(credit);
        let (this, mut items) = (self.as_mut().project(), 0);
        let run = this.input.run(cx, credit, &mut counting(&mut items, each));
        *this.items += items;
        match run {
            Run::Paused => Run::Paused,
            Run::Ended(_) if self.as_mut().poll_action(cx, credit).is_ready() => {
                Run::Ended(self.project().input.take_end())
            }
            _ => Run::Waiting,
        }
    }

    #[inline]
    fn ignores_demand() -> bool {
        S::ignores_demand()
    }

    fn poll_cancel(mut self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let mut this = self.as_mut().project();
        if this.ending.is_none() {
            // Whoever has a mono's value does not wait for its completion, so that is looked for here.
            let probe = || this.input.as_mut().poll_closed(cx, credit.probing(), 0);
            if *this.items == 1 && credit.notices(Mark::CleaningUp, probe).1 && this.input.is_live()
            {
                return Poll::Pending;
            }
            let has_completed =
                *this.items == 1 && !this.input.is_live() && !this.input.has_failed();
            *this.ending = Some(if has_completed { Ending::Completed } else { Ending::Cancelled });
        }
        ready!(this.input.poll_cancel(cx, credit));
        self.poll_action(cx, credit)
    }

    forward!(input: backlog, accepts_nothing, visit_deadlines);
}
