package creditflow;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.Flow;
import java.util.concurrent.SubmissionPublisher;
import java.util.function.LongSupplier;
import java.util.function.UnaryOperator;
import java.util.stream.LongStream;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;

/** Times the JVM originals. No Rust is involved. */
public final class Bench {
    static final int ITEMS = 500_000;
    static final int BUFFER = 256;
    static final long SUM = (long) ITEMS * (ITEMS - 1) / 2;
    static final long WARM_UP_NS = 1_500_000_000L;
    static final long MEASURE_NS = 1_500_000_000L;
    static final int LEAST_ROUNDS = 9;

    /** One thread a core, as more only slow it. On a ForkJoinPool, a waiting producer may run its subscribers itself. */
    static final Executor THREADS = Executors.newFixedThreadPool(Runtime.getRuntime().availableProcessors(), job -> {
        var thread = new Thread(job);
        thread.setDaemon(true);
        return thread;
    });

    record Workload(String name, long expected, LongSupplier round) {}

    static final List<Workload> WORKLOADS = List.of(
            new Workload(
                    "reactor/chain",
                    LongStream.range(0, ITEMS).map(x -> x * 3).filter(x -> x % 2 == 0).map(x -> x + 1).sum(),
                    () -> sum(numbers().map(x -> x * 3).filter(x -> x % 2 == 0).map(x -> x + 1)).block()),
            new Workload("reactor/concat_map", SUM, () -> sum(Flux.range(0, ITEMS / 10).concatMap(x -> Flux.range(x * 10, 10))).block()),
            // Without `hide`, `publishOn` fuses with the range and no item crosses a thread.
            new Workload("reactor/hop", SUM, () -> sum(numbers().hide().subscribeOn(Schedulers.single()).publishOn(Schedulers.parallel(), BUFFER)).block()),
            new Workload("reactor/concurrent_64", SUM, () -> sum(numbers().flatMap(Mono::just, 64)).block()),
            new Workload("reactor/one_to_four", 4 * SUM, () -> publishToFour(reader -> reader.publishOn(Schedulers.parallel(), BUFFER))),
            new Workload("reactor/one_to_four_inline", 4 * SUM, () -> publishToFour(reader -> reader)),
            new Workload("jdk/hop", SUM, () -> submitTo(1)),
            new Workload("jdk/one_to_four", 4 * SUM, () -> submitTo(4)));

    /** Each workload gets a JVM of its own, so that none runs on code compiled for another's types. */
    public static void main(String[] args) throws Exception {
        if (args.length == 1) {
            Workload workload = WORKLOADS.get(Integer.parseInt(args[0]));
            rounds(workload, WARM_UP_NS);
            double[] times = rounds(workload, MEASURE_NS);
            System.out.printf(Locale.ROOT, "%s\t%.1f%n", workload.name, times[times.length / 2]);
            return;
        }
        String java = ProcessHandle.current().info().command().orElseThrow();
        for (int i = 0; i < WORKLOADS.size(); i++) {
            var fork = new ProcessBuilder(java, "-cp", System.getProperty("java.class.path"), Bench.class.getName(), "" + i);
            if (fork.inheritIO().start().waitFor() != 0) System.exit(1);
        }
    }

    /** The ns per item of each round, sorted. */
    static double[] rounds(Workload workload, long duration) {
        var times = new ArrayList<Double>();
        for (long begin = System.nanoTime(); times.size() < LEAST_ROUNDS || System.nanoTime() - begin < duration; ) {
            long start = System.nanoTime();
            long result = workload.round.getAsLong();
            times.add((System.nanoTime() - start) / (double) ITEMS);
            if (result != workload.expected) throw new AssertionError(workload.name + " gave " + result + ", not " + workload.expected);
        }
        return times.stream().mapToDouble(Double::doubleValue).sorted().toArray();
    }

    static Flux<Integer> numbers() {
        return Flux.range(0, ITEMS);
    }

    static Mono<Long> sum(Flux<Integer> items) {
        return items.reduce(0L, (sum, x) -> sum + x);
    }

    static long publishToFour(UnaryOperator<Flux<Integer>> place) {
        var shared = numbers().publish(BUFFER).autoConnect(4);
        return Flux.range(0, 4).flatMap(reader -> sum(place.apply(shared))).reduce(0L, Long::sum).block();
    }

    static long submitTo(int readers) {
        var sums = new Summer[readers];
        try (var publisher = new SubmissionPublisher<Integer>(THREADS, BUFFER)) {
            for (int i = 0; i < readers; i++) publisher.subscribe(sums[i] = new Summer());
            for (int x = 0; x < ITEMS; x++) publisher.submit(x);
        }
        return Arrays.stream(sums).mapToLong(Summer::join).sum();
    }

    static final class Summer extends CompletableFuture<Long> implements Flow.Subscriber<Integer> {
        private long sum;

        @Override public void onSubscribe(Flow.Subscription s) { s.request(Long.MAX_VALUE); }
        @Override public void onNext(Integer item) { sum += item; }
        @Override public void onError(Throwable error) { completeExceptionally(error); }
        @Override public void onComplete() { complete(sum); }
    }
}
