use crate::rt::{Clock, Executor, Job, Override, Task, Timer};
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::pin::{Pin, pin};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

/// How long, in real time, to wait for another thread when nothing else can happen.
const PATIENCE: Duration = Duration::from_secs(5);

/// How long, in real time, one run may stay busy.
const DEADLINE: Duration = Duration::from_secs(120);

/// A clock that jumps to the next timer when all else waits, and an executor that runs its tasks
/// in a fixed order on the calling thread. It polls only what was woken.
///
/// Time does not wait for work on other threads, so pass this as the executor too.
///
/// ```
/// use creditflow::{testkit::*, *};
/// let time = VirtualTime::new();
/// let hourly = Flux::interval(ms(3_600_000)).run_on(time.clone()).take(24);
/// assert_eq!(time.block_on(hourly.count()).unwrap(), 24);
/// assert_eq!(time.elapsed(), ms(24 * 3_600_000));
/// ```
#[derive(Clone)]
pub struct VirtualTime(Arc<World>);

struct World {
    start: Instant,
    state: Mutex<State>,
    stirred: Condvar,
}

#[derive(Default)]
struct State {
    elapsed: Duration,
    ids: u64,
    timers: BTreeMap<(Instant, u64), Waker>,
    /// A task is taken out while it is polled.
    tasks: BTreeMap<u64, (Task, Waker)>,
    woken: VecDeque<u64>,
    /// The same tasks, so that a second wake is found without a scan.
    is_woken: HashSet<u64>,
    shut_down: bool,
}

impl World {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn new_id(&self) -> u64 {
        let mut state = self.state();
        state.ids += 1;
        state.ids
    }
}

struct Id(u64, Weak<World>);

impl Wake for Id {
    fn wake(self: Arc<Self>) {
        if let Some(world) = self.1.upgrade() {
            let mut state = world.state();
            if state.is_woken.insert(self.0) {
                state.woken.push_back(self.0);
            }
            world.stirred.notify_all();
        }
    }
}

impl VirtualTime {
    /// A clock at its start, with no tasks.
    pub fn new() -> Self {
        Self(Arc::new(World {
            start: Instant::now(),
            state: Mutex::default(),
            stirred: Condvar::new(),
        }))
    }

    /// The virtual time since the start.
    pub fn elapsed(&self) -> Duration {
        self.0.state().elapsed
    }

    /// Runs `future`, and the tasks spawned here, on this clock.
    ///
    /// # Panics
    ///
    /// If it hangs: nothing can wake it, or it stays busy for two minutes of real time.
    #[track_caller]
    pub fn block_on<F: IntoFuture>(&self, future: F) -> F::Output {
        let mut future = pin!(future.into_future());
        match self.drive(None, |cx| future.as_mut().poll(cx)) {
            Some(output) => output,
            None => panic!("stuck at {:?}: nothing was woken, and no timer is set", self.elapsed()),
        }
    }

    /// Runs the spawned tasks until `duration` has passed and all of them wait.
    #[track_caller]
    pub fn run_for(&self, duration: Duration) {
        self.drive::<()>(Some(self.elapsed().saturating_add(duration)), |_| Poll::Pending);
    }

    /// Moves the clock and polls nothing, as slow synchronous work would.
    pub fn advance(&self, duration: Duration) {
        let mut state = self.0.state();
        state.elapsed += duration;
        let now = self.0.start + state.elapsed;
        let later = state.timers.split_off(&(now, u64::MAX));
        let due = std::mem::replace(&mut state.timers, later);
        drop(state);
        due.into_values().for_each(Waker::wake);
    }

    /// Drops all tasks, and any spawned from now on, as a runtime that shuts down does.
    pub fn shut_down(&self) {
        let mut state = self.0.state();
        state.shut_down = true;
        let _tasks = std::mem::take(&mut state.tasks);
        drop(state);
    }

    /// Polls `root` and the tasks until `root` is ready, or all wait and the time is `until`.
    #[track_caller]
    pub(super) fn drive<R>(
        &self,
        until: Option<Duration>,
        mut root: impl FnMut(&mut Context<'_>) -> Poll<R>,
    ) -> Option<R> {
        let (clock, began) = (Override::new(self.clone()), Instant::now());
        let (root_id, root_waker) = self.waker();
        root_waker.wake_by_ref();
        loop {
            assert!(began.elapsed() < DEADLINE, "still busy after {DEADLINE:?} of real time");
            let mut state = self.0.state();
            let woken = state.woken.pop_front().inspect(|id| _ = state.is_woken.remove(id));
            drop(state);
            match woken {
                Some(id) if id == root_id => {
                    if let Poll::Ready(output) =
                        clock.enter(|| root(&mut Context::from_waker(&root_waker)))
                    {
                        return Some(output);
                    }
                }
                Some(id) => clock.enter(|| self.poll_task(id)),
                None if self.pass_time(until) => {}
                None => return None,
            }
        }
    }

    fn poll_task(&self, id: u64) {
        let task = self.0.state().tasks.remove(&id);
        if let Some((mut task, waker)) = task
            && task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending()
        {
            self.keep(id, task, waker);
        }
    }

    fn keep(&self, id: u64, task: Task, waker: Waker) {
        let mut state = self.0.state();
        if !state.shut_down {
            state.tasks.insert(id, (task, waker));
        }
    }

    /// Waits for whatever can happen next, and says whether anything can.
    fn pass_time(&self, until: Option<Duration>) -> bool {
        let state = self.0.state();
        let timer = state.timers.first_key_value().map(|((at, _), _)| *at - self.0.start);
        let Some(next) = timer.into_iter().chain(until).min() else {
            let waited =
                self.0.stirred.wait_timeout_while(state, PATIENCE, |state| state.woken.is_empty());
            return waited.is_ok_and(|(_, wait)| !wait.timed_out());
        };
        let step = next.saturating_sub(state.elapsed);
        drop(state);
        self.advance(step);
        timer == Some(next)
    }

    fn waker(&self) -> (u64, Waker) {
        let id = self.0.new_id();
        (id, Arc::new(Id(id, Arc::downgrade(&self.0))).into())
    }
}

impl Default for VirtualTime {
    fn default() -> Self {
        Self::new()
    }
}

impl Executor for VirtualTime {
    fn spawn(&self, task: Task) {
        let (id, waker) = self.waker();
        self.keep(id, task, waker.clone());
        waker.wake();
    }

    fn spawn_blocking(&self, job: Job) {
        self.spawn(Box::pin(async { job() }));
    }
}

impl Clock for VirtualTime {
    fn now(&self) -> Instant {
        self.0.start + self.elapsed()
    }

    fn timer(&self) -> Pin<Box<dyn Timer>> {
        Box::pin(VirtualTimer { time: self.clone(), id: self.0.new_id(), armed: None })
    }
}

struct VirtualTimer {
    time: VirtualTime,
    id: u64,
    armed: Option<Instant>,
}

impl VirtualTimer {
    fn disarm(&mut self) {
        let _waker = self.armed.take().map(|at| self.time.0.state().timers.remove(&(at, self.id)));
    }
}

impl Timer for VirtualTimer {
    fn poll_until(mut self: Pin<&mut Self>, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        self.disarm();
        if self.time.now() >= deadline {
            return Poll::Ready(());
        }
        let waker = cx.waker().clone();
        self.armed = Some(deadline);
        self.time.0.state().timers.insert((deadline, self.id), waker);
        Poll::Pending
    }
}

impl Drop for VirtualTimer {
    fn drop(&mut self) {
        self.disarm();
    }
}

impl std::fmt::Debug for VirtualTime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("VirtualTime").field("elapsed", &self.elapsed()).finish_non_exhaustive()
    }
}
