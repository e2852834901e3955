use super::{Signal, Source};
use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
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
/// # use creditflow::{Signal, Token};
/// fn emit<'c>(token: Token<'c>) -> [Signal<'c, u8, ()>; 2] {
///     [Signal::Next(1, token), Signal::Next(2, token)]
/// }
/// ```
///
/// And it cannot be kept for another poll:
///
/// ```compile_fail
/// # use creditflow::{Signal, Token};
/// fn emit<'earlier: 'c, 'c>(kept: Token<'earlier>) -> Signal<'c, u8, ()> {
///     Signal::Next(1, kept)
/// }
/// ```
///
/// While this, with the token of the same poll, compiles:
///
/// ```
/// # use creditflow::{Signal, Token};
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
    draining: bool,
    may_block: bool,
    brand: Brand<'c>,
}

impl<'c> Credit<'c> {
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

    /// Polls `source` on the caller's own account, showing it `demand` (open unless that is 0).
    ///
    /// The caller must hold the item until it has a token of its own.
    #[inline(always)]
    pub fn pull<S: Source + ?Sized>(
        self,
        source: Pin<&mut S>,
        cx: &mut Context<'_>,
        demand: usize,
    ) -> Poll<Option<Result<S::Item, S::Error>>> {
        self.ask(source, cx, Ask::open(demand))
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
    #[inline]
    pub fn is_draining(self) -> bool {
        self.draining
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

    pub(crate) fn dropped(self) -> u64 {
        self.budget.dropped.get()
    }

    #[inline]
    pub(crate) fn draining(self, draining: bool) -> Self {
        Self { draining, ..self }
    }

    /// Says whether the consumer of a run may block on an item, so that no fence can be put off.
    #[inline]
    pub(crate) fn blocking(self, may_block: bool) -> Self {
        Self { may_block, ..self }
    }

    #[inline]
    pub(crate) fn may_block(self) -> bool {
        self.may_block
    }

    /// Credit for the work that an accepted item started, which a graceful stop lets finish.
    #[inline]
    pub(crate) fn for_inner(self) -> Self {
        self.draining(false)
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
        cx.waker().wake_by_ref();
    }

    /// Where an engine's credit opens. The token never leaves it.
    #[inline(always)]
    pub(crate) fn ask<S: Source + ?Sized>(
        self,
        source: Pin<&mut S>,
        cx: &mut Context<'_>,
        ask: Ask,
    ) -> Poll<Option<Result<S::Item, S::Error>>> {
        let credit = Self { demand: ask.demand, open: ask.open, ..self };
        source.poll_signal(cx, credit).map(|signal| match signal {
            Signal::Next(item, _) => Some(Ok(item)),
            Signal::Error(error) => Some(Err(error)),
            Signal::Complete => None,
        })
    }
}

impl fmt::Debug for Credit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credit").field("demand", &self.demand).field("open", &self.open).finish()
    }
}

/// What an engine shows its input when it pulls on its own account.
#[derive(Clone, Copy)]
pub(crate) struct Ask {
    demand: usize,
    open: bool,
}

impl Ask {
    #[inline]
    pub fn new(demand: usize, open: bool) -> Self {
        Self { demand, open: open && demand > 0 }
    }

    #[inline]
    pub fn open(demand: usize) -> Self {
        Self::new(demand, true)
    }

    #[inline]
    pub fn closed(demand: usize) -> Self {
        Self::new(demand, false)
    }

    #[inline]
    pub fn is_open(self) -> bool {
        self.open
    }

    #[inline]
    pub fn demand(self) -> usize {
        self.demand
    }

    /// What `credit` itself would show.
    #[inline]
    pub fn like(credit: Credit<'_>) -> Self {
        Self { demand: credit.demand, open: credit.open }
    }
}

/// The state of one outermost poll.
pub(crate) struct Budget {
    left: Cell<isize>,
    dropped: Cell<u64>,
}

impl Budget {
    pub const FULL: isize = 1024;

    #[inline]
    fn new(left: isize) -> Self {
        Self { left: Cell::new(left), dropped: Cell::new(0) }
    }

    #[inline]
    pub fn full() -> Self {
        Self::new(Self::FULL)
    }

    /// Runs one poll for a caller that takes an item at a time. What is `left` carries over until
    /// the poll is `Pending`, so that a loop over ready items yields too.
    #[inline(always)]
    pub fn across_polls<R>(
        left: &mut isize,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>, Credit<'_>) -> Poll<R>,
    ) -> Poll<R> {
        if *left <= 0 {
            *left = Self::FULL;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let budget = Self::new(*left);
        let polled = poll(cx, budget.credit());
        *left = if polled.is_ready() { budget.left.get() - 1 } else { Self::FULL };
        polled
    }

    /// Closed credit with no demand, through which a driver pulls.
    #[inline]
    pub fn credit(&self) -> Credit<'_> {
        Credit {
            budget: self,
            demand: 0,
            open: false,
            draining: false,
            may_block: false,
            brand: PhantomData,
        }
    }
}
