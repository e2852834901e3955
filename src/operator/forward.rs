//! The parts of `Source` that most engines hand to their input.

/// Writes the named methods of `Source` as calls on one pinned field.
macro_rules! forward {
    ($field:ident: $($method:ident),+) => { $(forward!(@$method $field);)+ };
    (@poll_cancel $field:ident) => {
        #[inline]
        fn poll_cancel(self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
            self.project().$field.poll_cancel(cx, credit)
        }
    };
    (@backlog $field:ident) => {
        fn backlog(&self) -> usize {
            self.$field.backlog()
        }
    };
    (@accepts_nothing $field:ident) => {
        fn accepts_nothing(&self) -> bool {
            self.$field.accepts_nothing()
        }
    };
    (@visit_deadlines $field:ident) => {
        #[inline]
        fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<Self::Error> {
            self.project().$field.visit_deadlines(visit)
        }
    };
}

/// The body of a poll for an engine that may end while some of its inputs are live. It keeps the end
/// that `$advance` gives in its field `end`, until its own `poll_cancel` is ready.
macro_rules! cancel_at_end {
    ($this:ident, $cx:ident, $credit:ident, $advance:expr) => {{
        if $this.end.is_none() {
            match Answer::into_end($advance) {
                Ok(end) => *$this.as_mut().project().end = Some(end),
                Err(answer) => return answer,
            }
        }
        if $this.as_mut().poll_cancel($cx, $credit).is_pending() {
            $credit.budget().mark(Mark::CleaningUp);
            return Answer::waiting();
        }
        Answer::ended($this.project().end.take().unwrap_or(Ok(())))
    }};
}
