import java.time.Duration;
import java.time.OffsetDateTime;
import java.time.format.DateTimeFormatter;
import java.util.Locale;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;
import java.util.regex.Pattern;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;

/** Parse, filter, group by visitor, session windows. Prints seconds, page views and sessions. */
public class StreamsSessions {
    static final DateTimeFormatter TIME =
        DateTimeFormatter.ofPattern("dd/MMM/yyyy:HH:mm:ss Z", Locale.ENGLISH);
    static final Pattern ROBOT = Pattern.compile("bot|python", Pattern.CASE_INSENSITIVE);
    static final Set<String> ASSETS = Set.of("webp", "js", "css", "woff2", "ico", "txt");
    static final ConcurrentHashMap<String, Long> times = new ConcurrentHashMap<>();
    static final ConcurrentHashMap<String, Boolean> robots = new ConcurrentHashMap<>();
    static volatile long started;

    static long time(String line) {
        if (started == 0) started = System.nanoTime();
        int at = line.indexOf('[') + 1;
        return times.computeIfAbsent(line.substring(at, at + 26),
            text -> OffsetDateTime.parse(text, TIME).toInstant().toEpochMilli());
    }

    /** Returns the visitor and the page, or nulls for a line that is no page view. */
    static KeyValue<String, String> view(String line) {
        int request = line.indexOf('"') + 1, status = line.indexOf('"', request) + 2;
        boolean shown = line.charAt(status) == '2' || line.startsWith("304", status);
        if (!shown || !line.startsWith("GET ", request)) return KeyValue.pair(null, null);
        String page = line.substring(request + 4, line.indexOf(' ', request + 4));
        if (page.indexOf('?') >= 0) page = page.substring(0, page.indexOf('?'));
        if (ASSETS.contains(page.substring(page.lastIndexOf('.') + 1))) return KeyValue.pair(null, null);
        String agent = line.substring(line.lastIndexOf('"', line.length() - 2) + 1, line.length() - 1);
        if (robots.computeIfAbsent(agent, text -> ROBOT.matcher(text).find())) return KeyValue.pair(null, null);
        return KeyValue.pair(line.substring(0, line.indexOf(' ') + 1) + agent.hashCode(), page);
    }

    /** Arguments: brokers, topic, page views to wait for, threads, application id. */
    public static void main(String[] args) throws Exception {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", args[0]);
        settings.put("num.stream.threads", args[3]);
        settings.put("application.id", args[4]);
        settings.put("state.dir", "state");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        settings.put("statestore.cache.max.bytes", 128 << 20);
        settings.put("producer.compression.type", "lz4");
        settings.put("producer.batch.size", 1 << 17);

        long wanted = Long.parseLong(args[2]);
        AtomicLong views = new AtomicLong(), sessions = new AtomicLong();
        CountDownLatch done = new CountDownLatch(1);
        StreamsBuilder builder = new StreamsBuilder();
        builder.stream(args[1], Consumed.with(Serdes.String(), Serdes.String())
                .withTimestampExtractor((record, previous) -> time((String) record.value())))
            .map((key, line) -> view(line))
            .filter((visitor, page) -> visitor != null)
            .groupByKey()
            .windowedBy(SessionWindows.ofInactivityGapAndGrace(Duration.ofMinutes(45), Duration.ofMinutes(30)))
            .aggregate(() -> "", (visitor, page, pages) -> {
                if (pages.isEmpty()) sessions.incrementAndGet();
                if (views.incrementAndGet() == wanted) done.countDown();
                return pages + page + " ";
            }, (visitor, first, second) -> first + second);

        new KafkaStreams(builder.build(), settings).start();
        done.await();
        System.out.println((System.nanoTime() - started) / 1e9 + " " + views + " " + sessions);
        Runtime.getRuntime().halt(0);
    }
}
