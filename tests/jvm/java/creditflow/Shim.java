package creditflow;

import static java.util.Objects.requireNonNull;

import java.lang.ref.Cleaner;
import org.reactivestreams.Processor;
import org.reactivestreams.Publisher;
import org.reactivestreams.Subscriber;
import org.reactivestreams.Subscription;

/** Java's view of Rust objects. It adds only the null checks, as Rust's traits cannot take null. */
final class Shim {
    /** Owns a Rust value, and drops it once unreachable. */
    static class Handle {
        private static final Cleaner CLEANER = Cleaner.create();
        final long address;

        Handle(long address) {
            this.address = address;
            CLEANER.register(this, () -> free(address));
        }
    }

    static final class RustPublisher extends Handle implements Publisher<Long> {
        RustPublisher(long address) { super(address); }

        @Override public void subscribe(Subscriber<? super Long> s) { Shim.subscribe(this, requireNonNull(s)); }
    }

    static class RustSubscriber extends Handle implements Subscriber<Long> {
        RustSubscriber(long address) { super(address); }

        @Override public void onSubscribe(Subscription s) { Shim.onSubscribe(this, requireNonNull(s)); }
        @Override public void onNext(Long item) { Shim.onNext(this, requireNonNull(item)); }
        @Override public void onError(Throwable error) { Shim.onError(this, requireNonNull(error)); }
        @Override public void onComplete() { Shim.onComplete(this); }
    }

    static final class RustProcessor extends RustSubscriber implements Processor<Long, Long> {
        private final RustPublisher output;

        RustProcessor(long input, long output) {
            super(input);
            this.output = new RustPublisher(output);
        }

        @Override public void subscribe(Subscriber<? super Long> s) { output.subscribe(s); }
    }

    static final class RustSubscription extends Handle implements Subscription {
        RustSubscription(long address) { super(address); }

        @Override public void request(long n) { Shim.request(this, n); }
        @Override public void cancel() { Shim.cancel(this); }
    }

    // Rust calls these three, which need a Java object made for their argument.

    static void callSubscribe(Publisher<Long> p, long subscriber) { p.subscribe(new RustSubscriber(subscriber)); }
    static void callOnSubscribe(Subscriber<Long> s, long subscription) { s.onSubscribe(new RustSubscription(subscription)); }
    static void callOnNext(Subscriber<Long> s, long item) { s.onNext(item); }

    // These take the handle, not its address, so that it stays reachable during the call.

    private static native void subscribe(Handle publisher, Subscriber<? super Long> subscriber);
    private static native void onSubscribe(Handle subscriber, Subscription subscription);
    private static native void onNext(Handle subscriber, long item);
    private static native void onError(Handle subscriber, Throwable error);
    private static native void onComplete(Handle subscriber);
    private static native void request(Handle subscription, long n);
    private static native void cancel(Handle subscription);

    private static native void free(long address);
}
