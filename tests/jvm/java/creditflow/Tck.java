package creditflow;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.reactivestreams.Processor;
import org.reactivestreams.Publisher;
import org.reactivestreams.Subscriber;
import org.reactivestreams.Subscription;
import org.reactivestreams.tck.IdentityProcessorVerification;
import org.reactivestreams.tck.PublisherVerification;
import org.reactivestreams.tck.SubscriberBlackboxVerification;
import org.reactivestreams.tck.SubscriberWhiteboxVerification;
import org.reactivestreams.tck.TestEnvironment;

/** The TCK's suites, each given a Rust object. No test is overridden and no limit is declared. */
public final class Tck {
    /** How long a signal may take. It is long, so that a busy machine fails nothing. */
    static final long PATIENCE_MS = 3000;
    /** How long the absence of a signal is watched for. */
    static final long SILENCE_MS = 100;

    static TestEnvironment environment() {
        return new TestEnvironment(PATIENCE_MS, SILENCE_MS);
    }

    public abstract static class Numbers extends PublisherVerification<Long> {
        private final String kind;

        Numbers(String kind) {
            super(environment());
            this.kind = kind;
        }

        @Override public Publisher<Long> createPublisher(long count) { return Rust.numbers(kind, count); }
        @Override public Publisher<Long> createFailedPublisher() { return Rust.failed(kind, new Exception("on purpose")); }
    }

    public static class FluxPublisher extends Numbers { public FluxPublisher() { super("publisher"); } }
    public static class IntoPublisher extends Numbers { public IntoPublisher() { super("into_publisher"); } }
    public static class RunOnThreads extends Numbers { public RunOnThreads() { super("threads"); } }
    public static class RunOnTokio extends Numbers { public RunOnTokio() { super("tokio"); } }
    public static class RunOnSmol extends Numbers { public RunOnSmol() { super("smol"); } }
    public static class RunOnAsyncStd extends Numbers { public RunOnAsyncStd() { super("async-std"); } }
    public static class Submission extends Numbers { public Submission() { super("submission"); } }
    public static class Hub extends Numbers { public Hub() { super("hub"); } }

    /** The subscriber that {@code Flux::from_publisher} subscribes, when its flux feeds {@code consumer}. */
    @SuppressWarnings("unchecked")
    static Subscriber<Long> subscriberBefore(Subscriber<Long> consumer) {
        var subscribed = new CompletableFuture<Subscriber<Long>>();
        Rust.relay(subscriber -> subscribed.complete((Subscriber<Long>) subscriber)).subscribe(consumer);
        return subscribed.orTimeout(PATIENCE_MS, TimeUnit.MILLISECONDS).join();
    }

    public static class BlackboxSubscriber extends SubscriberBlackboxVerification<Long> {
        public BlackboxSubscriber() { super(environment()); }

        @Override public Long createElement(int element) { return (long) element; }

        @Override public Subscriber<Long> createSubscriber() {
            return subscriberBefore(new Subscriber<>() {
                @Override public void onSubscribe(Subscription s) { s.request(Long.MAX_VALUE); }
                @Override public void onNext(Long item) {}
                @Override public void onError(Throwable error) {}
                @Override public void onComplete() {}
            });
        }
    }

    /** The probe sits behind the flux, so it sees only what came through the Rust subscriber. */
    public static class WhiteboxSubscriber extends SubscriberWhiteboxVerification<Long> {
        public WhiteboxSubscriber() { super(environment()); }

        @Override public Long createElement(int element) { return (long) element; }

        @Override public Subscriber<Long> createSubscriber(WhiteboxSubscriberProbe<Long> probe) {
            return subscriberBefore(new Subscriber<>() {
                @Override public void onSubscribe(Subscription s) {
                    probe.registerOnSubscribe(new SubscriberPuppet() {
                        @Override public void triggerRequest(long n) { s.request(n); }
                        @Override public void signalCancel() { s.cancel(); }
                    });
                }

                @Override public void onNext(Long item) { probe.registerOnNext(item); }
                @Override public void onError(Throwable error) { probe.registerOnError(error); }
                @Override public void onComplete() { probe.registerOnComplete(); }
            });
        }
    }

    public static class FluxProcessor extends IdentityProcessorVerification<Long> {
        private final ExecutorService executor = Executors.newCachedThreadPool();

        public FluxProcessor() { super(environment()); }

        @Override public Long createElement(int element) { return (long) element; }
        @Override public ExecutorService publisherExecutorService() { return executor; }
        @Override public Processor<Long, Long> createIdentityProcessor(int bufferSize) { return Rust.newProcessor(); }

        @Override public Publisher<Long> createFailedPublisher() {
            var processor = Rust.newProcessor();
            Rust.failed("publisher", new Exception("on purpose")).subscribe(processor);
            return processor;
        }

        /** A subscriber's backlog comes before an error, so one that requests nothing does not hear of it. */
        @Override public boolean doesCoordinatedEmission() { return true; }
    }
}
