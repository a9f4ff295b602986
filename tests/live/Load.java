import java.time.Duration;
import java.util.*;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.*;

/**
 * Load ADDRESS: makes its topics, prints "ready", and writes to them until its standard input ends. Then it prints how
 * many records it sent, how many were acknowledged, and how many of them went to "kept".
 *
 * <p>Segments are small, so they roll every second or so. Retention trims "expiring" and "txn", the cleaner works on
 * "compacted", and "kept" loses nothing: its keys count its offsets. Every value is its key, repeated.
 */
public class Load {
    static final AtomicLong sent = new AtomicLong(), acknowledged = new AtomicLong();
    static volatile boolean stopping;

    public static void main(String[] args) throws Exception {
        Admin.create(Map.of("bootstrap.servers", args[0])).createTopics(List.of(
            topic("kept", 1, Map.of()),
            topic("expiring", 2, Map.of("retention.ms", "4000")),
            topic("txn", 1, Map.of("retention.bytes", "200000")),
            topic("compacted", 1, Map.of("cleanup.policy", "compact", "min.cleanable.dirty.ratio", "0.01",
                "delete.retention.ms", "1000")))).all().get();
        Producer<String, String> plain = producer(args[0], Map.of());
        Producer<String, String> packed = producer(args[0], Map.of("compression.type", "lz4"));
        Producer<String, String> transactional = producer(args[0],
            Map.of("transactional.id", "load", "max.in.flight.requests.per.connection", "1"));
        transactional.initTransactions();
        Consumer<String, String> consumer = new KafkaConsumer<>(
            Map.of("bootstrap.servers", args[0], "group.id", "load", "auto.commit.interval.ms", "100"),
            new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of("kept"));
        new Thread(() -> {
            new Scanner(System.in).hasNext();
            stopping = true;
        }).start();

        long kept = 0;
        for (int round = 0; !stopping; round++) {
            transactional.beginTransaction();
            for (int i = 0; i < 10; i++) {
                send(plain, "kept", kept++, 40);
                // Batches of many pages, which a reader can meet half written.
                send(plain, "expiring", round * 10L + i, 1500);
                send(packed, "compacted", (round * 10L + i) % 997, round % 7 == 0 ? 0 : 40);
                send(transactional, "txn", round * 10L + i, 40);
            }
            transactional.flush();
            if (round % 3 == 0) transactional.abortTransaction();
            else transactional.commitTransaction();
            consumer.poll(Duration.ZERO);
            if (round == 0) System.out.println("ready");
            Thread.sleep(20);
        }
        plain.close();
        packed.close();
        transactional.close();
        System.out.println(sent + " " + acknowledged + " " + kept);
        System.exit(0);
    }

    static NewTopic topic(String name, int partitions, Map<String, String> extra) {
        Map<String, String> configs = new HashMap<>(extra);
        configs.putAll(Map.of("internal.segment.bytes", "200000", "segment.ms", name.equals("kept") ? "3000" : "1000"));
        return new NewTopic(name, partitions, (short) 1).configs(configs);
    }

    static Producer<String, String> producer(String address, Map<String, Object> extra) {
        Map<String, Object> settings = new HashMap<>(extra);
        settings.putAll(Map.of("bootstrap.servers", address, "batch.size", "65536"));
        return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    }

    static void send(Producer<String, String> producer, String topic, long number, int repeats) {
        String key = number + ";";
        sent.incrementAndGet();
        producer.send(new ProducerRecord<>(topic, key, repeats == 0 ? null : key.repeat(repeats)), (stored, failure) -> {
            if (failure == null) acknowledged.incrementAndGet();
            else failure.printStackTrace();
        });
    }
}
