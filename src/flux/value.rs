//! The type itself.

use crate::core::WINDOW;
use crate::operator::input::deadlines;
use crate::operator::prelude::*;
use crate::operator::root::LoopBudget;
use futures_core::{FusedStream, Stream};
use std::fmt;

pin_project! {
    /// Any number of items, and then a completion or an error.
    ///
    /// A `Flux` is a [`Stream`] of `Result`s that also carries demand to its source. Its own methods
    /// work on the items and keep that demand. A `StreamExt` method that it does not shadow sees
    /// `Result`s and shows unbounded demand, and so does any method called on a `Pin<&mut Flux>`:
    /// use [`boxed`](Self::boxed) or [`by_ref`](Self::by_ref) in place of pinning.
    ///
    /// It does nothing until it is polled, is used once, and is cancelled by dropping it. To name
    /// its type, write `Flux<impl Source<Item = T, Error = E>>` or [`BoxFlux`]. In a function
    /// that takes a reference and does not keep it, add `+ use<>` to the `impl`.
    ///
    /// # Methods
    ///
    /// To paste an example that uses `testkit`, turn on the feature of that name.
    ///
    /// | To | Use |
    /// |---|---|
    /// | Make one | [`iter`](Self::iter), [`just`](Self::just), [`empty`](Self::empty), [`never`](Self::never), [`error`](Self::error), [`from_stream`](Self::from_stream), [`from_try_stream`](Self::from_try_stream), [`from_future`](Self::from_future), [`from_try_future`](Self::from_try_future), [`from_blocking_iter`](Self::from_blocking_iter), [`paged`](Self::paged), [`unfold`](Self::unfold), [`generate`](Self::generate), [`interval`](Self::interval), [`defer`](Self::defer), [`channel`](Self::channel), [`from_callback`](Self::from_callback), [`from_source`](Self::from_source) |
    /// | Change items | [`map`](Self::map), [`try_map`](Self::try_map), [`scan`](Self::scan), [`enumerate`](Self::enumerate), [`pairwise`](Self::pairwise), [`timestamp`](Self::timestamp) |
    /// | Keep some | [`filter`](Self::filter), [`filter_map`](Self::filter_map), [`filter_async`](Self::filter_async), [`take`](Self::take), [`take_while`](Self::take_while), [`take_through`](Self::take_through), [`take_last`](Self::take_last), [`take_until`](Self::take_until), [`skip`](Self::skip), [`skip_while`](Self::skip_while), [`skip_last`](Self::skip_last), [`skip_until`](Self::skip_until), [`distinct`](Self::distinct), [`distinct_by_key`](Self::distinct_by_key), [`distinct_until_changed`](Self::distinct_until_changed), [`distinct_until_changed_by_key`](Self::distinct_until_changed_by_key) |
    /// | Call something async | [`then`](Self::then), [`try_then`](Self::try_then), [`map_ordered`](Self::map_ordered), [`try_map_ordered`](Self::try_map_ordered), [`map_unordered`](Self::map_unordered), [`try_map_unordered`](Self::try_map_unordered), [`map_by_key`](Self::map_by_key), [`try_map_by_key`](Self::try_map_by_key), [`expand_unordered`](Self::expand_unordered), [`try_expand_unordered`](Self::try_expand_unordered) |
    /// | Run a job | [`call_ordered`](Self::call_ordered), [`call_unordered`](Self::call_unordered), [`checkpoint`](Self::checkpoint), [`checkpoint_partitions`](Self::checkpoint_partitions), [`just_in_time`](Self::just_in_time) |
    /// | Use more cores | [`run_on`](Self::run_on), [`run_on_or`](Self::run_on_or), [`spawn_ordered`](Self::spawn_ordered), [`try_spawn_ordered`](Self::try_spawn_ordered), [`spawn_unordered`](Self::spawn_unordered), [`try_spawn_unordered`](Self::try_spawn_unordered), [`map_blocking_ordered`](Self::map_blocking_ordered), [`try_map_blocking_ordered`](Self::try_map_blocking_ordered), [`map_blocking_unordered`](Self::map_blocking_unordered), [`try_map_blocking_unordered`](Self::try_map_blocking_unordered) |
    /// | Turn each item into many | [`flat_map`](Self::flat_map), [`flat_map_iter`](Self::flat_map_iter), [`flat_map_ordered`](Self::flat_map_ordered), [`flat_map_unordered`](Self::flat_map_unordered), [`switch_map`](Self::switch_map), [`exhaust_map`](Self::exhaust_map), [`expand`](Self::expand), [`expand_deep`](Self::expand_deep), [`group_by`](Self::group_by) |
    /// | Join two | [`chain`](Self::chain), [`start_with`](Self::start_with), [`switch_if_empty`](Self::switch_if_empty), [`default_if_empty`](Self::default_if_empty), [`merge`](Self::merge), [`merge_sorted`](Self::merge_sorted), [`race`](Self::race), [`zip`](Self::zip), [`combine_latest`](Self::combine_latest), [`with_latest_from`](Self::with_latest_from) |
    /// | Join many | [`concat`](Self::concat), [`merge_all`](Self::merge_all), [`merge_all_sorted_by`](Self::merge_all_sorted_by), [`race_all`](Self::race_all), [`zip_all`](Self::zip_all), [`combine_latest_all`](Self::combine_latest_all) |
    /// | Batch | [`chunks`](Self::chunks), [`chunks_timeout`](Self::chunks_timeout), [`ready_chunks`](Self::ready_chunks), [`chunks_until`](Self::chunks_until), [`chunks_by_key`](Self::chunks_by_key), [`chunks_by_weight`](Self::chunks_by_weight), [`chunks_by_weight_timeout`](Self::chunks_by_weight_timeout), [`sliding`](Self::sliding), [`window`](Self::window), [`window_timeout`](Self::window_timeout) |
    /// | Pace by time | [`rate_limit`](Self::rate_limit), [`delay`](Self::delay), [`delay_each`](Self::delay_each), [`debounce`](Self::debounce), [`sample`](Self::sample), [`throttle_first`](Self::throttle_first), [`throttle_latest`](Self::throttle_latest), [`heartbeat`](Self::heartbeat), [`with_clock`](Self::with_clock) |
    /// | Serve a slow consumer | [`prefetch`](Self::prefetch), [`limit_demand`](Self::limit_demand), [`with_window`](Self::with_window), [`on_backpressure_buffer`](Self::on_backpressure_buffer), [`on_backpressure_drop`](Self::on_backpressure_drop), [`on_backpressure_latest`](Self::on_backpressure_latest), [`conflate`](Self::conflate), [`mark_gaps`](Self::mark_gaps) |
    /// | Time out and try again | [`timeout`](Self::timeout), [`timeout_or`](Self::timeout_or), [`timeout_first`](Self::timeout_first), [`timeout_total`](Self::timeout_total), [`retry`](Self::retry), [`repeat`](Self::repeat) |
    /// | Handle errors | [`fallible`](Self::fallible), [`map_err`](Self::map_err), [`err_into`](Self::err_into), [`on_error_resume`](Self::on_error_resume), [`on_error_return`](Self::on_error_return), [`materialize`](Self::materialize), [`dematerialize`](Self::dematerialize), [`divert_errors`](Self::divert_errors), [`skip_errors`](Self::skip_errors), [`delay_errors`](Self::delay_errors) |
    /// | Clean up and stop | [`finally`](Self::finally), [`finally_async`](Self::finally_async), [`try_finally_async`](Self::try_finally_async), [`using`](Self::using), [`using_async`](Self::using_async), [`try_using_async`](Self::try_using_async), [`stop_on`](Self::stop_on) |
    /// | Look inside | [`inspect`](Self::inspect), [`inspect_err`](Self::inspect_err), [`inspect_complete`](Self::inspect_complete), [`inspect_cancel`](Self::inspect_cancel), [`inspect_demand`](Self::inspect_demand), [`meter`](Self::meter), [`log`](#method.log) |
    /// | Share | [`share`](Self::share), [`share_with`](Self::share_with), [`partition`](Self::partition) |
    /// | Reuse and extend | [`via`](Self::via), [`via_stream`](Self::via_stream), [`step`](Self::step), [`hold`](Self::hold), [`generate_from`](Self::generate_from), [`boxed`](Self::boxed), [`boxed_local`](Self::boxed_local), [`by_ref`](Self::by_ref) |
    /// | Get one value | [`fold`](Self::fold), [`try_fold`](Self::try_fold), [`collect`](Self::collect), [`count`](Self::count), [`any`](Self::any), [`all`](Self::all), [`drain`](Self::drain), [`first`](Self::first), [`last`](Self::last), [`nth`](Self::nth), [`find`](Self::find), [`single`](Self::single), [`reduce`](Self::reduce), [`min`](Self::min), [`max`](Self::max), [`min_by_key`](Self::min_by_key), [`max_by_key`](Self::max_by_key) |
    /// | Consume | [`for_each`](Self::for_each), [`try_for_each`](Self::try_for_each), [`forward`](Self::forward), [`next`](Self::next), [`cursor`](Self::cursor), [`into_blocking_iter`](Self::into_blocking_iter) |
    /// | Use Reactive Streams | [`from_publisher`](Self::from_publisher), [`from_publisher_with_window`](Self::from_publisher_with_window), [`publisher`](Self::publisher), [`into_publisher`](Self::into_publisher), [`subscribe`](Self::subscribe), [`via_processor`](Self::via_processor) |
    /// | Read and write bytes (`io`, `http`) | [`lines`](#method.lines), [`lines_up_to`](#method.lines_up_to), [`line_results`](#method.line_results), [`line_results_up_to`](#method.line_results_up_to), [`frames`](#method.frames), [`frames_up_to`](#method.frames_up_to), [`decode`](#method.decode), [`encode_lines`](#method.encode_lines), [`encode_frames`](#method.encode_frames), [`encode`](#method.encode), [`write_to`](#method.write_to), [`write_to_tokio`](#method.write_to_tokio), [`into_body`](#method.into_body) |
    /// | Write as with `StreamExt` | [`buffered`](Self::buffered), [`buffer_unordered`](Self::buffer_unordered), [`flatten`](Self::flatten), [`flatten_unordered`](Self::flatten_unordered), [`fuse`](Self::fuse), [`unzip`](Self::unzip), [`for_each_concurrent`](Self::for_each_concurrent) |
    /// | Write as with `TryStreamExt` | [`map_ok`](Self::map_ok), [`inspect_ok`](Self::inspect_ok), [`and_then`](Self::and_then), [`or_else`](Self::or_else), [`try_filter`](Self::try_filter), [`try_filter_map`](Self::try_filter_map), [`try_take_while`](Self::try_take_while), [`try_skip_while`](Self::try_skip_while), [`try_buffered`](Self::try_buffered), [`try_buffer_unordered`](Self::try_buffer_unordered), [`try_flatten`](Self::try_flatten), [`try_flatten_unordered`](Self::try_flatten_unordered), [`try_chunks`](Self::try_chunks), [`try_ready_chunks`](Self::try_ready_chunks), [`try_next`](Self::try_next), [`try_collect`](Self::try_collect), [`try_concat`](Self::try_concat), [`try_any`](Self::try_any), [`try_all`](Self::try_all), [`try_for_each_concurrent`](Self::try_for_each_concurrent) |
    #[must_use = "a flux does nothing unless it is consumed"]
    pub struct Flux<S> {
        #[pin]
        source: Option<S>,
        // A source that has ended is kept only for a deadline that binds the consumer.
        has_ended: bool,
        budget: LoopBudget,
        pub(crate) window: usize,
    }
}

impl<S> Flux<S> {
    #[inline]
    fn with(source: Option<S>, window: usize) -> Self {
        Self { has_ended: source.is_none(), source, budget: LoopBudget::NEW, window }
    }

    #[inline]
    pub(crate) fn new(source: S) -> Self {
        Self::with(Some(source), WINDOW)
    }

    pub(crate) fn ended() -> Self {
        Self::with(None, WINDOW)
    }

    /// `None` if the flux has already ended.
    #[inline]
    pub(crate) fn into_source(self) -> Option<S> {
        self.source.filter(|_| !self.has_ended)
    }

    /// Puts an engine around the source.
    #[inline]
    pub(crate) fn wrap<N>(self, engine: impl FnOnce(Option<S>) -> N) -> Flux<N> {
        let window = self.window;
        Flux::with(Some(engine(self.into_source())), window)
    }

    /// Puts an engine around the source. A flux that has ended stays ended.
    #[inline]
    pub(crate) fn lift<N>(self, engine: impl FnOnce(S) -> N) -> Flux<N> {
        let window = self.window;
        Flux::with(self.into_source().map(engine), window)
    }

    #[inline]
    pub(crate) fn in_window(mut self, window: usize) -> Self {
        self.window = window;
        self
    }
}

impl<S: Source> Flux<S> {
    #[inline(always)]
    fn live(self: Pin<&mut Self>) -> Option<Pin<&mut S>> {
        let this = self.project();
        this.source.as_pin_mut().filter(|_| !*this.has_ended)
    }

    #[inline]
    fn set_ended(self: Pin<&mut Self>) {
        let mut this = self.project();
        *this.has_ended = true;
        if !this.source.as_mut().as_pin_mut().is_some_and(|source| deadlines(source).any()) {
            this.source.set(None);
        }
    }

    /// The outermost poll of a caller that takes one item at a time.
    #[inline(always)]
    pub(crate) fn poll_item(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        demand: usize,
    ) -> Poll<Option<Result<S::Item, S::Error>>> {
        let mut this = self.project();
        let Some(source) = this.source.as_mut().as_pin_mut().filter(|_| !*this.has_ended) else {
            return Poll::Ready(None);
        };
        let mut item = None;
        let end = this.budget.next(source, cx, demand, &mut item);
        if let Some(item) = item {
            return Poll::Ready(Some(Ok(item)));
        }
        let end = ready!(end);
        *this.has_ended = true;
        this.source.set(None);
        Poll::Ready(end.err().map(Err))
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Source for Flux<S> {
    type Item = T;
    type Error = E;

    #[inline]
    fn poll_signal<'c>(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'c>,
    ) -> Polled<'c, Self> {
        let Some(source) = self.as_mut().live() else { return Poll::Ready(Signal::Complete) };
        let signal = ready!(source.poll_signal(cx, credit));
        if !matches!(signal, Signal::Next(..)) {
            self.set_ended();
        }
        Poll::Ready(signal)
    }

    #[inline]
    fn poll_run(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        credit: Credit<'_>,
        each: &mut impl FnMut(T) -> bool,
    ) -> Run<E> {
        let Some(source) = self.as_mut().live() else { return Run::Ended(Ok(())) };
        let run = source.poll_run(cx, credit, each);
        if matches!(run, Run::Ended(_)) {
            self.set_ended();
        }
        run
    }

    #[inline]
    fn ignores_demand() -> bool {
        S::ignores_demand()
    }

    #[inline]
    fn poll_cancel(mut self: Pin<&mut Self>, cx: &mut Context<'_>, credit: Credit<'_>) -> Poll<()> {
        if let Some(source) = self.as_mut().live() {
            ready!(source.poll_cancel(cx, credit));
            self.set_ended();
        }
        Poll::Ready(())
    }

    fn accepts_nothing(&self) -> bool {
        self.source.as_ref().is_some_and(S::accepts_nothing)
    }

    fn backlog(&self) -> usize {
        self.source.as_ref().filter(|_| !self.has_ended).map_or(0, S::backlog)
    }

    #[inline]
    fn visit_deadlines(self: Pin<&mut Self>, visit: &mut Deadlines<'_>) -> Option<E> {
        self.project().source.as_pin_mut()?.visit_deadlines(visit)
    }
}

impl<T, E, S: Source<Item = T, Error = E>> Stream for Flux<S> {
    type Item = Result<T, E>;

    #[inline(always)]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<T, E>>> {
        self.poll_item(cx, UNBOUNDED)
    }
}

impl<S: Source> FusedStream for Flux<S> {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}

impl<S> fmt::Debug for Flux<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flux").field("ended", &self.has_ended).finish()
    }
}
