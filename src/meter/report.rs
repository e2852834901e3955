//! The table of a chain's stages.

use super::gauge::{Gauge, Meter, weight};
use crate::core::UNBOUNDED;
use crate::core::sync::Lock;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// The name of the last row, which stands for all that follows the last meter.
const CONSUMER: &str = "(consumer)";

/// The named meters of one chain. Clones are the same set, and any thread can ask for a report.
///
/// Each meter ends a stage, which takes its name. Put one after each step that may be slow.
///
/// ```
/// use creditflow::{testkit::*, *};
/// let meters = Meters::new();
/// let job = Flux::iter(0..400)
///     .meter(&meters.named("read"))
///     .map_ordered(4, |_| sleep(ms(20)))
///     .meter(&meters.named("fetch"))
///     .for_each(|()| sleep(ms(1)));
/// run(job).unwrap();
/// println!("{}", meters.report());
/// assert_eq!(meters.report().slowest().unwrap().name, "fetch");
/// ```
#[derive(Clone, Default)]
pub struct Meters(Arc<Lock<Vec<(String, Meter)>>>);

impl Meters {
    /// A set with no meters.
    pub fn new() -> Self {
        Self::default()
    }

    /// The meter of this name. A new name goes last, so name them from upstream to downstream.
    pub fn named(&self, name: &str) -> Meter {
        let mut meters = self.0.lock();
        let index = meters.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
            meters.push((name.into(), Meter::new()));
            meters.len() - 1
        });
        meters[index].1.clone()
    }

    /// How each stage is doing now, or was doing when the chain ended. Print it for a table.
    pub fn report(&self) -> Report {
        let meters = self.0.lock().clone();
        let mut gauges: Vec<_> = meters.iter().map(|(_, meter)| meter.up_to_now()).collect();
        // All stages are judged over the same time, also one that has ended before the others.
        let start = gauges.iter().filter_map(|gauge| gauge.started).min();
        let end = gauges.iter().filter_map(|gauge| gauge.counted).max();
        let mut span = 0.0;
        if let (Some(start), Some(end)) = (start, end) {
            gauges.iter_mut().for_each(|gauge| gauge.advance(end));
            span = weight(end - start);
        }

        let (mut stages, mut starved) = (Vec::new(), 0.0);
        for ((name, _), gauge) in meters.into_iter().zip(&gauges) {
            let output = Shares::of(gauge, span);
            stages.push(Stage {
                name,
                items: gauge.total.items,
                rate: output.rate,
                starved,
                blocked: output.blocked,
                // What it adds to the wait for an item. A stage that reads ahead hides the wait
                // before it, and then its calls tell more.
                busy: (output.starved - starved).max(output.calling),
                calls: gauge.calls.map(|in_flight| (in_flight.calls, in_flight.limit.get())),
            });
            starved = output.starved;
        }
        if let Some(&Stage { items, rate, blocked: busy, .. }) = stages.last() {
            let name = CONSUMER.into();
            stages.push(Stage { name, items, rate, starved, blocked: 0.0, busy, calls: None });
        }
        Report { stages, stalled_for: gauges.last().and_then(Gauge::stall) }
    }
}

impl fmt::Debug for Meters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let meters = self.0.lock().clone();
        f.debug_map().entries(meters).finish()
    }
}

/// One meter's recent rate, and its recent times as shares of the whole.
struct Shares {
    rate: f64,
    starved: f64,
    blocked: f64,
    calling: f64,
}

impl Shares {
    fn of(gauge: &Gauge, span: f64) -> Self {
        // In a stall, what came before it says nothing about the cause.
        let (sums, span) = gauge.stall().map_or((gauge.recent, span), |_| (gauge.present(), 1.0));
        let per = |sum: f64, time: f64| if time > 0.0 { sum / time } else { 0.0 };
        let share = |sum| per(sum, sums.live.max(span));
        Self {
            rate: per(sums.items, span),
            starved: share(sums.starved),
            blocked: share(sums.blocked),
            calling: share(sums.calling),
        }
    }
}

/// The stages of a chain at one moment. It prints as a table. See [`Meters`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[must_use]
pub struct Report {
    /// One for each meter, and then `(consumer)` for all that follows the last.
    pub stages: Vec<Stage>,
    /// How long no item has passed the last meter, if that is over twice as long as ever before,
    /// and over 100 ms.
    pub stalled_for: Option<Duration>,
}

/// The steps between one meter and the next.
///
/// The rate and the shares of time (0 to 1) are mostly those of the last 10 seconds. Where items
/// have stalled, they are those of the stall alone.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stage {
    /// The name of the meter at its end.
    pub name: String,
    /// How many items have left it in all.
    pub items: u64,
    /// How many leave it in a second.
    pub rate: f64,
    /// The share of time in which it waited for the stage before.
    pub starved: f64,
    /// The share of time in which the stage after it took no item.
    pub blocked: f64,
    /// The share of time in which it was itself the cause of a wait, or the share of its call limit
    /// that it used, whichever is larger.
    pub busy: f64,
    /// The calls in flight and their limit, of its last step that makes calls.
    pub calls: Option<(usize, usize)>,
}

impl Report {
    /// The busiest stage, if any time has passed. Of equals it is the last, which holds up the others.
    pub fn slowest(&self) -> Option<&Stage> {
        let busy = self.stages.iter().filter(|stage| stage.busy > 0.0);
        busy.max_by(|a, b| a.busy.total_cmp(&b.busy))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.stages.iter().map(|stage| stage.name.chars().count()).fold(5, usize::max);
        write!(f, "{:width$}      items    items/s  starved  blocked  busy    calls", "stage")?;
        for stage in &self.stages {
            let Stage { name, items, rate, .. } = stage;
            let [starved, blocked, busy] =
                [stage.starved, stage.blocked, stage.busy].map(|x| x * 100.0);
            let calls = stage.calls.map_or("-".into(), |(calls, limit)| match limit {
                UNBOUNDED => calls.to_string(),
                _ => format!("{calls}/{limit}"),
            });
            write!(f, "\n{name:width$} {items:10} {rate:10.1} ")?;
            write!(f, "{starved:7.0}% {blocked:7.0}% {busy:4.0}% {calls:>8}")?;
            if self.slowest().is_some_and(|slowest| std::ptr::eq(slowest, stage)) {
                match self.stalled_for {
                    Some(time) => write!(f, "  <- stalled for {:.1} s", time.as_secs_f64())?,
                    None => write!(f, "  <- slowest")?,
                }
            }
        }
        Ok(())
    }
}
