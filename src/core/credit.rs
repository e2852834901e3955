use super::budget::{Budget, InFlight, Mark};
use super::cleanup_flag::CleanupFlag;
use std::fmt;
use std::marker::PhantomData;
use std::task::{Context, Poll};

/// The demand of a consumer that wants everything.
pub const UNBOUNDED: usize = usize::MAX;

/// `demand - n`, where unbounded less anything is still unbounded.
#[inline]
pub(crate) fn less(demand: usize, n: usize) -> usize {
    if demand == UNBOUNDED { UNBOUNDED } else { demand.saturating_sub(n) }
}

/// The count that `demand` more items would bring `count` to.
#[inline]
pub(crate) fn target(count: u64, demand: usize) -> u64 {
    if demand == UNBOUNDED { u64::MAX } else { count.saturating_add(demand as u64) }
}

/// The demand left between `count` and `target`.
#[inline]
pub(crate) fn demand_left(count: u64, target: u64) -> usize {
    let left = usize::try_from(target.saturating_sub(count)).unwrap_or(UNBOUNDED);
    if target == u64::MAX { UNBOUNDED } else { left }
}

/// Invariant in `'c`, so that what one poll was given cannot be used in another.
type Brand<'c> = PhantomData<fn(&'c ()) -> &'c ()>;

/// The right to emit one item in this poll. It comes only from [`Credit::token`].
///
/// It cannot be made up:
///
/// ```compile_fail,E0423
/// fn emit<'c>() -> creditflow::Signal<'c, u8, ()> {
///     creditflow::Signal::Next(1, creditflow::Token(std::marker::PhantomData))
/// }
/// ```
///
/// It cannot be used twice:
///
/// ```compile_fail,E0382
/// use creditflow::{Signal, Token};
/// fn emit<'c>(token: Token<'c>) -> [Signal<'c, u8, ()>; 2] {
///     [Signal::Next(1, token), Signal::Next(2, token)]
/// }
/// ```
///
/// And it cannot be kept for another poll:
///
/// ```compile_fail
/// use creditflow::{Signal, Token};
/// fn emit<'earlier: 'c, 'c>(kept: Token<'earlier>) -> Signal<'c, u8, ()> {
///     Signal::Next(1, kept)
/// }
/// ```
///
/// While this, with the token of the same poll, compiles:
///
/// ```
/// use creditflow::{Signal, Token};
/// fn emit<'c>(token: Token<'c>) -> Signal<'c, u8, ()> {
///     Signal::Next(1, token)
/// }
/// assert_eq!(size_of::<Token>(), 0);
/// ```
#[derive(Debug)]
pub struct Token<'c>(Brand<'c>);

/// What a consumer tells its source with each poll.
///
/// - **Demand** is how many more items it wants. This is a snapshot, and may shrink.
/// - **Open** credit can take an item right now. A *closed* poll lets work in flight advance and
///   terminal signals through. Its `Pending` promises no wake for a waiting item, so whoever opens
///   credit or raises demand polls again.
/// - The **budget** is shared by the whole chain, and makes loops yield to the executor.
///
/// There is no constructor. An operator forwards the credit it was given, or reads on its own
/// account with [`pull`](Self::pull), which yields no token.
#[derive(Clone, Copy)]
pub struct Credit<'c> {
    budget: &'c Budget,
    demand: usize,
    open: bool,
    stop: StopStage,
    /// The poll only looks for an end, so no stage may read on its own account.
    probing: bool,
    /// During a cancel: work is dropped, but clean-ups wait for one that must come first.
    cleanup_waits: bool,
    brand: Brand<'c>,
}

/// What a graceful stop means for a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum StopStage {
    Running,
    /// It works for an accepted item, and runs to its own end.
    Inner,
    Draining,
    /// Draining, except that a source which accepts nothing goes on: accepted items need it.
    Needed,
}

impl StopStage {
    pub const ALL: [Self; 4] = [Self::Running, Self::Inner, Self::Draining, Self::Needed];

    #[inline]
    pub fn is_draining(self) -> bool {
        matches!(self, Self::Draining | Self::Needed)
    }
}

impl<'c> Credit<'c> {
    /// Closed credit with no demand, through which a driver pulls.
    #[inline]
    pub(crate) fn new(budget: &'c Budget) -> Self {
        let (stop, brand) = (StopStage::Running, PhantomData);
        Self { budget, demand: 0, open: false, stop, probing: false, cleanup_waits: false, brand }
    }

    /// How many more items the consumer wants, or [`UNBOUNDED`].
    #[inline]
    pub fn demand(self) -> usize {
        self.demand
    }

    /// Whether the consumer can take an item now. This implies a demand of at least 1.
    #[inline]
    pub fn is_open(self) -> bool {
        self.open
    }

    /// The right to emit, if the credit is open.
    #[inline]
    pub fn token(self) -> Option<Token<'c>> {
        self.open.then_some(Token(PhantomData))
    }

    /// The same demand, with no right to emit.
    #[inline]
    pub fn closed(self) -> Self {
        Self { open: false, ..self }
    }

    /// The same credit with another demand. A demand of 0 closes it.
    #[inline]
    pub fn with_demand(self, demand: usize) -> Self {
        Self { demand, open: self.open && demand > 0, ..self }
    }

    /// Adds `extra` to a demand that is not zero, as an operator that drops items should.
    #[inline]
    pub fn widened(self, extra: usize) -> Self {
        let demand = if self.demand == 0 { 0 } else { self.demand.saturating_add(extra) };
        Self { demand, ..self }
    }

    /// Counts one turn of a loop against the budget. Call it after the turn has made its progress.
    ///
    /// `Pending` means that the budget is spent: the task has been woken, and should return.
    #[inline]
    pub fn spend(self, cx: &mut Context<'_>) -> Poll<()> {
        let left = self.budget.left.get() - 1;
        self.budget.left.set(left);
        if left > 0 {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Whether the budget is spent. A `Pending` input may then be busy rather than idle.
    #[inline]
    pub fn is_spent(self) -> bool {
        self.budget.left.get() <= 0
    }

    /// Whether a [graceful stop](crate::Flux::stop_on) is under way. A source should then take in
    /// nothing new, emit what it has already accepted, and complete.
    ///
    /// A source that asks, and hears yes, counts as cut short: its last bytes are no whole line.
    #[inline]
    pub fn is_draining(self) -> bool {
        if self.stop.is_draining() {
            self.budget.mark(Mark::CutShort);
        }
        self.stop.is_draining()
    }

    /// Credit for the work that an accepted item started, which a graceful stop lets finish.
    #[inline]
    pub fn for_inner(self) -> Self {
        self.at_stage(StopStage::Inner)
    }

    /// Says that this source will have work to do in [`poll_cancel`](crate::Source::poll_cancel).
    /// Call it before the first item. A task hop downstream then waits for that work, which it
    /// otherwise does not, as its producer may be blocked.
    pub fn expect_cleanup(self) {
        CleanupFlag::set_current();
    }

    /// Reports items lost to a lossy policy to any [`Meter`](crate::Meter) downstream.
    #[inline]
    pub fn report_dropped(self, items: u64) {
        self.budget.dropped.set(self.budget.dropped.get() + items);
    }

    /// How many turns a loop may take. It is at least one, so that every poll gets somewhere.
    #[inline]
    pub(crate) fn allowance(self) -> usize {
        self.budget.left.get().max(1) as usize
    }

    /// Counts turns against the budget without yielding.
    #[inline]
    pub(crate) fn charge(self, turns: usize) {
        self.budget.left.set(self.budget.left.get() - turns as isize);
    }

    #[inline]
    pub(crate) fn budget(self) -> &'c Budget {
        self.budget
    }

    /// Tells the next meter downstream of an operator's calls. The last report counts, so an operator
    /// makes its own after it has polled its input. One inner flux does not speak for its stage.
    #[inline]
    pub(crate) fn report_calls(self, calls: usize, limit: usize) {
        if self.stop != StopStage::Inner {
            self.budget.in_flight.set(limit.try_into().ok().map(|limit| InFlight { calls, limit }));
        }
    }

    pub(crate) fn dropped(self) -> u64 {
        self.budget.dropped.get()
    }

    /// Tells the graceful stop downstream of accepted items that will never be delivered.
    pub(crate) fn report_abandoned(self, items: u64) {
        self.budget.abandoned.set(self.budget.abandoned.get() + items);
    }

    /// Runs `poll`, and says whether a stage set `mark` in it.
    #[inline]
    pub(crate) fn notices<R>(self, mark: Mark, poll: impl FnOnce() -> R) -> (R, bool) {
        let marks = &self.budget.marks;
        let before = marks.replace(marks.get() & !(mark as u8));
        let noticed = (poll(), self.budget.has(mark));
        marks.set(marks.get() | before);
        noticed
    }

    /// An operator asks this, since only a source is cut short.
    #[inline]
    pub(crate) fn stage(self) -> StopStage {
        self.stop
    }

    #[inline]
    pub(crate) fn at_stage(self, stop: StopStage) -> Self {
        Self { stop, ..self }
    }

    #[inline]
    pub(crate) fn probing(self) -> Self {
        Self { probing: true, ..self.with_demand(0) }
    }

    #[inline]
    pub(crate) fn is_probing(self) -> bool {
        self.probing
    }

    /// The credit to cancel an input with, whose clean-up comes after `earlier`.
    #[inline]
    pub(crate) fn after_cleanup(self, earlier: Poll<()>) -> Self {
        Self { cleanup_waits: self.cleanup_waits || earlier.is_pending(), ..self }
    }

    #[inline]
    pub(crate) fn cleanup_waits(self) -> bool {
        self.cleanup_waits
    }

    /// The credit for a run of items, which an engine takes on its own account.
    #[inline]
    pub(crate) fn for_run(self) -> Self {
        Self { demand: UNBOUNDED, open: true, ..self }
    }

    /// Ends this poll's budget early.
    #[inline]
    pub(crate) fn exhaust(self, cx: &mut Context<'_>) {
        self.budget.left.set(0);
        self.budget.mark(Mark::MustYield);
        cx.waker().wake_by_ref();
    }

    /// Where an engine's credit opens.
    #[inline(always)]
    pub(super) fn showing(self, ask: Ask) -> Self {
        if self.probing {
            self.with_demand(0)
        } else {
            Self { demand: ask.demand, open: ask.open, ..self }
        }
    }
}

impl fmt::Debug for Credit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credit").field("demand", &self.demand).field("open", &self.open).finish()
    }
}

/// What an operator shows its input when it reads on its own account.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ask {
    demand: usize,
    open: bool,
}

impl Ask {
    /// A `demand`, and whether there is room for an item now. A demand of 0 is closed.
    #[inline]
    pub fn new(demand: usize, open: bool) -> Self {
        Self { demand, open: open && demand > 0 }
    }

    /// A `demand`, with room for an item now.
    #[inline]
    pub fn open(demand: usize) -> Self {
        Self::new(demand, true)
    }

    /// A `demand`, with no room for an item now.
    #[inline]
    pub fn closed(demand: usize) -> Self {
        Self::new(demand, false)
    }

    /// What `credit` itself would show.
    #[inline]
    pub fn like(credit: Credit<'_>) -> Self {
        Self { demand: credit.demand, open: credit.open }
    }

    #[inline]
    pub(crate) fn is_open(self) -> bool {
        self.open
    }

    #[inline]
    pub(crate) fn demand(self) -> usize {
        self.demand
    }
}

impl Budget {
    #[inline]
    pub fn credit(&self) -> Credit<'_> {
        Credit::new(self)
    }
}
