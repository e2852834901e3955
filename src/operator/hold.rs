//! Operators that read on their own account, hold what they read, and emit it later.

use super::prelude::*;
use super::time_slice::TimeSlice;

/// What an operator holds, and when it lets go. See [`Flux::hold`](crate::Flux::hold).
///
/// The driver calls `release` while the consumer has room, and otherwise reads as `ask` allows.
pub trait Holder<T, E> {
    /// What it emits.
    type Item;

    /// Whether it always has room once what is due has been taken, so that a run need not ask.
    #[doc(hidden)]
    const KEEPS_UP: bool = false;

    /// Whether `idle` looks at a clock, and so must not wait for a whole budget of slow items.
    #[doc(hidden)]
    const IS_TIMED: bool = true;

    /// What to show the input: how many items it needs, and whether it has room for one now. It is
    /// not asked before the first demand. Unless you say otherwise, it reads as the consumer does.
    #[inline]
    fn ask(&mut self, credit: Credit<'_>) -> Ask {
        Ask::like(credit)
    }

    /// Lets an item straight through, or hands it back. It is asked when credit is open and
    /// nothing is due.
    #[doc(hidden)]
    #[inline]
    fn pass(&mut self, item: T) -> Result<Self::Item, T> {
        Err(item)
    }

    /// Takes one item. An error ends the input, and comes out after what is held.
    fn accept(&mut self, item: T, credit: Credit<'_>) -> Result<(), E>;

    /// The next item that is due. With `ended`, no more will be accepted.
    fn release(&mut self, ended: bool) -> Option<Self::Item>;

    /// The input has nothing for now, or the poll's time is up. Look at your
    /// [`Alarm`](crate::rt::Alarm) here: `release` is called next.
    fn idle(&mut self, _: &mut Context<'_>, _: Credit<'_>) {}

    /// The input has ended like this. What is held goes out first, unless it is discarded here.
    fn input_ended(&mut self, _has_failed: bool) {}

    /// How many items are held. The end waits until this is 0, and a graceful stop counts them.
    fn held(&self) -> usize;
}

pin_project! {
    pub struct Holding<S, E, H> {
        #[pin]
        input: Input<S, E>,
        // A cancel drops it, with its items, before it waits for the input.
        holder: Option<H>,
        started: bool,
        slice: TimeSlice,
    }
}

impl<S, E, H> Holding<S, E, H> {
    pub fn new(source: Option<S>, holder: H) -> Self {
        let input = Input::new(source);
        Self { input, holder: Some(holder), started: false, slice: TimeSlice::TIGHT }
    }
}

impl<T, E, S: Source<Item = T, Error = E>, H: Holder<T, E>> Source for Holding<S, E, H> {
    type Item = H::Item;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let mut this = self.project();
        let Some(holder) = this.holder else { return Poll::Ready(Signal::Complete) };
        *this.started |= credit.demand() > 0;
        let mut poll =
            |cx: &mut Context<'_>| advance(this.input.as_mut(), holder, *this.started, cx, credit);
        if H::IS_TIMED { this.slice.poll(cx, credit, poll) } else { poll(cx) }
    }

    #[inline]
    fn poll_run(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(H::Item) -> bool,
    ) -> Run<E> {
        let mut this = self.project();
        let Some(holder) = this.holder else { return Run::Ended(Ok(())) };
        *this.started = true;
        let mut run = |cx: &mut Context<'_>| loop {
            if let Some(run) = at_hand(|| holder.release(false), cx, credit, each) {
                break run;
            }
            let mut input = this.input.as_mut();
            let can_run = input.is_reading() && holder.ask(credit) == Ask::open(UNBOUNDED);
            let fed =
                if can_run { feed(input.as_mut(), holder, cx, credit, each) } else { Fed::Other };
            let polled = match fed {
                Fed::Paused => break Run::Paused,
                Fed::Waiting => finish_poll(input, holder, cx, credit),
                Fed::Other => advance(input, holder, true, cx, credit),
            };
            match polled.into_end() {
                Ok(end) => break Run::Ended(end),
                Err(Poll::Ready(Signal::Next(item, _))) => {
                    if let Some(run) = Run::after(each(item), cx, credit) {
                        break run;
                    }
                }
                Err(_) => break Run::Waiting,
            }
        };
        if H::IS_TIMED { this.slice.poll(cx, credit, run) } else { run(cx) }
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        *this.holder = None;
        this.input.poll_cancel(cx, credit)
    }

    fn backlog(&self) -> usize {
        self.holder.as_ref().map_or(0, H::held) + self.input.backlog()
    }

    forward!(input: visit_deadlines);
}

/// Reads until an item is due or the input waits.
#[inline]
fn advance<'c, T, E, H: Holder<T, E>>(
    mut input: Pin<&mut Input<impl Source<Item = T, Error = E>, E>>,
    holder: &mut H,
    started: bool,
    cx: &mut Context<'_>,
    credit: Credit<'c>,
) -> Poll<Signal<'c, H::Item, E>> {
    let mut has_accepted = false;
    while input.is_live() {
        if let Some(token) = credit.token()
            && let Some(item) = holder.release(false)
        {
            return Poll::Ready(Signal::Next(item, token));
        }
        // After the release, since the consumer's own loop pays for an item that goes out.
        if has_accepted && credit.spend(cx).is_pending() {
            break;
        }
        let ask = if started { holder.ask(credit) } else { Ask::closed(0) };
        let Poll::Ready(next) = input.as_mut().pull(cx, credit, ask) else { break };
        let Some(mut item) = next else {
            holder.input_ended(input.has_failed());
            break;
        };
        if let Some(token) = credit.token() {
            match holder.pass(item) {
                Ok(passed) => return Poll::Ready(Signal::Next(passed, token)),
                Err(kept) => item = kept,
            }
        }
        if let Err(error) = holder.accept(item, credit) {
            refuse(input.as_mut(), holder, cx, credit, error);
        }
        has_accepted = true;
    }
    finish_poll(input, holder, cx, credit)
}

#[cold]
fn refuse<T, E>(
    mut input: Pin<&mut Input<impl Source<Item = T, Error = E>, E>>,
    holder: &mut impl Holder<T, E>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    error: E,
) {
    input.as_mut().fail(cx, credit, error);
    if !input.is_live() {
        holder.input_ended(true);
    }
}

/// With nothing more to read for now: looks at timers, and at the end.
#[inline]
fn finish_poll<'c, S, T, E, H: Holder<T, E>>(
    input: Pin<&mut Input<S, E>>,
    holder: &mut H,
    cx: &mut Context<'_>,
    credit: Credit<'c>,
) -> Poll<Signal<'c, H::Item, E>> {
    holder.idle(cx, credit);
    if let Some(token) = credit.token()
        && let Some(item) = holder.release(!input.is_live())
    {
        return Poll::Ready(Signal::Next(item, token));
    }
    if holder.held() == 0 { input.poll_end() } else { Poll::Pending }
}

enum Fed {
    /// The consumer paused the run.
    Paused,
    Waiting,
    /// The holder is full, or the input has ended.
    Other,
}

/// Feeds a run to `holder` and passes on what falls due.
// A function of its own, so that the compiler knows that nothing else touches `holder`.
#[inline(never)]
fn feed<T, E, H: Holder<T, E>>(
    mut input: Pin<&mut Input<impl Source<Item = T, Error = E>, E>>,
    holder: &mut H,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    each: &mut impl FnMut(H::Item) -> bool,
) -> Fed {
    let (mut refused, mut has_room) = (None, true);
    let mut accept = inlined(
        #[inline(always)]
        |item| {
            let mut due = match holder.pass(item) {
                Ok(passed) => Some(passed),
                Err(kept) => {
                    if let Err(error) = holder.accept(kept, credit) {
                        refused = Some(error);
                        return false;
                    }
                    holder.release(false)
                }
            };
            while let Some(item) = due {
                if !each(item) {
                    return false;
                }
                due = holder.release(false);
            }
            has_room = H::KEEPS_UP || holder.ask(credit) == Ask::open(UNBOUNDED);
            has_room
        },
    );
    match (input.as_mut().run(cx, credit, &mut accept), refused) {
        (_, Some(error)) => refuse(input, holder, cx, credit, error),
        (Run::Paused, None) if has_room => return Fed::Paused,
        (Run::Paused, None) => {}
        (Run::Waiting, None) => return Fed::Waiting,
        (Run::Ended(_), None) => holder.input_ended(input.has_failed()),
    }
    Fed::Other
}
