use super::{Executor, Task};
use crate::core::positive;
use crate::core::sync::Lock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::{fmt, future, io};
use tokio::runtime::{Builder, Handle};
use tokio::task::AbortHandle;

/// Threads that each run a single-threaded tokio runtime, with its own poller and timers.
///
/// Tasks are dealt to the loops in turn, and each stays on its loop. A socket belongs to the poller
/// of the loop that made it, so hand one over with `into_std`, and call `from_std` in the new task.
///
/// Clones are the same loops. They end when the last clone and the last task spawned through one
/// are gone, or at [`shut_down`](Self::shut_down).
#[derive(Clone)]
#[doc(alias("EventLoopGroup"))]
pub struct EventLoops(Arc<Group>);

struct Group {
    loops: Vec<EventLoop>,
    turn: AtomicUsize,
}

impl EventLoops {
    /// Starts `count` loops.
    ///
    /// ```
    /// use creditflow::rt::{self, EventLoops};
    ///
    /// let loops = EventLoops::new(2).unwrap();
    /// let place = || rt::block_on(rt::spawn(&loops, async { std::thread::current().id() })).unwrap();
    /// let (first, second, third) = (place(), place(), place());
    /// assert!(first != second && first == third);
    /// ```
    ///
    /// # Errors
    ///
    /// If the system refuses a thread or a poller.
    ///
    /// # Panics
    ///
    /// If `count` is 0.
    #[track_caller]
    pub fn new(count: usize) -> io::Result<Self> {
        let loops =
            (0..positive("count", count)).map(EventLoop::start).collect::<Result<_, _>>()?;
        Ok(Self(Arc::new(Group { loops, turn: AtomicUsize::new(0) })))
    }

    /// Drops all tasks, and blocks until the threads have ended. Called on one of the loops, it
    /// does not wait.
    ///
    /// ```
    /// use creditflow::{ErrorKind, rt};
    ///
    /// let loops = rt::EventLoops::new(1).unwrap();
    /// let endless = rt::spawn(&loops, std::future::pending::<()>());
    /// loops.shut_down();
    /// assert_eq!(rt::block_on(endless).unwrap_err().kind(), ErrorKind::Aborted);
    /// ```
    pub fn shut_down(&self) {
        let loops = &self.0.loops;
        loops.iter().for_each(|each| each.stop.abort());
        if loops.iter().any(|each| each.id == thread::current().id()) {
            return;
        }
        for thread in loops.iter().filter_map(|each| each.thread.lock().take()) {
            // The panic hook has reported whatever went wrong.
            let _ = thread.join();
        }
    }
}

impl Executor for EventLoops {
    fn spawn(&self, task: Task) {
        let group = self.0.clone();
        let turn = group.turn.fetch_add(1, Ordering::Relaxed) % group.loops.len();
        // The task keeps the loops alive, since an operator may drop its executor once it has spawned.
        self.0.loops[turn].handle.spawn(async move {
            task.await;
            drop(group);
        });
    }

    fn may_block(&self) -> bool {
        false
    }
}

impl fmt::Debug for EventLoops {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventLoops").field("count", &self.0.loops.len()).finish()
    }
}

struct EventLoop {
    handle: Handle,
    /// The loop runs until this idle task is aborted.
    stop: AbortHandle,
    id: thread::ThreadId,
    thread: Lock<Option<JoinHandle<()>>>,
}

impl EventLoop {
    fn start(index: usize) -> io::Result<Self> {
        let (report, started) = mpsc::channel();
        // The runtime lives on its thread alone, because dropping one in async code panics.
        let run = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let idle = runtime.spawn(future::pending::<()>());
                let _ = report.send(Ok((runtime.handle().clone(), idle.abort_handle())));
                let _aborted = runtime.block_on(idle);
            }
            Err(error) => drop(report.send(Err(error))),
        };
        let thread = thread::Builder::new().name(format!("event-loop-{index}")).spawn(run)?;
        let (handle, stop) = started.recv().map_err(io::Error::other)??;
        Ok(Self { handle, stop, id: thread.thread().id(), thread: Lock::new(Some(thread)) })
    }
}

impl Drop for EventLoop {
    fn drop(&mut self) {
        self.stop.abort();
    }
}
