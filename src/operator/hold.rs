//! Operators that read on their own account, hold what they read, and emit it later.

use super::prelude::*;

/// What such an operator holds, and when it lets go.
pub trait Holder<T, E> {
    type Item;

    /// Whether it always has room once what is due has been taken, so that it can be fed a run.
    const KEEPS_UP: bool = true;

    /// What to show the input. It is not asked before the first demand.
    fn ask(&mut self, credit: Credit<'_>) -> Ask;

    /// Lets an item straight through, or hands it back. It is asked when credit is open and
    /// nothing is due.
    #[inline]
    fn pass(&mut self, item: T) -> Result<Self::Item, T> {
        Err(item)
    }

    /// An error ends the input, and comes out after what is held.
    fn accept(&mut self, item: T, credit: Credit<'_>) -> Result<(), E>;

    /// The next item that is due. With `ended`, no more will be accepted.
    fn release(&mut self, ended: bool) -> Option<Self::Item>;

    /// The input has nothing for now, or the budget is spent: the time to look at timers.
    fn idle(&mut self, _: &mut Context<'_>, _: Credit<'_>) {}

    /// The input failed. What is held goes out first, unless the holder discards it here.
    fn failed(&mut self) {}

    /// How many items are held. The end waits until this is 0.
    fn held(&self) -> usize;
}

pin_project! {
    pub struct Holding<S, E, H> {
        #[pin]
        input: Input<S, E>,
        holder: H,
        started: bool,
    }
}

impl<S, E, H> Holding<S, E, H> {
    pub fn new(source: Option<S>, holder: H) -> Self {
        Self { input: Input::new(source), holder, started: false }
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
        let this = self.project();
        let (mut input, holder) = (this.input, this.holder);
        *this.started |= credit.demand() > 0;
        let release = |holder: &mut H, ended| {
            let token = credit.token()?;
            Some(Poll::Ready(Signal::Next(holder.release(ended)?, token)))
        };
        while input.is_live() {
            if let Some(next) = release(holder, false) {
                return next;
            }
            let ask = if *this.started { holder.ask(credit) } else { Ask::closed(0) };
            match input.as_mut().pull(cx, credit, ask) {
                Poll::Ready(Some(mut item)) => {
                    if let Some(token) = credit.token() {
                        match holder.pass(item) {
                            Ok(passed) => return Poll::Ready(Signal::Next(passed, token)),
                            Err(kept) => item = kept,
                        }
                    }
                    if let Err(error) = holder.accept(item, credit) {
                        input.as_mut().fail(error);
                    } else if credit.spend(cx).is_pending() {
                        break;
                    }
                }
                Poll::Ready(None) if input.has_failed() => holder.failed(),
                Poll::Ready(None) | Poll::Pending => break,
            }
        }
        holder.idle(cx, credit);
        match release(holder, !input.is_live()) {
            Some(next) => next,
            None if holder.held() == 0 => input.poll_end(),
            None => Poll::Pending,
        }
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(H::Item) -> bool,
    ) -> Run<E> {
        let this = self.as_mut().project();
        *this.started = true;
        if H::KEEPS_UP && this.holder.ask(credit).is_open() && this.input.is_live() {
            if let Some(run) = at_hand(|| this.holder.release(false), cx, credit, each) {
                return run;
            }
            if feed(this.input, this.holder, cx, credit, each) {
                return Run::Paused;
            }
        }
        // Timers and the end are left to single polls.
        one_by_one(self, cx, credit, each)
    }

    fn backlog(&self) -> usize {
        self.holder.held() + self.input.backlog()
    }
}

/// Feeds a run to `holder` and passes on what falls due. Says whether the consumer paused it.
// A function of its own, so that the compiler knows that nothing else touches `holder`.
#[inline(never)]
fn feed<T, E, H: Holder<T, E>>(
    mut input: Pin<&mut Input<impl Source<Item = T, Error = E>, E>>,
    holder: &mut H,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
    each: &mut impl FnMut(H::Item) -> bool,
) -> bool {
    let mut refused = None;
    let run = input.as_mut().run(
        cx,
        credit,
        &mut inlined(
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
                true
            },
        ),
    );
    match (run, refused) {
        (_, Some(error)) => input.fail(error),
        (Run::Paused, None) => return true,
        _ if input.has_failed() => holder.failed(),
        _ => {}
    }
    false
}
