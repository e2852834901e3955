//! Compares what left each stage with what entered it.

use crate::ends::Receipts;
use crate::ledger::{End, Label, Record, Shared};
use creditflow::{ErrorKind, Overflow};

/// An item is counted at each stage that it meets.
#[derive(Debug, Default)]
pub struct Totals {
    pub graphs: u64,
    pub delivered: usize,
    pub handed_back: usize,
    pub counted_as_dropped: u64,
    /// Dropped by a cancel, a failure or a shutdown.
    pub cut_off: usize,
    pub destroyed: u64,
    pub in_runs: u64,
    pub clean_stops: u64,
    pub failed_stops: u64,
    /// Accepted, and not delivered by a stop that failed.
    pub abandoned: usize,
    /// Found finished when a terminal returned.
    pub releases_awaited: usize,
}

/// What a stage promises about one output.
#[derive(Clone, Copy, Debug, Default)]
pub struct Promise {
    pub reorders: bool,
    /// An error drops the work in flight, as in a merge.
    pub fails_fast: bool,
    /// Its executor will be shut down.
    pub mortal: bool,
    /// It joins a hub at its first poll, and so may miss the start, or all of it.
    pub late: bool,
}

pub enum Stage {
    Pipe {
        inputs: Vec<usize>,
        output: usize,
        promise: Promise,
    },
    /// A `Var`, whose reader may skip any item but the last.
    Latest {
        input: usize,
        output: usize,
    },
    Buffer {
        inputs: Vec<usize>,
        outputs: Vec<(usize, Overflow)>,
        receipts: Shared<Receipts>,
    },
}

macro_rules! ensure {
    ($holds:expr, $($why:tt)*) => {
        if !$holds {
            return Err(format!($($why)*));
        }
    };
}
pub(crate) use ensure;

fn places(labels: &[Label], edge: usize) -> Vec<usize> {
    labels.iter().filter(|label| label.0 == edge).map(|label| label.1).collect()
}

impl Stage {
    pub fn audit(&self, edges: &[Record], totals: &mut Totals) -> Result<(), String> {
        match self {
            Self::Pipe { inputs, output, promise } => {
                pipe(edges, inputs, *output, *promise, totals)
            }
            Self::Latest { input, output } => latest(edges, *input, *output, totals),
            Self::Buffer { inputs, outputs, receipts } => {
                buffer(edges, inputs, outputs, &receipts.lock().unwrap(), totals)
            }
        }
    }
}

fn pipe(
    edges: &[Record],
    inputs: &[usize],
    output: usize,
    promise: Promise,
    totals: &mut Totals,
) -> Result<(), String> {
    let Record { seen, end } = &edges[output];
    let excused = *end == End::Failed(ErrorKind::Aborted) && (promise.mortal || promise.late);
    let ends: Vec<_> = inputs.iter().map(|input| edges[*input].end).collect();
    let is_whole = match *end {
        End::Completed => {
            ensure!(ends.iter().all(|end| *end == End::Completed), "edge {output} completed early");
            true
        }
        End::Failed(kind) if !excused => {
            let is_cause = |cause: &End| {
                cause == end
                    || kind == ErrorKind::Panic && matches!(cause, End::Unwound | End::Dropped)
            };
            ensure!(ends.iter().any(is_cause), "edge {output} failed with no cause");
            !promise.fails_fast
        }
        _ => false,
    };
    for &input in inputs {
        let (mut got, sent) = (places(seen, input), edges[input].seen.len());
        if promise.reorders {
            got.sort_unstable();
        }
        ensure!(got.is_sorted_by(|a, b| a < b), "edge {output} repeats or reorders: {got:?}");
        let missed = if promise.late { got.first().copied().unwrap_or(sent) } else { 0 };
        let has_gap = got.last().is_some_and(|last| last + 1 != missed + got.len());
        ensure!(!has_gap || promise.reorders, "edge {output} has a gap: {got:?}");
        let lost = sent - missed - got.len();
        ensure!(lost == 0 || !is_whole, "edge {output} lost {lost} items of edge {input}");
        totals.delivered += got.len();
        totals.cut_off += lost;
    }
    Ok(())
}

fn latest(
    edges: &[Record],
    input: usize,
    output: usize,
    totals: &mut Totals,
) -> Result<(), String> {
    let (got, last) = (places(&edges[output].seen, input), edges[input].seen.len().checked_sub(1));
    ensure!(got.is_sorted_by(|a, b| a < b), "edge {output} repeats or reorders: {got:?}");
    let is_whole = edges[output].end == End::Completed;
    ensure!(!is_whole || got.last().copied() == last, "edge {output} missed the last value");
    totals.delivered += got.len();
    Ok(())
}

fn buffer(
    edges: &[Record],
    inputs: &[usize],
    outputs: &[(usize, Overflow)],
    receipts: &Receipts,
    totals: &mut Totals,
) -> Result<(), String> {
    for &input in inputs {
        let answered =
            places(&receipts.accepted, input).len() + places(&receipts.handed_back, input).len();
        // A producer that is shut down in a `submit` takes that one item with it.
        let (sent, end) = (edges[input].seen.len(), edges[input].end);
        let in_hand = sent - answered;
        ensure!(
            in_hand <= usize::from(matches!(end, End::Cancelled | End::Dropped)),
            "edge {input} lacks an answer"
        );
        totals.cut_off += in_hand;
    }
    let (mut missing, mut all_known) = (0, true);
    for &(output, overflow) in outputs {
        let Record { seen, end } = &edges[output];
        let is_lossy = matches!(overflow, Overflow::DropOldest | Overflow::DropNewest);
        for &input in inputs {
            let (got, accepted) = (places(seen, input), places(&receipts.accepted, input));
            let mut rest = accepted.iter();
            let in_order = got.iter().all(|place| rest.any(|other| other == place));
            ensure!(in_order, "edge {output} got {got:?} of {accepted:?}");
            ensure!(is_lossy || accepted.starts_with(&got), "edge {output} has a gap: {got:?}");
        }
        let is_whole = match end {
            End::Completed => true,
            End::Failed(ErrorKind::Overflow) if overflow == Overflow::Fail => false,
            End::Failed(kind) => {
                let has_cause = receipts.failed || receipts.aborted || *kind == ErrorKind::Aborted;
                ensure!(has_cause, "edge {output} failed with no cause");
                !receipts.aborted
            }
            _ => false,
        };
        let lost = receipts.accepted.len() - seen.len();
        match (is_whole, is_lossy) {
            (true, true) => missing += lost as u64,
            (true, false) => ensure!(lost == 0, "edge {output} lost {lost} accepted items"),
            (false, true) => all_known = false,
            (false, false) => totals.cut_off += lost,
        }
        totals.delivered += seen.len();
    }
    let dropped = receipts.dropped;
    let adds_up = if all_known { missing == dropped } else { missing <= dropped };
    ensure!(adds_up, "edges {outputs:?} miss {missing} items, and {dropped} count as dropped");
    totals.handed_back += receipts.handed_back.len();
    totals.counted_as_dropped += dropped;
    Ok(())
}
