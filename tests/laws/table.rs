//! One line for each operator. A line that says nothing more passes demand on as it is, reads
//! nothing ahead, and loses nothing.

use creditflow::testkit::{VirtualTime, ms};
use creditflow::*;
use futures::{FutureExt, StreamExt};
use std::future::{pending, ready};

pub type In = BoxFlux<'static, u32, Error>;
pub type Out = BoxFlux<'static, String, Error>;

pub struct Op {
    pub name: &'static str,
    pub build: fn(In, VirtualTime) -> Out,
    /// The demand that an idle source sees behind `request(3)`.
    pub shows: usize,
    /// How many items it may take from a ready source behind `request(1)`.
    pub reads: usize,
    /// Its name or policy says that it drops items when the consumer is slow.
    pub lossy: bool,
    /// What it emits depends on a completion, so an error does not bring it out.
    pub needs_completion: bool,
    /// It may end before its input does, or replace its input's error.
    pub own_end: bool,
    /// It has something ahead of its input, or makes its input only at the first demand.
    pub input_waits: bool,
    /// Its input is a plain stream to it, which sees no closed polls.
    pub opaque: bool,
    /// Its input is behind the push traits.
    pub bridged: bool,
    /// It merges, shares or recovers, so the grace of a stop upstream does not pass it.
    pub ends_grace: bool,
}

const ALL: usize = UNBOUNDED;

macro_rules! ops {
    (|$f:ident, $t:ident| $($chain:expr $(, $field:ident $(= $value:expr)?)*;)*) => {
        vec![$({
            #[allow(unused_mut)]
            let mut op = Op {
                name: stringify!($chain),
                build: |$f, $t| {
                    let _ = &$t;
                    $chain.map(|item| format!("{item:?}")).map_err(Error::new).boxed()
                },
                shows: 3, reads: 1,
                lossy: false, needs_completion: false, own_end: false, input_waits: false, opaque: false,
                bridged: false, ends_grace: false,
            };
            $(op.$field = ops!(@value $($value)?);)*
            op
        }),*]
    };
    (@value) => { true };
    (@value $value:expr) => { $value };
}

async fn slow(x: u32) -> u32 {
    sleep(ms(u64::from(x % 3))).await;
    x
}

async fn try_slow(x: u32) -> Result<u32, Error> {
    Ok(slow(x).await)
}

/// A holder with every default.
struct Pairs(Vec<u32>);

impl<E> operator::Holder<u32, E> for Pairs {
    type Item = Vec<u32>;

    fn accept(&mut self, item: u32, _: Credit<'_>) -> Result<(), E> {
        self.0.push(item);
        Ok(())
    }

    fn release(&mut self, ended: bool) -> Option<Vec<u32>> {
        (self.0.len() >= if ended { 1 } else { 2 }).then(|| std::mem::take(&mut self.0))
    }

    fn held(&self) -> usize {
        self.0.len()
    }
}

fn twice(x: u32) -> In {
    Flux::iter([x, x]).fallible().boxed()
}

fn numbers() -> In {
    Flux::iter(0..).fallible().boxed()
}

fn none() -> In {
    Flux::empty().fallible().boxed()
}

fn silent() -> In {
    Flux::never().fallible().boxed()
}

fn once(f: In) -> impl FnMut() -> In {
    let mut f = Some(f);
    move || f.take().unwrap_or_else(none)
}

/// Feeds `f` into a hot part from a task, once that part is demanded.
fn feed(f: In, t: &VirtualTime, emitter: Emitter<u32>) -> rt::Spawned<()> {
    rt::spawn(t, async move {
        let pump = f.try_for_each(|x| {
            let emitter = &emitter;
            async move { Ok(emitter.submit(x).await?) }
        });
        pump.await.map_or_else(|error| emitter.fail(error), |()| emitter.close());
    })
}

fn through_publisher(f: In, t: VirtualTime) -> In {
    let publisher = SubmissionPublisher::with_capacity(4);
    let (reader, task) = (publisher.flux(), feed(f, &t, Emitter::clone(&publisher)));
    reader.finally(|_| drop(task)).boxed()
}

/// Has a dispatcher hand each event of `f` to `emitter`.
fn dispatch(f: In, t: &VirtualTime, emitter: Emitter<u32>) -> rt::Spawned<()> {
    let ((dispatcher, running), closer) = (Dispatcher::new(), emitter.clone());
    dispatcher.register(f.inspect_complete(move || closer.close()), move |event| match event {
        Ok(x) => _ = emitter.offer(x),
        Err(error) => emitter.fail(error),
    });
    rt::spawn(t, running)
}

#[rustfmt::skip]
pub fn operators() -> Vec<Op> {
    let mut all = ops! { |f, t|
        f.map(|x| x + 1);
        f.try_map(Ok);
        f.scan(0, |sum, x| { *sum = x.wrapping_add(*sum); Some(*sum) });
        f.enumerate();
        f.pairwise(), reads = 2;
        f.via(|f| f);
        f.via_stream(|items| items.map(|x| x + 1)), input_waits;
        f.step(operator::Verdict::Emit);
        f.hold(Pairs(Vec::new())), reads = 2;
        f.generate_from(|mut items, out| async move { while let Some(x) = items.next().await { out.emit(x).await } Ok(()) }), input_waits;
        f.boxed();
        f.filter(|x| x % 2 == 1), reads = 2;
        f.filter_map(|x| (x % 2 == 1).then_some(x)), reads = 2;
        f.filter_async(|&x| async move { slow(x).await % 2 == 1 }), reads = 2;
        f.take(2), shows = 2, own_end;
        f.take(UNBOUNDED);
        f.take_while(|x| *x < 5), own_end;
        f.take_through(|x| *x == 5), own_end;
        f.take_last(2), shows = ALL, reads = ALL, needs_completion;
        f.skip(2), shows = 5, reads = 3;
        f.skip_while(|x| *x < 2), reads = 3;
        f.skip_last(2), reads = 3;
        f.distinct();
        f.distinct_by_key(|x| x / 2);
        f.distinct_until_changed();
        f.distinct_until_changed_by_key(|x| x / 2);
        f.then(slow);
        f.try_then(try_slow);
        f.map_ordered(4, slow), shows = 4, reads = 5;
        f.try_map_ordered(4, try_slow), shows = 4, reads = 5;
        f.map_unordered(4, slow), shows = 4, reads = 5;
        f.try_map_unordered(4, try_slow), shows = 4, reads = 5;
        f.map_unordered(UNBOUNDED, ready), shows = ALL, reads = ALL;
        f.map_by_key(4, |x| x % 3, slow), shows = 256, reads = 257;
        f.with_window(8).try_map_by_key(4, |x| x % 3, try_slow), shows = 8, reads = 9;
        f.call_ordered(&Limiter::fixed(2), Retry::times(1), try_slow), shows = 4, reads = 5;
        f.call_unordered(&Limiter::adaptive_up_to(2).rate(2, ms(1)), Retry::times(1), try_slow), shows = 4, reads = 5;
        f.checkpoint(8, |x| *x, |_| async { try_slow(1).await.map(drop) }, |items| items.map(|(x, ticket)| (ticket.done(), x)));
        f.checkpoint_partitions(&Partitions::new(), 2, |x| (x % 3, *x), |_| ready(Ok(())), |items| items.map(|(x, ticket)| (ticket.done(), x))), shows = 2;
        f.spawn_ordered(4, t, slow), shows = 4, reads = 5;
        f.spawn_unordered(4, t, slow), shows = 4, reads = 5;
        f.map_blocking_ordered(4, t, |x| x), shows = 4, reads = 5;
        f.map_blocking_unordered(4, t, |x| x), shows = 4, reads = 5;
        f.try_spawn_ordered(4, t, try_slow), shows = 4, reads = 5;
        f.try_spawn_unordered(4, t, try_slow), shows = 4, reads = 5;
        f.try_map_blocking_ordered(4, t, Ok), shows = 4, reads = 5;
        f.try_map_blocking_unordered(4, t, Ok), shows = 4, reads = 5;
        f.flat_map(twice);
        f.flat_map_iter(|x| [x, x]);
        f.flat_map_unordered(4, twice), shows = 4, reads = 4, own_end;
        f.flat_map_ordered(4, twice), shows = 4, reads = 4;
        f.switch_map(twice), shows = ALL, reads = ALL, lossy, own_end;
        f.exhaust_map(twice), shows = ALL, reads = ALL, lossy, own_end;
        f.expand(|_| none());
        f.expand_deep(|&x| Flux::iter((x < 1000).then_some(x + 1000)).fallible());
        f.expand_unordered(4, |x| async move { (slow(x).await, None) }), shows = 4, reads = 5;
        f.try_expand_unordered(4, |x| async move { Ok((slow(x).await, (x < 9).then_some(x + 9000))) }), shows = 4, reads = 5;
        f.group_by(3, |x| x % 3, |_, group| group), shows = ALL, reads = 3 * 256 + 2;
        f.chain(twice(9)), needs_completion;
        f.start_with([9]), shows = 2, reads = 0, input_waits;
        f.switch_if_empty(twice(9));
        f.default_if_empty(9);
        f.merge(none()), ends_grace;
        f.merge_sorted(none()), ends_grace;
        f.race(silent()), ends_grace;
        f.zip(numbers());
        f.combine_latest(Flux::just(9).fallible()), shows = 4, reads = 2, ends_grace;
        f.with_latest_from(twice(9));
        f.take_until(pending::<()>());
        f.skip_until(ready(()));
        Flux::concat([f, none()]), input_waits, ends_grace;
        Flux::merge_all([f, none()]), ends_grace;
        Flux::merge_all_sorted_by([f, none()], u32::cmp), ends_grace;
        Flux::race_all([silent(), f]), ends_grace;
        Flux::zip_all([numbers(), f]), ends_grace;
        Flux::combine_latest_all([Flux::just(9).fallible().boxed(), f]), shows = 4, ends_grace;
        f.chunks(4), shows = 12, reads = 4;
        f.chunks_timeout(4, ms(50)), shows = 12, reads = 4;
        f.ready_chunks(1);
        f.chunks_until(|x| x % 3 == 2), reads = 3;
        f.chunks_by_key(|x| x / 3), reads = 4;
        f.chunks_by_weight(4, |_| 2), reads = 2;
        f.chunks_by_weight_timeout(4, 5, ms(50), |_| 2), shows = 12, reads = 3;
        f.sliding(3, 2), shows = 7, reads = 3;
        f.window(4).flat_map(|window| window), shows = 12;
        f.window_timeout(4, ms(50)).flat_map(|window| window), shows = 12;
        f.timeout(ms(1_000_000));
        f.timeout_or(std::time::Duration::MAX, || Error::new("late"));
        f.timeout_first(ms(1_000_000), ms(2_000_000));
        f.timeout_total(ms(10_000_000_000));
        f.heartbeat(ms(1_000_000), || 9);
        f.delay(ms(5)), shows = 256, reads = 257;
        f.delay_each(ms(5));
        f.rate_limit(2, ms(5));
        f.debounce(ms(5)), shows = ALL, reads = ALL, lossy;
        f.sample(ms(5)), shows = ALL, reads = ALL, lossy;
        f.throttle_first(ms(5)), shows = ALL, reads = ALL, lossy;
        f.throttle_latest(ms(5)), shows = ALL, reads = ALL, lossy;
        f.timestamp().map(|(_, x)| x);
        f.with_clock(t);
        f.prefetch(8), shows = 8, reads = 9;
        f.just_in_time(ms(10)), shows = 1;
        f.limit_demand(2), shows = 2;
        f.on_backpressure_buffer(4, Overflow::Wait), shows = ALL, reads = 5;
        f.on_backpressure_buffer(4, Overflow::DropOldest), shows = ALL, reads = ALL, lossy;
        f.on_backpressure_drop(), shows = ALL, reads = ALL, lossy;
        f.on_backpressure_latest(), shows = ALL, reads = ALL, lossy;
        f.mark_gaps();
        f.conflate(u32::max), shows = ALL, reads = ALL, lossy;
        f.map(slow).buffered(4), shows = 4, reads = 5;
        f.map(slow).buffer_unordered(4), shows = 4, reads = 5;
        f.map_ok(try_slow).try_buffered(4), shows = 4, reads = 5;
        f.map_ok(try_slow).try_buffer_unordered(4), shows = 4, reads = 5;
        f.map(twice).flatten();
        f.map(twice).flatten_unordered(4), shows = 4, reads = 4, own_end;
        f.map(twice).try_flatten();
        f.map(twice).try_flatten_unordered(4), shows = 4, reads = 4, own_end;
        f.fuse().inspect_ok(|_| {});
        f.and_then(try_slow);
        f.or_else(|_| try_slow(9)), own_end, ends_grace;
        f.try_filter(|&x| async move { slow(x).await % 2 == 1 }), reads = 2;
        f.try_filter_map(|x| async move { Ok((slow(x).await % 2 == 1).then_some(x)) }), reads = 2;
        f.try_take_while(|&x| async move { Ok(slow(x).await < 5) }), own_end;
        f.try_skip_while(|&x| async move { Ok(slow(x).await < 2) }), reads = 3;
        f.try_chunks(4).map_err(|error| error.1), shows = 12, reads = 4, needs_completion;
        f.try_ready_chunks(1).map_err(|error| error.1);
        f.err_into::<BoxError>();
        f.on_error_resume(|_| twice(9)), own_end, ends_grace;
        f.on_error_return(9), own_end, ends_grace;
        f.materialize().dematerialize(), input_waits, ends_grace;
        f.materialize().delay_errors(), input_waits, ends_grace;
        f.materialize().divert_errors(drop), own_end, ends_grace;
        f.materialize().skip_errors(), own_end, ends_grace;
        Flux::retry(Retry::times(0), once(f)), input_waits, ends_grace;
        Flux::repeat(2, ms(1), once(f)), input_waits, ends_grace;
        Flux::defer(|| f), input_waits;
        Flux::using(|| Ok(()), |()| f, |(), _| {}), input_waits;
        Flux::using_async(t, async { Ok(()) }, |()| f, |(), _| sleep(ms(1))), input_waits, ends_grace;
        Flux::try_using_async(t, async { Ok(()) }, |()| f, |(), _| sleep(ms(1)).map(Ok)), input_waits, ends_grace;
        f.try_finally_async(t, |_| sleep(ms(1)).map(Ok));
        f.finally(drop);
        f.finally_async(t, |_| sleep(ms(1)));
        f.stop_on(pending::<()>(), ms(1));
        f.inspect(|_| {});
        f.inspect_err(|_| {});
        f.inspect_complete(|| {});
        f.inspect_cancel(|| {});
        f.inspect_demand(drop);
        f.meter(&Meter::new());
        logged(f);
        f.first().into_flux(), shows = 1, own_end;
        f.nth(2).into_flux(), shows = 3, reads = 3, own_end;
        f.find(|x| *x == 2).into_flux(), shows = 1, reads = 3, own_end;
        f.single().into_flux(), shows = 2, reads = 2, own_end;
        f.last().into_flux(), shows = ALL, reads = ALL, needs_completion;
        f.reduce(u32::wrapping_add).into_flux(), shows = ALL, reads = ALL, needs_completion;
        f.min().into_flux(), shows = ALL, reads = ALL, needs_completion;
        f.max().into_flux(), shows = ALL, reads = ALL, needs_completion;
        f.min_by_key(|x| x % 3).into_flux(), shows = ALL, reads = ALL, needs_completion;
        f.max_by_key(|x| x % 3).into_flux(), shows = ALL, reads = ALL, needs_completion;
        Flux::from_try_stream(f), shows = ALL, input_waits, opaque;
        f.run_on(t);
        f.with_window(1).run_on_or(t, |error| error);
        Flux::from_publisher(f.into_publisher(t)), bridged;
        Flux::from_publisher_with_window(2, f.into_publisher(t)), shows = 2, bridged;
        f.via_processor(FluxProcessor::new(t, |items| items)), ends_grace;
        f.share(Share::default()).flux(), ends_grace;
        f.share(Share::default().buffer(2).replay(2)).flux(), ends_grace;
        { let f = std::sync::Mutex::new(once(f)); Flux::share_with(Share::default(), move || f.lock().unwrap()()).flux() }, input_waits, ends_grace;
        f.partition(|x| x % 2 == 1).0, reads = 2, ends_grace;
        Flux::from_callback(4, Overflow::Wait, move |emitter| feed(f, &t, emitter)), shows = ALL, reads = 6, input_waits, opaque;
        Flux::from_callback(ALL, Overflow::Wait, move |emitter| dispatch(f, &t, emitter)), shows = ALL, reads = ALL, input_waits, opaque;
        Flux::defer(|| through_publisher(f, t)), shows = ALL, reads = 6, input_waits, opaque;
    };
    all.extend(connectors());
    all
}

#[cfg(not(feature = "io"))]
fn connectors() -> Vec<Op> {
    Vec::new()
}

#[cfg(feature = "io")]
#[rustfmt::skip]
fn connectors() -> Vec<Op> {
    use tokio_util::codec::LinesCodec;
    ops! { |f, t|
        f.map(|x| x.to_string()).encode_lines().lines();
        f.map(|x| x.to_string()).encode_lines().line_results().map(Result::unwrap);
        f.map(|x| x.to_string()).encode_frames().frames();
        f.map(|x| x.to_string()).encode(LinesCodec::new()).decode(LinesCodec::new());
    }
}

fn logged(f: In) -> In {
    #[cfg(feature = "tracing")]
    let f = f.log("laws").boxed();
    f
}

/// Sources with no input. Each has at least two items, unless it is marked as short.
#[rustfmt::skip]
pub fn sources() -> Vec<Op> {
    ops! { |_f, t|
        Flux::iter(0..);
        Flux::from_stream(futures::stream::iter(0..));
        Flux::unfold(0, |x| async move { Some((slow(x).await, x + 1)) });
        Flux::generate(|out| async move { for x in 0.. { out.emit(slow(x).await).await } Ok::<_, Error>(()) });
        Flux::paged(0, 1..=100, |from, n| async move { Ok::<_, Error>(((from..from + n).collect(), Some(from + n))) });
        Flux::interval(ms(1));
        Flux::from_publisher(Flux::publisher(t, numbers));
        Flux::just(1), own_end;
        Flux::from_future(slow(1)), own_end;
        Flux::from_try_future(try_slow(1)), own_end;
        Flux::from_source(Mono::just(1).cache().mono()), own_end;
        Flux::from_source(Mono::cache_with(|| Mono::just(1), |_| ms(1)).mono()), own_end;
        Var::new(1).flux(), own_end;
        { let (emitter, flux) = Flux::channel(1, Overflow::Fail); emitter.offer(1).unwrap(); emitter.close(); flux }, own_end;
    }
}
