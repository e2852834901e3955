use super::probe::Probe;
use crate::core::{BoxError, Credit, Error, Signal, Source, UNBOUNDED};
use crate::flux::{BoxFlux, Flux};
use crate::rt::timeout;
use crate::testkit::{VirtualTime, ms};
use std::fmt::{self, Debug};
use std::pin::Pin;
use std::task::{Context, Poll};

type In = BoxFlux<'static, u32, Error>;
pub(super) type Out = BoxFlux<'static, String, Error>;

/// Checks an operator against the laws, on virtual time. This crate's own pass the same checks.
///
/// ```
/// use creditflow::testkit::Laws;
///
/// Laws::of(|numbers, _| numbers.chunks(4)).shows(12).reads(4).check().unwrap();
///
/// let broken = Laws::of(|numbers, _| numbers.on_backpressure_drop()).check().unwrap_err();
/// assert_eq!(broken.rule, "7");
/// ```
#[must_use = "nothing is checked until `check` is called"]
pub struct Laws {
    pub(super) build: Box<dyn Fn(In, VirtualTime) -> Out>,
    pub(super) shows: Option<usize>,
    pub(super) reads: Option<usize>,
    pub(super) lossy: bool,
    pub(super) needs_completion: bool,
    pub(super) own_end: bool,
    pub(super) input_waits: bool,
    pub(super) opaque: bool,
    pub(super) bridged: bool,
    pub(super) ends_grace: bool,
    pub(super) own_window: bool,
    pub(super) uncounted: bool,
}

macro_rules! exceptions {
    ($($(#[$doc:meta])+ $name:ident)*) => {$(
        $(#[$doc])+
        pub fn $name(self) -> Self {
            Self { $name: true, ..self }
        }
    )*};
}

impl Laws {
    /// The operator that `apply` puts behind a flux of numbers. It gets the executor to spawn on.
    pub fn of<S>(apply: impl Fn(In, VirtualTime) -> Flux<S> + 'static) -> Self
    where
        S: Source<Item: Debug, Error: Into<BoxError>> + Send + 'static,
    {
        let build =
            move |input, time| apply(input, time).map(|item| format!("{item:?}")).erase().boxed();
        Self {
            build: Box::new(build),
            shows: None,
            reads: None,
            lossy: false,
            needs_completion: false,
            own_end: false,
            input_waits: false,
            opaque: false,
            bridged: false,
            ends_grace: false,
            own_window: false,
            uncounted: false,
        }
    }

    /// The demand that an idle source must see behind `request(3)`. Unless set, any will do.
    pub fn shows(self, demand: usize) -> Self {
        Self { shows: Some(demand), ..self }
    }

    /// The most that it may take from a ready source behind `request(1)`. Unless set, it must stop
    /// within a few windows, if it is not [lossy](Self::lossy).
    pub fn reads(self, items: usize) -> Self {
        Self { reads: Some(items), ..self }
    }

    exceptions! {
        /// Its name or policy says that it drops items when the consumer is slow.
        lossy
        /// What it emits depends on a completion, so an error does not bring it out.
        needs_completion
        /// It may end before its input does, or replace its input's error.
        own_end
        /// It has something ahead of its input, or reads that only from the first demand on.
        input_waits
        /// Its input is a plain stream to it, which sees no credit.
        opaque
        /// Its input is behind the push traits, which carry only requests and a cancel.
        bridged
        /// It merges, shares or recovers, so the grace of a stop upstream does not pass it.
        ends_grace
        /// It sets the window, or starts a new chain.
        own_window
        /// It holds items inside an async body or a plain stream, where a stop cannot count them.
        uncounted
    }

    pub(super) fn behind(&self, probe: &Probe, time: &VirtualTime) -> Out {
        (self.build)(probe.flux(), time.clone())
    }

    /// The items and the end, on a clock of its own.
    pub(super) fn outcome(&self, probe: &Probe) -> (Vec<String>, Result<(), Error>) {
        let time = VirtualTime::new();
        let (items, end) = request_for(&time, self.behind(probe, &time), UNBOUNDED, 100_000);
        (items, end.expect("it never ended"))
    }
}

impl Debug for Laws {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Laws")
            .field("shows", &self.shows)
            .field("reads", &self.reads)
            .finish_non_exhaustive()
    }
}

/// Lets `requested` items through, and after that polls only with no demand.
struct Requested(Out, usize);

impl Source for Requested {
    type Item = String;
    type Error = Error;

    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Poll<Signal<'c, String, Error>> {
        let credit = credit.with_demand(self.1);
        let polled = Pin::new(&mut self.0).poll_signal(cx, credit);
        self.1 -= usize::from(matches!(polled, Poll::Ready(Signal::Next(..))));
        polled
    }
}

/// The items, and the end if it came within `millis`.
pub(super) fn request_for(
    time: &VirtualTime,
    flux: Out,
    requested: usize,
    millis: u64,
) -> (Vec<String>, Option<Result<(), Error>>) {
    let mut items = Vec::new();
    // A terminal on its own reads in runs, which a wrapper would turn into single polls.
    let flux = if requested == UNBOUNDED {
        flux
    } else {
        Flux::from_source(Requested(flux, requested)).boxed()
    };
    let all = flux.fold((), |(), item| items.push(item));
    let end = time.block_on(timeout(ms(millis), all)).ok();
    (items, end)
}
