use crate::{assert_caught, hasty};
use creditflow::testkit::ms;
use creditflow::{Credit, Flux, Signal, Source};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    NeverWakes,
    NeverCompletes,
    OverflowsDemand,
    DiscardsWhenClosed,
    KeepsFirstWaker,
    Spins,
}

/// Each item is made by another thread, which takes a while.
struct Slow {
    flaw: Flaw,
    left: usize,
    job: Option<Arc<Mutex<(bool, Waker)>>>,
}

impl Source for Slow {
    type Item = ();
    type Error = ();

    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, (), ()>> {
        let flaw = self.flaw;
        if self.left == 0 {
            return if flaw == Flaw::NeverCompletes {
                Poll::Pending
            } else {
                Signal::Complete.into()
            };
        }
        if flaw == Flaw::OverflowsDemand {
            credit.demand().checked_add(1).unwrap();
        }
        let Some(token) = credit.token() else {
            self.left -= usize::from(flaw == Flaw::DiscardsWhenClosed);
            if flaw == Flaw::Spins {
                cx.waker().wake_by_ref();
            }
            return Poll::Pending;
        };
        let Some(job) = self.job.clone() else {
            let job = self.job.insert(Arc::new(Mutex::new((false, cx.waker().clone())))).clone();
            std::thread::spawn(move || {
                std::thread::sleep(ms(5));
                let mut job = job.lock().unwrap();
                job.0 = true;
                if flaw != Flaw::NeverWakes {
                    job.1.wake_by_ref();
                }
            });
            return Poll::Pending;
        };
        let mut job = job.lock().unwrap();
        if job.0 {
            (self.left, self.job) = (self.left - 1, None);
            return Signal::Next((), token).into();
        }
        if flaw != Flaw::KeepsFirstWaker {
            job.1 = cx.waker().clone();
        }
        Poll::Pending
    }
}

#[test]
fn each_flaw_is_caught_under_its_rule() {
    let cases = [
        (Flaw::None, None),
        (Flaw::NeverWakes, Some("3.8")),
        (Flaw::NeverCompletes, Some("1.5")),
        (Flaw::OverflowsDemand, Some("3.17")),
        (Flaw::DiscardsWhenClosed, Some("closed polls")),
        (Flaw::KeepsFirstWaker, Some("newest waker")),
        (Flaw::Spins, Some("rest")),
    ];
    assert_caught(&cases, |flaw| hasty().source(move |left| Slow { flaw, left, job: None }));
}

#[test]
fn a_swallowed_error_is_caught() {
    let swallowing = || Flux::error("no").on_error_return(1);
    let violation = hasty().failing_source(swallowing).unwrap_err();
    assert_eq!(violation.to_string(), "rule 1.4: expected an error, got the completion");
}
