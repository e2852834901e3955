package creditflow;

import static creditflow.Tck.PATIENCE_MS;
import static creditflow.Tck.SILENCE_MS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.reactivestreams.FlowAdapters.toFlowSubscriber;
import static org.reactivestreams.FlowAdapters.toPublisher;
import static org.testng.Assert.assertEquals;
import static org.testng.Assert.assertFalse;
import static org.testng.Assert.assertNull;
import static org.testng.Assert.assertSame;
import static org.testng.Assert.assertTrue;
import static org.testng.Assert.expectThrows;

import java.time.Duration;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.SubmissionPublisher;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.stream.LongStream;
import org.reactivestreams.Publisher;
import org.reactivestreams.Subscriber;
import org.reactivestreams.Subscription;
import org.testng.annotations.Test;
import reactor.core.publisher.Flux;
import reactor.core.scheduler.Schedulers;

/** Reactor and the JDK's SubmissionPublisher at either end of a Rust chain. */
public class Peers {
    private static final int MANY = 20_000;
    private static final int WINDOW = 256;
    private static final long ALL = Long.MAX_VALUE;
    private static final Duration LONG = Duration.ofSeconds(30);
    private static final Executor THREADS = Executors.newCachedThreadPool();

    @Test
    public void reactorFeedsRustInOrderWithinTheWindow() {
        var largest = new AtomicLong();
        var source = range(MANY).publishOn(Schedulers.single()).doOnRequest(n -> largest.accumulateAndGet(n, Math::max));
        assertEquals(Flux.from(Rust.doubled(source, ALL)).collectList().block(LONG), evens(MANY));
        assertEquals(largest.get(), WINDOW);
    }

    @Test
    public void reactorSeesTheDemandAndCancelBehindRust() throws Exception {
        var requested = new AtomicLong();
        var cancelled = new AtomicBoolean();
        var source = range(MANY).doOnRequest(requested::addAndGet).doOnCancel(() -> cancelled.set(true));
        var reader = new Reader(Rust.doubled(source, ALL));
        reader.expectSilence();
        assertEquals(requested.get(), 0);
        reader.request(3).expect(0L, 2L, 4L).expectSilence();
        assertEquals(requested.get(), 3);
        reader.request(2).expect(6L, 8L).expectSilence();
        assertEquals(requested.get(), 5);
        assertFalse(cancelled.get());
        reader.cancel();
        await(cancelled::get);
    }

    @Test
    public void rustTakeCapsAndCancelsReactor() throws Exception {
        var requested = new AtomicLong();
        var cancelled = new AtomicBoolean();
        var source = range(MANY).doOnRequest(requested::addAndGet).doOnCancel(() -> cancelled.set(true));
        new Reader(Rust.doubled(source, 3)).request(ALL).expect(0L, 2L, 4L, Reader.COMPLETE);
        assertEquals(requested.get(), 3);
        assertTrue(cancelled.get());
    }

    @Test
    public void reactorsErrorKeepsItsPlaceAndIdentity() throws Exception {
        var error = new IllegalStateException("on purpose");
        new Reader(Rust.doubled(range(2).concatWith(Flux.error(error)), ALL)).request(ALL).expect(0L, 2L, error);
    }

    @Test
    public void rustFeedsReactorInOrder() {
        var source = new Watched(MANY);
        var items = Flux.from(source.publisher).publishOn(Schedulers.single(), 32).collectList();
        assertEquals(items.block(LONG), evens(MANY));
        assertEquals(source.largestDemand.get(), 32);
        assertFalse(source.cancelled.get());
    }

    @Test
    public void rustSeesTheDemandAndCancelBehindReactor() throws Exception {
        var source = new Watched(ALL);
        var reader = new Reader(Flux.from(source.publisher).map(x -> x + 1));
        reader.expectSilence();
        assertEquals(source.made.get(), 0);
        reader.request(3).expect(1L, 3L, 5L).expectSilence();
        assertEquals(source.made.get(), 3);
        assertEquals(source.largestDemand.get(), 3);
        assertFalse(source.cancelled.get());
        reader.cancel();
        await(source.cancelled::get);
    }

    @Test
    public void reactorTakeCapsAndCancelsRust() throws Exception {
        var source = new Watched(ALL);
        assertEquals(Flux.from(source.publisher).take(5).collectList().block(LONG), evens(5));
        await(source.cancelled::get);
        assertEquals(source.made.get(), 5);
    }

    @Test
    public void intoPublisherRefusesASecondSubscriber() {
        var once = Flux.from(Rust.numbers("into_publisher", 3));
        assertEquals(once.collectList().block(LONG), List.of(0L, 1L, 2L));
        var refusal = expectThrows(RuntimeException.class, () -> once.blockLast(LONG));
        assertTrue(refusal.getMessage().contains("serves one subscriber"), refusal.getMessage());
    }

    @Test
    public void jdkFeedsRustInOrder() throws Exception {
        var jdk = new SubmissionPublisher<Long>(THREADS, 16);
        var items = Flux.from(Rust.doubled(toPublisher(jdk), ALL)).collectList().toFuture();
        await(jdk::hasSubscribers);
        THREADS.execute(() -> {
            LongStream.range(0, MANY).forEach(jdk::submit);
            jdk.close();
        });
        assertEquals(items.get(LONG.toMillis(), MILLISECONDS), evens(MANY));
    }

    @Test
    public void jdkSeesTheDemandAndCancelBehindRust() throws Exception {
        var jdk = new SubmissionPublisher<Long>(THREADS, 16);
        var reader = new Reader(Rust.doubled(toPublisher(jdk), ALL)).request(3);
        await(() -> jdk.estimateMinimumDemand() == 3);
        LongStream.range(0, 10).forEach(jdk::submit);
        reader.expect(0L, 2L, 4L).expectSilence();
        assertEquals(jdk.estimateMaximumLag(), 7, "what was not requested stays with the JDK");
        assertTrue(jdk.hasSubscribers());
        reader.cancel();
        await(() -> !jdk.hasSubscribers());
    }

    @Test
    public void jdksErrorKeepsItsIdentity() throws Exception {
        var jdk = new SubmissionPublisher<Long>(THREADS, 16);
        var reader = new Reader(Rust.doubled(toPublisher(jdk), ALL));
        await(jdk::hasSubscribers);
        var error = new IllegalStateException("on purpose");
        jdk.closeExceptionally(error);
        assertSame(reader.next(), error);
    }

    @Test
    public void rustFeedsJdkInOrder() throws Exception {
        var jdk = new Resubmitter(16);
        var items = Flux.from(toPublisher(jdk)).collectList().toFuture();
        new Watched(MANY).publisher.subscribe(jdk);
        assertEquals(items.get(LONG.toMillis(), MILLISECONDS), evens(MANY));
    }

    @Test
    public void rustSeesTheDemandAndCancelBehindJdk() throws Exception {
        var source = new Watched(ALL);
        var jdk = new Resubmitter(16);
        var reader = new Reader(subscriber -> jdk.subscribe(toFlowSubscriber(subscriber)));
        source.publisher.subscribe(jdk);
        // The buffer fills, and one more item waits in `submit`.
        await(() -> source.made.get() >= 17);
        reader.expectSilence();
        assertEquals(source.made.get(), 17);
        assertEquals(source.largestDemand.get(), 1);
        reader.request(3).expect(0L, 2L, 4L);
        assertFalse(source.cancelled.get());
        reader.cancel();
        await(source.cancelled::get);
    }

    private static Flux<Long> range(int count) {
        return Flux.range(0, count).map(Integer::longValue);
    }

    private static List<Long> evens(int count) {
        return LongStream.range(0, count).map(x -> x * 2).boxed().toList();
    }

    private static void await(BooleanSupplier condition) throws InterruptedException {
        long deadline = System.nanoTime() + MILLISECONDS.toNanos(PATIENCE_MS);
        while (!condition.getAsBoolean()) {
            assertTrue(System.nanoTime() < deadline, "the condition came true in time");
            Thread.sleep(1);
        }
    }

    /** A Rust chain, and what its source saw. */
    private static final class Watched {
        final AtomicLong largestDemand = new AtomicLong();
        final AtomicLong made = new AtomicLong();
        final AtomicBoolean cancelled = new AtomicBoolean();
        final Publisher<Long> publisher;

        Watched(long count) {
            publisher = Rust.watched(
                    count,
                    demand -> largestDemand.accumulateAndGet(demand, Math::max),
                    item -> made.incrementAndGet(),
                    () -> cancelled.set(true));
        }
    }

    /** Submits what it receives, one item at a time, for as long as it has a subscriber. */
    private static final class Resubmitter extends SubmissionPublisher<Long> implements Subscriber<Long> {
        private Subscription upstream;

        Resubmitter(int capacity) { super(THREADS, capacity); }

        @Override public void onSubscribe(Subscription s) { (upstream = s).request(1); }
        @Override public void onError(Throwable error) { closeExceptionally(error); }
        @Override public void onComplete() { close(); }

        @Override public void onNext(Long item) {
            submit(item);
            if (hasSubscribers()) upstream.request(1); else upstream.cancel();
        }
    }

    /** A subscriber that the test drives. */
    private static final class Reader implements Subscriber<Long> {
        static final Object COMPLETE = "complete";
        private final CompletableFuture<Subscription> subscription = new CompletableFuture<>();
        private final BlockingQueue<Object> signals = new LinkedBlockingQueue<>();

        Reader(Publisher<Long> publisher) {
            publisher.subscribe(this);
            subscription.orTimeout(PATIENCE_MS, MILLISECONDS).join();
        }

        @Override public void onSubscribe(Subscription s) { subscription.complete(s); }
        @Override public void onNext(Long item) { signals.add(item); }
        @Override public void onError(Throwable error) { signals.add(error); }
        @Override public void onComplete() { signals.add(COMPLETE); }

        Reader request(long n) {
            subscription.join().request(n);
            return this;
        }

        void cancel() { subscription.join().cancel(); }

        Object next() throws InterruptedException { return signals.poll(PATIENCE_MS, MILLISECONDS); }

        Reader expect(Object... expected) throws InterruptedException {
            for (Object signal : expected) assertEquals(next(), signal);
            return this;
        }

        void expectSilence() throws InterruptedException { assertNull(signals.poll(SILENCE_MS, MILLISECONDS)); }
    }
}
