//! The engine that turns chunks of bytes into frames.

use crate::core::Error;
use crate::operator::prelude::*;

/// Keeps the bytes between two frames. It is fed only after `next` has answered `None`.
pub trait Splitter {
    type Item;

    fn feed(&mut self, chunk: &[u8]);

    /// Says that the input is complete, so that its last bytes are a frame or an error.
    fn finish(&mut self);

    fn next(&mut self) -> Option<Result<Self::Item, Error>>;

    /// A quick form of `next`, which may answer `None` whenever it likes.
    fn next_plain(&mut self) -> Option<Self::Item> {
        None
    }

    /// Whether it has bytes that `next` has made nothing of.
    fn has_rest(&self) -> bool;

    /// How many whole frames it holds.
    fn backlog(&self) -> usize;

    /// Does whatever work makes `backlog` exact.
    fn prepare_backlog(&mut self) {}
}

pin_project! {
    /// Under closed credit it decodes one frame ahead, so that an end with nothing before it needs
    /// no credit.
    pub struct Decode<S, P, U> {
        #[pin]
        input: Input<S, Error>,
        // It is dropped at a bad frame or a cancel, while the input may still be cleaning up.
        splitter: Option<P>,
        held: Option<U>,
        // A graceful stop has ended a source, so the last bytes may be half a frame.
        is_cut_short: bool,
        widening: Widening,
    }
}

impl<S, P, U> Decode<S, P, U> {
    pub fn new(source: S, splitter: P) -> Self {
        let (input, widening) = (Input::new(Some(source)), Widening::default());
        Self { input, splitter: Some(splitter), held: None, is_cut_short: false, widening }
    }
}

impl<S, P, U> Decode<S, P, U>
where
    S: Source<Item: AsRef<[u8]>, Error = Error>,
    P: Splitter<Item = U>,
{
    #[inline(never)]
    fn advance<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.project();
        let (mut input, held) = (this.input, this.held);
        while let Some(splitter) = this.splitter {
            match (held.take().map(Ok).or_else(|| splitter.next()), credit.token()) {
                (Some(Ok(frame)), Some(token)) => {
                    this.widening.emitted_later();
                    return Poll::Ready(Signal::Next(frame, token));
                }
                (Some(Ok(frame)), None) => *held = Some(frame),
                (Some(Err(error)), _) => {
                    *this.splitter = None;
                    input.as_mut().fail(cx, credit, error);
                    return input.poll_end();
                }
                (None, _) if !input.is_live() => {
                    credit.report_dropped((!input.has_failed() && splitter.has_rest()).into());
                    return input.poll_end();
                }
                (None, _) => {}
            }
            if held.is_some() && credit.stage().is_draining() {
                splitter.prepare_backlog();
            }
            if !input.is_live() {
                return Poll::Pending;
            }
            // A held frame implies closed credit here, so no chunk comes on top of it.
            let wanted = credit.with_demand(less(credit.demand(), held.is_some().into()));
            let ask = Ask::like(this.widening.apply(wanted));
            let (pulled, is_cut_short) =
                credit.notices(Mark::CutShort, || input.as_mut().pull(cx, credit, ask));
            *this.is_cut_short |= is_cut_short;
            match ready!(pulled) {
                Some(chunk) => splitter.feed(chunk.as_ref()),
                None if input.has_failed() || *this.is_cut_short => {}
                None => splitter.finish(),
            }
            this.widening.dropped();
            ready!(credit.spend(cx));
        }
        ready!(input.as_mut().poll_cancel(cx, credit));
        input.poll_end()
    }
}

impl<S, P, U> Source for Decode<S, P, U>
where
    S: Source<Item: AsRef<[u8]>, Error = Error>,
    P: Splitter<Item = U>,
{
    type Item = U;
    type Error = Error;

    #[inline(always)]
    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.as_mut().project();
        if let (Some(token), None, Some(splitter)) = (credit.token(), &this.held, this.splitter)
            && let Some(frame) = splitter.next_plain()
        {
            this.widening.emitted_later();
            return Poll::Ready(Signal::Next(frame, token));
        }
        self.advance(cx, credit)
    }

    fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        let this = self.project();
        (*this.splitter, *this.held) = (None, None);
        this.input.poll_cancel(cx, credit)
    }

    fn backlog(&self) -> usize {
        let whole = self.splitter.as_ref().map_or(0, P::backlog);
        usize::from(self.held.is_some()) + whole + self.input.backlog()
    }

    forward!(input: visit_deadlines);
}
