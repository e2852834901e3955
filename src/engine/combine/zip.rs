//! One item of each input at a time.
//!
//! Under a graceful stop, a side that accepts nothing goes on while accepted items need partners.
//! Those that are left over when a side ends are read and counted as abandoned.

use crate::operator::prelude::*;

/// The stage that one side is shown, given how many accepted items it has, and the most that
/// another side has. Each is `None` if the side accepts nothing.
pub fn stage_of(credit: Credit<'_>, own: Option<usize>, others: Option<usize>) -> Credit<'_> {
    if others > own { credit.at_stage(StopStage::Needed) } else { credit }
}

/// Whether what is left of the other sides must be counted, now that one has ended like this.
pub fn counts_leftovers<E>(end: &Result<(), E>, credit: Credit<'_>) -> bool {
    end.is_ok() && credit.stage().is_draining()
}

/// Reads all that `input` has accepted, and counts it as abandoned.
pub fn abandon_rest<E, S: Source<Error = E>>(
    mut input: Pin<&mut Input<S, E>>,
    cx: &mut Context<'_>,
    credit: Credit<'_>,
) -> Poll<Result<(), E>> {
    let draining = credit.at_stage(StopStage::Draining);
    while ready!(input.as_mut().pull(cx, draining, Ask::open(UNBOUNDED))).is_some() {
        credit.report_abandoned(1);
        ready!(credit.spend(cx));
    }
    Poll::Ready(input.take_end())
}

struct Side<'a, S, T, E> {
    input: Pin<&'a mut Input<S, E>>,
    head: &'a mut Option<T>,
    accepts_nothing: bool,
}

fn accepted<S: Source>(
    input: &Input<S, S::Error>,
    head: &Option<S::Item>,
    accepts_nothing: bool,
) -> Option<usize> {
    (!accepts_nothing && !input.accepts_nothing())
        .then(|| usize::from(head.is_some()) + input.backlog())
}

impl<T, E, S: Source<Item = T, Error = E>> Side<'_, S, T, E> {
    /// Reads the next item under open credit. Says whether the side has run out.
    #[inline]
    fn peek(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) -> bool {
        self.head.is_none()
            && match self.input.as_mut().pull(cx, credit, Ask::like(credit)) {
                Poll::Ready(item) => {
                    *self.head = item;
                    self.head.is_none()
                }
                Poll::Pending => false,
            }
    }

    fn accepted(&self) -> Option<usize> {
        accepted(&self.input, self.head, self.accepts_nothing)
    }

    fn poll_leftovers(&mut self, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<Result<(), E>> {
        if self.accepted().is_none() {
            return Poll::Ready(Ok(()));
        }
        credit.report_abandoned(self.head.take().is_some().into());
        abandon_rest(self.input.as_mut(), cx, credit)
    }
}

pin_project! {
    pub struct Zip<A, B, E, T, U> {
        #[pin]
        left: Input<A, E>,
        #[pin]
        right: Input<B, E>,
        heads: (Option<T>, Option<U>),
        // Asked at the start, as a head may outlive its input.
        accepts_nothing: (bool, bool),
        has_leftovers: bool,
        end: Option<Result<(), E>>,
    }
}

impl<A, B, E, T, U> Zip<A, B, E, T, U>
where
    A: Source<Item = T, Error = E>,
    B: Source<Item = U, Error = E>,
{
    pub fn new(left: Option<A>, right: B) -> Self {
        let (left, right) = (Input::new(left), Input::new(Some(right)));
        let accepts_nothing = (left.accepts_nothing(), right.accepts_nothing());
        Self { left, right, heads: (None, None), accepts_nothing, has_leftovers: false, end: None }
    }

    #[inline]
    fn advance<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, (T, U), E>> {
        let this = self.project();
        let mut left = Side {
            input: this.left,
            head: &mut this.heads.0,
            accepts_nothing: this.accepts_nothing.0,
        };
        let mut right = Side {
            input: this.right,
            head: &mut this.heads.1,
            accepts_nothing: this.accepts_nothing.1,
        };
        if !*this.has_leftovers {
            let (for_left, for_right) = if credit.stage().is_draining() {
                let (a, b) = (left.accepted(), right.accepted());
                (stage_of(credit, a, b), stage_of(credit, b, a))
            } else {
                (credit, credit)
            };
            let end = if left.peek(cx, for_left) {
                left.input.as_mut().take_end()
            } else if right.peek(cx, for_right) {
                right.input.as_mut().take_end()
            } else {
                return pair(left, right, cx, (for_left, for_right));
            };
            if !counts_leftovers(&end, credit) {
                return Poll::Ready(end.into());
            }
            *this.has_leftovers = true;
        }
        match ready!(left.poll_leftovers(cx, credit)) {
            Ok(()) => right.poll_leftovers(cx, credit).map(Signal::from),
            Err(error) => Poll::Ready(Signal::Error(error)),
        }
    }
}

/// Emits the heads if both are there, and otherwise keeps the side that waits running.
#[inline]
fn pair<'c, T, U, E>(
    left: Side<'_, impl Source<Item = T, Error = E>, T, E>,
    right: Side<'_, impl Source<Item = U, Error = E>, U, E>,
    cx: &mut Context<'_>,
    (for_left, for_right): (Credit<'c>, Credit<'c>),
) -> Poll<Signal<'c, (T, U), E>> {
    if let Some(token) = for_left.token().filter(|_| left.head.is_some() && right.head.is_some())
        && let Some(pair) = left.head.take().zip(right.head.take())
    {
        // This is the last pair if a side has ended, so the other is not read again.
        if !for_left.stage().is_draining() {
            match (left.input.is_live(), right.input.is_live()) {
                (false, true) => right.input.cancel(cx, for_right),
                (true, false) => match right.input.take_end() {
                    Ok(()) => left.input.cancel(cx, for_left),
                    Err(error) => left.input.fail(cx, for_left, error),
                },
                _ => {}
            }
        }
        return Poll::Ready(Signal::Next(pair, token));
    }
    if left.head.is_some() {
        left.input.poll_closed(cx, for_left, less(for_left.demand(), 1));
    }
    if right.head.is_some() {
        right.input.poll_closed(cx, for_right, less(for_right.demand(), 1));
    }
    Poll::Pending
}

impl<A, B, E, T, U> Source for Zip<A, B, E, T, U>
where
    A: Source<Item = T, Error = E>,
    B: Source<Item = U, Error = E>,
{
    type Item = (T, U);
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        cancel_at_end!(self, cx, credit, self.as_mut().advance(cx, credit))
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        *this.heads = (None, None);
        let left = this.left.poll_cancel(cx, credit);
        ready!(this.right.poll_cancel(cx, credit));
        left
    }

    fn accepts_nothing(&self) -> bool {
        self.accepts_nothing == (true, true)
    }

    fn backlog(&self) -> usize {
        accepted(&self.left, &self.heads.0, self.accepts_nothing.0).unwrap_or(0)
            + accepted(&self.right, &self.heads.1, self.accepts_nothing.1).unwrap_or(0)
    }

    #[inline]
    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<E> {
        let this = self.project();
        let left = this.left.visit_deadlines(visit);
        left.or_else(|| this.right.visit_deadlines(visit))
    }
}
