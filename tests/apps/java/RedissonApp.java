import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.redisson.Redisson;
import org.redisson.api.RBucket;
import org.redisson.api.RLock;
import org.redisson.api.RMapCache;
import org.redisson.api.RateType;
import org.redisson.api.RedissonClient;
import org.redisson.api.map.event.EntryExpiredListener;
import org.redisson.config.Config;

/** Redisson's locks, rate limiter and map cache, which are Lua scripts and subscriptions. */
public class RedissonApp {
  public static void main(String[] args) throws Exception {
    Checks.exitOnFailure();
    int patience = (int) Checks.PATIENCE.toMillis();
    var config = new Config().setMinCleanUpDelay(1).setMaxCleanUpDelay(1);
    config.useSingleServer().setAddress("redis://127.0.0.1:" + Checks.PORT)
        .setTimeout(patience).setConnectTimeout(patience).setSubscriptionTimeout(patience);
    var client = Redisson.create(config);
    excludes(client, client.getLock("lock"));
    excludes(client, client.getFairLock("fair"));
    readersShare(client);
    limitsRate(client);
    cachesEntries(client);
    client.shutdown();
  }

  /** Without the lock, the threads would lose each other's updates. */
  static void excludes(RedissonClient client, RLock lock) throws Exception {
    RBucket<Integer> counter = client.getBucket("counter");
    counter.set(0);
    Callable<Void> increment = () -> {
      lock.lock();
      lock.lock();
      Checks.equal(2, lock.getHoldCount());
      counter.set(counter.get() + 1);
      lock.unlock();
      lock.unlock();
      return null;
    };
    var threads = Executors.newFixedThreadPool(4);
    for (var result : threads.invokeAll(Collections.nCopies(60, increment))) {
      result.get();
    }
    threads.shutdown();
    Checks.equal(60, counter.get());
    Checks.equal(false, lock.isLocked());
  }

  static void readersShare(RedissonClient client) throws Exception {
    var lock = client.getReadWriteLock("document");
    lock.readLock().lock();
    var other = CompletableFuture.supplyAsync(() -> List.of(lock.writeLock().tryLock(), lock.readLock().tryLock()));
    Checks.equal(List.of(false, true), other.get());
  }

  static void limitsRate(RedissonClient client) {
    var hourly = client.getRateLimiter("hourly");
    hourly.trySetRate(RateType.OVERALL, 3, Duration.ofHours(1));
    Checks.equal(List.of(true, false, true), List.of(hourly.tryAcquire(2), hourly.tryAcquire(2), hourly.tryAcquire(1)));

    var brisk = client.getRateLimiter("brisk");
    brisk.trySetRate(RateType.OVERALL, 1, Duration.ofMillis(100));
    long start = System.currentTimeMillis();
    for (int i = 0; i < 3; i++) {
      brisk.acquire();
    }
    Checks.equal(true, System.currentTimeMillis() - start >= 200);
  }

  static void cachesEntries(RedissonClient client) throws Exception {
    RMapCache<String, String> cache = client.getMapCache("cache");
    Set<String> expired = ConcurrentHashMap.newKeySet();
    cache.addListener((EntryExpiredListener<String, String>) event -> expired.add(event.getKey() + "=" + event.getValue()));
    cache.put("lasting", "a", 1, TimeUnit.HOURS, 1, TimeUnit.HOURS);
    cache.put("brief", "b", 50, TimeUnit.MILLISECONDS);
    Checks.eventually(() -> expired.contains("brief=b"));
    Checks.equal(Set.of("lasting"), cache.readAllKeySet());
    Checks.equal("a", cache.get("lasting"));

    RMapCache<String, String> bounded = client.getMapCache("bounded");
    bounded.setMaxSize(2);
    List.of("a", "b", "c").forEach(key -> bounded.put(key, key));
    Checks.equal(2, bounded.size());
  }
}
