//! A future that an operator watches beside its input.

use crate::operator::prelude::*;
use crate::operator::time_slice::TimeSlice;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

pub struct SignalFuture<Fut> {
    future: Option<Pin<Box<Fut>>>,
    /// In a run the future is polled only when woken, which costs each item one load.
    woken: Option<Arc<Woken>>,
    slice: TimeSlice,
}

struct Woken {
    flag: AtomicBool,
    task: Waker,
}

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        // A run that misses this store is followed by a poll for the wake.
        self.flag.store(true, Ordering::Relaxed);
        self.task.wake_by_ref();
    }
}

impl<Fut: Future> SignalFuture<Fut> {
    pub fn new(future: Fut) -> Self {
        Self { future: Some(Box::pin(future)), woken: None, slice: TimeSlice::TIGHT }
    }

    #[inline]
    pub fn has_fired(&self) -> bool {
        self.future.is_none()
    }

    /// Says whether it has fired.
    #[inline]
    pub fn poll(&mut self, cx: &mut Context<'_>) -> bool {
        self.future.take_if(|future| future.as_mut().poll(cx).is_ready());
        self.has_fired()
    }

    /// A single poll of `input`, in slices of time. `None` means that the signal has fired.
    #[inline]
    pub fn forward<'c, S: Source>(
        &mut self,
        mut input: Pin<&mut Input<S, S::Error>>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Option<Polled<'c, S>> {
        (!self.poll(cx))
            .then(|| self.slice.poll(cx, credit, |cx| input.as_mut().forward(cx, credit)))
    }

    /// A run of `input`, which stops at the item after which the signal fires, and gives `None`.
    #[inline]
    pub fn forward_run<S: Source>(
        &mut self,
        mut input: Pin<&mut Input<S, S::Error>>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(S::Item) -> bool,
    ) -> Option<Run<S::Error>> {
        self.future.as_ref()?;
        self.woken.take_if(|woken| !woken.task.will_wake(cx.waker()));
        let new = || Arc::new(Woken { flag: AtomicBool::new(false), task: cx.waker().clone() });
        let woken = &*self.woken.get_or_insert_with(new);
        loop {
            woken.flag.store(false, Ordering::Relaxed);
            let waker = Waker::from(woken.clone());
            if self.future.as_mut()?.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() {
                self.future = None;
                return None;
            }
            let (flag, mut is_paused) = (&woken.flag, false);
            let run = self.slice.poll(cx, credit, |cx| {
                let mut goes_on = true;
                let mut watched = inlined(
                    #[inline(always)]
                    |item| {
                        goes_on = each(item);
                        goes_on && !flag.load(Ordering::Relaxed)
                    },
                );
                let run = input.as_mut().forward_run(cx, credit, &mut watched);
                is_paused = !goes_on;
                run
            });
            if is_paused || !matches!(run, Run::Paused) {
                return Some(run);
            }
            if credit.spend(cx).is_pending() {
                return Some(Run::Waiting);
            }
        }
    }
}
