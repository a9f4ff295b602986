import java.lang.reflect.*;
import java.nio.ByteBuffer;
import java.nio.file.*;
import java.util.*;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.message.*;
import org.apache.kafka.common.protocol.*;
import org.apache.kafka.common.protocol.types.RawTaggedField;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.common.record.internal.*;

/**
 * Writes random internal records of every type and version with Kafka's own classes.
 * Arguments: a folder, and how many of each. FAMILY/0…0.log holds good records, and FAMILY/0…1.log mutated ones.
 */
public class EveryRecord {
    static final Random RANDOM = new Random(1);
    static final String[] TEXTS = {"", "consumer", "orders", "é漢😀", "a\"b\\c/", "\n\t\u0001\u001f\u007f", "\\u001f"};
    static final double[] DOUBLES = {0, -0.0, 1, 0.001, 0.00025, 1048576, 1e7, 52428800, 1.5e300, Double.NaN, -1 / 0.0};
    // Values without which most records would take one early way out of Kafka's decoder.
    static final Map<String, Object> LIKELY = Map.of("protocolType", "consumer", "startOffset", 0L, "endOffset", 9L,
        "remoteLogSegmentState", (byte) 1, "remotePartitionDeleteState", (byte) 2);
    static final String K = "org.apache.kafka.";

    public static void main(String[] arguments) throws Exception {
        Path folder = Path.of(arguments[0]);
        int count = Integer.parseInt(arguments[1]);
        for (String family : List.of("group", "transaction", "share")) {
            write(folder.resolve(family), K + "coordinator." + family + ".generated.CoordinatorRecordType", count);
        }
        write(folder.resolve("metadata"), K + "common.metadata.MetadataRecordType", count);
        write(folder.resolve("remote"), K + "server.log.remote.metadata.storage.generated.MetadataRecordType", count);
        writeControl(folder.resolve("control"), count);
    }

    static void write(Path folder, String types, int count) throws Exception {
        List<SimpleRecord> good = new ArrayList<>(), mutated = new ArrayList<>();
        boolean keyed = types.contains("Coordinator");
        for (Object type : Class.forName(types).getEnumConstants()) {
            ApiMessage value = call(type, keyed ? "newRecordValue" : "newMetadataRecord");
            for (short version = value.lowestSupportedVersion(); version <= value.highestSupportedVersion(); version++) {
                for (int i = 0; i < count; i++) {
                    byte[] body = body(value.getClass(), version), key = null, bytes;
                    if (keyed) {
                        key = prefixed(value.apiKey(), body(call(type, "newRecordKey").getClass(), (short) 0));
                        bytes = prefixed(version, body);
                    } else {
                        bytes = ByteBuffer.allocate(3 + body.length)
                            .put((byte) 1).put((byte) value.apiKey()).put((byte) version).put(body).array();
                    }
                    good.add(new SimpleRecord(1L, key, bytes));
                    if (i == 0) (keyed ? good : mutated).add(new SimpleRecord(1L, key, null));
                    for (int j = 0; j < 3; j++) mutated.add(new SimpleRecord(1L, key, mutate(bytes)));
                    if (keyed) mutated.add(new SimpleRecord(1L, mutate(key), bytes));
                }
            }
        }
        Files.createDirectories(folder);
        Files.write(folder.resolve("00000000000000000000.log"), batch(0, good));
        Files.write(folder.resolve("00000000000000000001.log"), batch(1, mutated));
    }

    static void writeControl(Path folder, int count) throws Exception {
        List<Class<?>> classes = List.of(LeaderChangeMessage.class, SnapshotHeaderRecord.class,
            SnapshotFooterRecord.class, KRaftVersionRecord.class, VotersRecord.class);
        MemoryRecordsBuilder builder = MemoryRecords.builder(ByteBuffer.allocate(1 << 20), (byte) 2, Compression.NONE,
            TimestampType.CREATE_TIME, 0, -1, -1, (short) -1, -1, false, true, 0);
        for (int type = 2; type <= 6; type++) {
            for (int i = 0; i < count; i++) {
                byte[] body = body(classes.get(type - 2), (short) 0);
                ByteBuffer.wrap(body).putShort((short) (i % 3));
                builder.appendControlRecord(1L, ControlRecordType.fromTypeId((short) type), ByteBuffer.wrap(body));
            }
        }
        Files.createDirectories(folder);
        Files.write(folder.resolve("00000000000000000000.log"), array(builder.build().buffer()));
    }

    static byte[] batch(long offset, List<SimpleRecord> records) {
        return array(MemoryRecords.withRecords(offset, Compression.NONE, records.toArray(SimpleRecord[]::new)).buffer());
    }

    static byte[] mutate(byte[] original) {
        byte[] bytes = original.clone();
        int at = RANDOM.nextInt(bytes.length);
        switch (RANDOM.nextInt(7)) {
            case 0 -> bytes = Arrays.copyOf(bytes, at);
            case 1 -> bytes = Arrays.copyOf(bytes, bytes.length + 2);
            case 2 -> bytes[Math.min(RANDOM.nextInt(3), bytes.length - 1)] += (byte) (RANDOM.nextInt(9) - 1);
            case 3 -> Arrays.fill(bytes, at, Math.min(at + 1 + RANDOM.nextInt(6), bytes.length), (byte) -1);
            case 4 -> bytes[at] = 0;
            default -> bytes[at] ^= (byte) (1 << RANDOM.nextInt(8));
        }
        return bytes;
    }

    /** Kafka refuses a null where none may be, and a field that the version lacks: try until it accepts one. */
    static byte[] body(Class<?> type, short version) throws Exception {
        while (true) {
            Message message = (Message) fill(type.getConstructor().newInstance());
            try {
                return array(MessageUtil.toByteBufferAccessor(message, version).buffer());
            } catch (RuntimeException refused) {
                continue;
            }
        }
    }

    static Object fill(Object message) throws Exception {
        for (Field field : message.getClass().getDeclaredFields()) {
            if (field.getModifiers() != 0 || RANDOM.nextInt(4) == 0) continue;
            field.setAccessible(true);
            if (!field.getType().isPrimitive() && RANDOM.nextInt(12) == 0) {
                field.set(message, null);
            } else if (field.getName().equals("subscription") || field.getName().equals("assignment")) {
                short version = (short) RANDOM.nextInt(4);
                boolean subscription = field.getName().equals("subscription");
                Class<?> blob = subscription ? ConsumerProtocolSubscription.class : ConsumerProtocolAssignment.class;
                field.set(message, prefixed(version, body(blob, version)));
            } else if (LIKELY.containsKey(field.getName()) && RANDOM.nextInt(5) > 0) {
                field.set(message, LIKELY.get(field.getName()));
            } else {
                field.set(message, any(field.getGenericType()));
            }
        }
        if (RANDOM.nextInt(20) == 0) ((Message) message).unknownTaggedFields().add(new RawTaggedField(77, new byte[3]));
        return message;
    }

    @SuppressWarnings("unchecked")
    static Object any(Type type) throws Exception {
        long number = RANDOM.nextInt(4) == 0 ? RANDOM.nextLong() : RANDOM.nextInt(9) - 1;
        if (type == boolean.class) return RANDOM.nextBoolean();
        if (type == byte.class) return (byte) number;
        if (type == short.class || type == Short.class) return (short) number;
        if (type == int.class || type == Integer.class) return (int) number;
        if (type == long.class) return number;
        if (type == double.class) return DOUBLES[RANDOM.nextInt(DOUBLES.length)];
        if (type == String.class) return TEXTS[RANDOM.nextInt(TEXTS.length)];
        if (type == Uuid.class) return new Uuid(RANDOM.nextLong(), number);
        if (type == byte[].class || type == ByteBuffer.class) {
            byte[] bytes = new byte[RANDOM.nextInt(90)];
            RANDOM.nextBytes(bytes);
            return type == byte[].class ? bytes : ByteBuffer.wrap(bytes);
        }
        Object made = type instanceof Class<?> plain ? plain.getConstructor().newInstance() : new ArrayList<>();
        if (!(made instanceof Collection)) return fill(made);
        Type generic = type instanceof Class<?> plain ? plain.getGenericSuperclass() : type;
        for (int i = RANDOM.nextInt(3); i > 0; i--) {
            ((Collection<Object>) made).add(any(((ParameterizedType) generic).getActualTypeArguments()[0]));
        }
        return made;
    }

    static ApiMessage call(Object type, String method) throws Exception {
        return (ApiMessage) type.getClass().getMethod(method).invoke(type);
    }

    static byte[] prefixed(short prefix, byte[] body) {
        return ByteBuffer.allocate(2 + body.length).putShort(prefix).put(body).array();
    }

    static byte[] array(ByteBuffer buffer) {
        byte[] bytes = new byte[buffer.remaining()];
        buffer.get(bytes);
        return bytes;
    }
}
