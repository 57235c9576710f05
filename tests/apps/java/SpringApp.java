import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.ApplicationListener;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.cache.RedisCacheManager;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.core.RedisKeyExpiredEvent;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.data.redis.listener.KeyExpirationEventMessageListener;
import org.springframework.data.redis.listener.RedisMessageListenerContainer;

/** Spring's cache annotations and expiry events, through Spring Data Redis on Lettuce. */
@Configuration
@EnableCaching
public class SpringApp {
  public static class Titles {
    private final AtomicInteger loads = new AtomicInteger();

    @Cacheable("titles")
    public String find(int id) {
      return "load " + loads.incrementAndGet();
    }

    @CachePut(cacheNames = "titles", key = "#p0")
    public String rename(int id, String title) {
      return title;
    }

    @CacheEvict("titles")
    public void forget(int id) {}

    @CacheEvict(cacheNames = "titles", allEntries = true)
    public void forgetAll() {}
  }

  public static class Expiries implements ApplicationListener<RedisKeyExpiredEvent<?>> {
    final Set<String> keys = ConcurrentHashMap.newKeySet();

    @Override
    public void onApplicationEvent(RedisKeyExpiredEvent<?> event) {
      keys.add(new String(event.getSource()));
    }
  }

  @Bean
  LettuceConnectionFactory connections() {
    return new LettuceConnectionFactory("127.0.0.1", Checks.PORT);
  }

  @Bean
  CacheManager caches(RedisConnectionFactory connections) {
    var forAnHour = RedisCacheConfiguration.defaultCacheConfig().entryTtl(Duration.ofHours(1));
    return RedisCacheManager.builder(connections).cacheDefaults(forAnHour).build();
  }

  @Bean
  RedisMessageListenerContainer listeners(RedisConnectionFactory connections) {
    var container = new RedisMessageListenerContainer();
    container.setConnectionFactory(connections);
    container.setMaxSubscriptionRegistrationWaitingTime(Checks.PATIENCE.toMillis());
    return container;
  }

  /** This listener turns on the server's notifications itself, with CONFIG SET. */
  @Bean
  KeyExpirationEventMessageListener expiryListener(RedisMessageListenerContainer container) {
    return new KeyExpirationEventMessageListener(container);
  }

  public static void main(String[] args) throws Exception {
    Checks.exitOnFailure();
    try (var context = new AnnotationConfigApplicationContext(SpringApp.class, Titles.class, Expiries.class)) {
      var titles = context.getBean(Titles.class);
      var redis = new StringRedisTemplate(context.getBean(RedisConnectionFactory.class));

      Checks.equal(List.of("load 1", "load 1", "load 2"), List.of(titles.find(1), titles.find(1), titles.find(2)));
      Checks.equal(true, redis.getExpire("titles::1") > 0);
      titles.rename(1, "renamed");
      Checks.equal("renamed", titles.find(1));
      titles.forget(1);
      Checks.equal(List.of("load 3", "load 2"), List.of(titles.find(1), titles.find(2)));
      titles.forgetAll();
      Checks.equal(Set.of(), redis.keys("titles::*"));

      redis.opsForValue().set("session", "open", Duration.ofMillis(50));
      Checks.eventually(() -> context.getBean(Expiries.class).keys.contains("session"));
    }
  }
}
