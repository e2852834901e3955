package creditflow;

import creditflow.Shim.RustPublisher;
import java.util.function.LongConsumer;
import org.reactivestreams.Processor;
import org.reactivestreams.Publisher;

/** What is tested. src/subjects.rs builds each of these. */
final class Rust {
    static {
        System.loadLibrary("creditflow_jvm");
        watchPanics();
    }

    /** 0, 1, 2 and so on, from the named kind of publisher. */
    static Publisher<Long> numbers(String kind, long count) {
        return new RustPublisher(newNumbers(kind, count, null));
    }

    static Publisher<Long> failed(String kind, Throwable error) {
        return new RustPublisher(newNumbers(kind, 0, error));
    }

    /** {@code from_publisher(upstream).into_publisher(..)} */
    static Publisher<Long> relay(Publisher<Long> upstream) {
        return new RustPublisher(newRelay(upstream));
    }

    /** {@code from_publisher(upstream).map(|x| x * 2).take(limit).into_publisher(..)} */
    static Publisher<Long> doubled(Publisher<Long> upstream, long limit) {
        return new RustPublisher(newDoubled(upstream, limit));
    }

    /** {@code iter(0..count).run_on(..).map(|x| x * 2).into_publisher(..)}, seen at its source. */
    static Publisher<Long> watched(long count, LongConsumer onDemand, LongConsumer onItem, Runnable onCancel) {
        return new RustPublisher(newWatched(count, onDemand, onItem, onCancel));
    }

    /** A {@code FluxProcessor} that changes nothing. */
    static native Processor<Long, Long> newProcessor();

    /** How many panics there have been, on any thread. */
    static native int panics();

    private static native void watchPanics();
    private static native long newNumbers(String kind, long count, Throwable failure);
    private static native long newRelay(Publisher<Long> upstream);
    private static native long newDoubled(Publisher<Long> upstream, long limit);
    private static native long newWatched(long count, LongConsumer onDemand, LongConsumer onItem, Runnable onCancel);
}
