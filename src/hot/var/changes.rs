//! The source behind the flux of a variable.

use super::cell::{News, Seen, Stamped, VarCell};
use crate::operator::prelude::*;
use std::convert::Infallible;
use std::sync::Arc;

/// Emits a function of some variables whenever one of them has changed.
pub struct Changes<F> {
    cells: Vec<(Arc<VarCell>, Seen)>,
    compute: F,
    /// Empty between polls. It is kept for its allocation.
    values: Vec<(usize, Stamped)>,
    is_stopped: bool,
}

impl<F> Changes<F> {
    pub fn new(cells: impl Iterator<Item = Arc<VarCell>>, compute: F) -> Self {
        let cells = cells.map(|cell| (cell, Seen::default())).collect();
        Self { cells, compute, values: Vec::new(), is_stopped: false }
    }
}

impl<F> Unpin for Changes<F> {}

impl<T, F: Fn(&[(usize, Stamped)]) -> T> Source for Changes<F> {
    type Item = T;
    type Error = Infallible;

    fn poll_signal<'c>(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let this = self.get_mut();
        if this.is_stopped {
            return Poll::Ready(Signal::Complete);
        }
        let (mut has_changed, mut is_open) = (false, false);
        for (cell, seen) in &mut this.cells {
            match cell.watch(seen, Some(cx.waker().clone())) {
                News::Changed => has_changed = true,
                News::None => is_open = true,
                News::Closed => {}
            }
        }
        if !has_changed {
            let goes_on = is_open && !credit.is_draining();
            return if goes_on { Poll::Pending } else { Poll::Ready(Signal::Complete) };
        }
        let Some(token) = credit.token() else { return Poll::Pending };
        // Under a stop, the newest value is the last.
        this.is_stopped = credit.is_draining();
        let values = this.cells.iter_mut();
        this.values.clear();
        this.values.extend(values.map(|(cell, seen)| (Arc::as_ptr(cell).addr(), cell.see(seen))));
        let item = (this.compute)(&this.values);
        this.values.clear();
        Poll::Ready(Signal::Next(item, token))
    }

    fn backlog(&self) -> usize {
        let mut cells = self.cells.iter();
        usize::from(!self.is_stopped && cells.any(|(cell, seen)| cell.has_changed(seen)))
    }
}

impl<F> Drop for Changes<F> {
    fn drop(&mut self) {
        for (cell, seen) in &mut self.cells {
            cell.watch(seen, None);
        }
    }
}
