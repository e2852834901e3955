//! What the types promise: which traits they have, and that a chain keeps its error type.

use creditflow::testkit::{VirtualTime, ms};
use creditflow::*;
use std::cell::Cell;
use std::convert::Infallible;
use std::fmt::{self, Debug};
use std::future::pending;
use std::io;

/// It fails by not compiling. `Cell` is `Send` and not `Sync`, which must be enough for a queue.
const _: fn() = || {
    fn shared<T: Send + Sync + Unpin + Debug>() {}
    fn sent<T: Send + Unpin + Debug>() {}
    shared::<(Error, ErrorKind, Abandoned, Overflow, Refusal, Ending, Share, Retry)>();
    shared::<(Limiter, Ticket, Meter, Reading, Dispatcher, Registration, rt::Threads)>();
    shared::<(Emitter<Cell<u8>>, Permit<Cell<u8>>, Permits<Cell<u8>>, SubmitError<u8>)>();
    shared::<(Hub<u8>, SubmissionPublisher<u8>, Var<u8>, Derived<u8>, FluxPublisher<u8>)>();
    shared::<(BoxFlux<'static, Cell<u8>, Error>, BoxMono<'static, Cell<u8>, Error>)>();
    shared::<(Cached<u8>, OnDemand<u8>, Partitions<u8, u64>)>();
    sent::<(Flux<Reader<Cell<u8>>>, Flux<Inlet<Cell<u8>>>, Sleep, rt::Alarm, rt::Spawned<u8>)>();
};

#[derive(Debug, PartialEq)]
struct Rejected(u32);

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} was rejected", self.0)
    }
}

impl std::error::Error for Rejected {}

#[derive(Debug)]
enum JobError {
    Rejected(Rejected),
    Flow(Error),
    Io(io::Error),
}

impl From<Error> for JobError {
    fn from(error: Error) -> Self {
        Self::Flow(error)
    }
}

impl From<io::Error> for JobError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// The error of a chain whose item 3 is rejected at `stage`, or comes too late at stage 0.
macro_rules! error_of {
    ($error:ty, $wrap:expr, $stage:expr) => {{
        let (time, stage) = (VirtualTime::new(), $stage);
        let check = move |at: u8, x: u32| -> Result<u32, $error> {
            if (at, x) == (stage, 3) { Err($wrap(Rejected(x))) } else { Ok(x) }
        };
        let chain = Flux::iter(0..9)
            .fallible::<$error>()
            .try_then(move |x| async move {
                sleep(ms(if (stage, x) == (0, 3) { 99 } else { 1 })).await;
                check(1, check(9, x)?)
            })
            .timeout(ms(10))
            .run_on(time.clone())
            .try_spawn_ordered(2, time.clone(), move |x| async move { check(2, check(9, x)?) })
            .spawn_ordered(2, time.clone(), |x| async move { x })
            .group_by(2, |x| x % 2, |_, group| group)
            .try_map(move |x| Ok(check(3, x)?.to_string()))
            .stop_on(pending::<()>(), ms(10));
        #[cfg(feature = "io")]
        let written = chain.write_to(futures::io::sink());
        #[cfg(not(feature = "io"))]
        let written = chain.for_each(|_| async {});
        let error: $error = time.block_on(written).unwrap_err();
        error
    }};
}

#[test]
fn an_anyhow_error_keeps_its_cause() {
    for stage in 1..=3 {
        let error =
            error_of!(anyhow::Error, |e| anyhow::Error::new(e).context("in the job"), stage);
        assert_eq!(error.to_string(), "in the job");
        assert_eq!(error.downcast_ref(), Some(&Rejected(3)));
    }
    let error = error_of!(anyhow::Error, anyhow::Error::new, 0);
    assert_eq!(error.downcast_ref::<Error>().unwrap().kind(), ErrorKind::Timeout);
}

#[test]
fn an_enum_keeps_its_variant() {
    let describe = |error| match error {
        JobError::Rejected(rejected) => rejected.to_string(),
        JobError::Flow(error) => format!("{:?}", error.kind()),
        JobError::Io(error) => error.to_string(),
    };
    for stage in 1..=3 {
        assert_eq!(describe(error_of!(JobError, JobError::Rejected, stage)), "3 was rejected");
    }
    assert_eq!(describe(error_of!(JobError, JobError::Rejected, 0)), "Timeout");
}

#[test]
fn an_io_error_keeps_its_kind_and_cause() {
    let denied = |cause| io::Error::new(io::ErrorKind::PermissionDenied, cause);
    for stage in 1..=3 {
        let error = error_of!(io::Error, denied, stage);
        assert_eq!(error.kind(), io::ErrorKind::PermissionDenied);
        assert_eq!(error.get_ref().unwrap().downcast_ref(), Some(&Rejected(3)));
    }
    assert_eq!(error_of!(io::Error, denied, 0).kind(), io::ErrorKind::TimedOut);
}

#[test]
fn a_chain_that_cannot_fail_gets_the_error_of_the_crate() {
    let never: BoxFlux<'_, u8, Infallible> = Flux::never().boxed();
    let error: Error = testkit::run(never.timeout(ms(1)).count()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Timeout);
}
