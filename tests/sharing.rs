//! Orders of events that a shared flux or a publisher's buffer must survive.

use creditflow::testkit::{Script, outcome, run, values};
use creditflow::{BoxFlux, Error, ErrorKind, Flux, Share, SubmissionPublisher};
use futures::Stream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

/// A task that the test polls, and that counts how often it is woken.
#[derive(Default)]
struct Task(AtomicUsize);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

impl Task {
    fn poll<T>(self: &Arc<Self>, flux: &mut BoxFlux<'_, T, Error>) -> Poll<Option<T>> {
        let waker = Waker::from(self.clone());
        Pin::new(flux).poll_next(&mut Context::from_waker(&waker)).map(|x| x.map(Result::unwrap))
    }

    fn wakes(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

#[test]
fn items_come_before_the_panic_of_a_shared_flux() {
    let crashing = Flux::iter(1..=10).inspect(|x| assert!(*x <= 3));
    let hub = crashing.share(Share::default().replay(2));
    let (first, second) = (outcome(hub.flux()), outcome(hub.flux()));
    assert_eq!((first.0, first.1.unwrap_err().kind()), (vec![1, 2, 3], ErrorKind::Panic));
    assert_eq!((second.0, second.1.unwrap_err().kind()), (vec![2, 3], ErrorKind::Panic));
}

#[test]
fn a_replay_that_fills_a_newcomers_buffer_does_not_stall_the_hub() {
    let hub = Flux::iter(1..=3).share(Share::default().buffer(1).replay(1));
    let task = Arc::<Task>::default();
    let (mut fast, mut slow) = (hub.flux().boxed(), hub.flux().boxed());
    assert_eq!(task.poll(&mut fast), Poll::Ready(Some(1)));
    assert_eq!(task.poll(&mut fast), Poll::Pending);
    // The hub is granted the room that it waited for, and the newcomer's replay takes it away.
    assert_eq!(task.poll(&mut slow), Poll::Ready(Some(1)));
    let mut late = hub.flux().boxed();
    assert_eq!(task.poll(&mut fast), Poll::Pending);
    assert_eq!(task.poll(&mut late), Poll::Ready(Some(1)));
    assert_eq!(task.poll(&mut fast), Poll::Ready(Some(2)));
}

#[test]
fn readers_that_meet_at_an_idle_upstream_do_not_keep_waking_each_other() {
    let (first_task, second_task) = (Arc::<Task>::default(), Arc::<Task>::default());
    let second = Arc::new(Mutex::new(None));
    // The second reader comes by while the first polls upstream, as it could on another thread.
    let (visitor, task, script) = (second.clone(), second_task.clone(), Script::<u8>::new());
    let upstream = script.flux().inspect_demand(move |_| {
        assert!(task.poll(visitor.lock().unwrap().as_mut().unwrap()).is_pending());
    });
    let hub = upstream.share(Share::default());
    *second.lock().unwrap() = Some(hub.flux().boxed());
    let mut first = hub.flux().boxed();
    assert!(first_task.poll(&mut first).is_pending());
    assert_eq!((first_task.wakes(), second_task.wakes()), (0, 1));
    second.lock().unwrap().take();
}

#[test]
fn a_clone_that_panics_gives_its_permit_back() {
    #[derive(Debug, PartialEq)]
    struct Brittle(bool);
    impl Clone for Brittle {
        fn clone(&self) -> Self {
            assert!(!self.0);
            Self(false)
        }
    }
    let publisher = SubmissionPublisher::with_capacity(1);
    let (first, _second) = (publisher.flux(), publisher.flux());
    let permit = run(publisher.reserve()).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| permit.submit(Brittle(true)))).is_err());
    publisher.offer(Brittle(false)).unwrap();
    publisher.close();
    assert_eq!(values(first), [Brittle(false)]);
}
