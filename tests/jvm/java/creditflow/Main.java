package creditflow;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.testng.IInvokedMethod;
import org.testng.IInvokedMethodListener;
import org.testng.ITestResult;
import org.testng.SkipException;
import org.testng.TestNG;
import org.testng.annotations.Test;

/** Runs the suites, and holds each test to its expected outcome: the TCK reports many faults as skips. */
public final class Main {
    /** {@code excused} starts the names of tests that do not apply, beside the {@code untested_} ones. */
    record Suite(Class<?> tests, int passes, int skips, String excused, String reason) {
        Suite(Class<?> tests, int passes, int skips) { this(tests, passes, skips, null, null); }

        boolean excuses(String test) { return excused != null && test.startsWith(excused); }
    }

    record Tally(int passed, int failed, int skipped) {
        Tally plus(Tally other) { return new Tally(passed + other.passed, failed + other.failed, skipped + other.skipped); }

        @Override public String toString() { return passed + " passed, " + failed + " failed, " + skipped + " skipped"; }
    }

    /** The TCK, once over. */
    static final List<Suite> TCK = List.of(
            new Suite(Tck.FluxPublisher.class, 31, 7),
            new Suite(Tck.BlackboxSubscriber.class, 11, 15),
            new Suite(Tck.WhiteboxSubscriber.class, 14, 13),
            new Suite(Tck.FluxProcessor.class, 48, 20));

    static final List<Suite> FURTHER = List.of(
            new Suite(Tck.IntoPublisher.class, 26, 12, "optional_spec111_", "it serves one subscriber"),
            new Suite(Tck.RunOnThreads.class, 31, 7),
            new Suite(Tck.RunOnTokio.class, 31, 7),
            new Suite(Tck.RunOnSmol.class, 31, 7),
            new Suite(Tck.RunOnAsyncStd.class, 31, 7),
            new Suite(Tck.Submission.class, 31, 7),
            new Suite(Tck.Hub.class, 31, 7),
            new Suite(Peers.class, 13, 0));

    static final long TIME_LIMIT_S = 300;

    public static void main(String[] args) {
        int failed = 1;
        try {
            failed = runAll();
        } catch (Exception error) {
            error.printStackTrace();
        } finally {
            // Rust's threads that have called Java would keep the JVM alive.
            System.exit(failed == 0 ? 0 : 1);
        }
    }

    static int runAll() throws Exception {
        // The suites mostly sleep, so several fit on a core.
        var pool = Executors.newFixedThreadPool(4);
        long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(TIME_LIMIT_S);
        var tckRuns = TCK.stream().map(suite -> pool.submit(() -> run(suite))).toList();
        var furtherRuns = FURTHER.stream().map(suite -> pool.submit(() -> run(suite))).toList();
        Tally tck = report(TCK, tckRuns, deadline);
        Tally further = report(FURTHER, furtherRuns, deadline);
        int panics = Rust.panics();
        System.out.println("\nFurther publishers and peers: " + further + ". Rust panics: " + panics + ".");
        System.out.println("The TCK's four suites (\"failed\" covers the line above too):");
        Tally last = tck.plus(new Tally(0, further.failed + panics, 0));
        System.out.println(last);
        return last.failed;
    }

    static Map<String, ITestResult> run(Suite suite) {
        var results = new ConcurrentHashMap<String, ITestResult>();
        var testng = new TestNG(false);
        testng.setVerbose(0);
        testng.setTestClasses(new Class<?>[] {suite.tests});
        testng.addListener(new IInvokedMethodListener() {
            @Override public void beforeInvocation(IInvokedMethod method, ITestResult result) {
                if (suite.excuses(method.getTestMethod().getMethodName())) throw new SkipException(suite.reason);
            }

            @Override public void afterInvocation(IInvokedMethod method, ITestResult result) {
                if (method.isTestMethod()) results.put(method.getTestMethod().getMethodName(), result);
            }
        });
        testng.run();
        return results;
    }

    static Tally report(List<Suite> suites, List<Future<Map<String, ITestResult>>> runs, long deadline) throws Exception {
        var total = new Tally(0, 0, 0);
        for (int i = 0; i < suites.size(); i++) {
            Map<String, ITestResult> results;
            try {
                results = runs.get(i).get(deadline - System.nanoTime(), TimeUnit.NANOSECONDS);
            } catch (TimeoutException hung) {
                System.out.println("FAILED " + suites.get(i).tests.getSimpleName() + " did not end in time");
                total = total.plus(new Tally(0, 1, 0));
                continue;
            }
            total = total.plus(judge(suites.get(i), results));
        }
        return total;
    }

    static Tally judge(Suite suite, Map<String, ITestResult> results) {
        String name = suite.tests.getSimpleName();
        var faults = new ArrayList<String>();
        int passed = 0, skipped = 0;
        var declared = Arrays.stream(suite.tests.getMethods()).filter(method -> method.isAnnotationPresent(Test.class));
        for (String test : declared.map(Method::getName).sorted().toList()) {
            ITestResult result = results.get(test);
            boolean skips = test.startsWith("untested_") || suite.excuses(test);
            if (result == null) faults.add(test + " did not run");
            else if (result.getStatus() != (skips ? ITestResult.SKIP : ITestResult.SUCCESS)) faults.add(test + ": " + cause(result));
            else if (skips) skipped++;
            else passed++;
        }
        if (faults.isEmpty() && (passed != suite.passes || skipped != suite.skips)) {
            faults.add("should have " + suite.passes + " passes and " + suite.skips + " skips");
        }
        var tally = new Tally(passed, faults.size(), skipped);
        String note = suite.excused == null ? "" : " (" + suite.excused + "*: " + suite.reason + ")";
        System.out.printf("%-20s%s%s%n", name, tally, note);
        faults.forEach(fault -> System.out.println("FAILED " + name + "." + fault));
        return tally;
    }

    static String cause(ITestResult result) {
        Throwable error = result.getThrowable();
        if (error == null) return "passed, but should be skipped";
        var frames = Arrays.stream(error.getStackTrace());
        var place = frames.filter(frame -> frame.getMethodName().equals(result.getName())).findFirst();
        return error + place.map(frame -> " (" + frame.getFileName() + ":" + frame.getLineNumber() + ")").orElse("");
    }
}
