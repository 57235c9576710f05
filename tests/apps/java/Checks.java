import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.Callable;

/** What the Java applications share. */
final class Checks {
  /** Only a failure waits this long. */
  static final Duration PATIENCE = Duration.ofMinutes(2);

  static final int PORT = Integer.parseInt(System.getenv("KERMES_PORT"));

  static void equal(Object expected, Object actual) {
    if (!Objects.equals(expected, actual)) {
      throw new AssertionError("expected " + expected + " but got " + actual);
    }
  }

  static void eventually(Callable<Boolean> condition) throws Exception {
    for (long start = System.nanoTime(); !condition.call(); Thread.sleep(10)) {
      if (System.nanoTime() - start > PATIENCE.toNanos()) {
        throw new AssertionError("the condition never held");
      }
    }
  }

  /** The clients' threads would otherwise keep a failed application alive. */
  static void exitOnFailure() {
    Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> {
      failure.printStackTrace();
      System.exit(1);
    });
  }
}
