import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Random;
import org.apache.kafka.common.compress.Compression;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.common.record.internal.*;

/** Writes, with Kafka's own record classes, the segments that published broker directories lack. One folder each. */
public class Samples {
    static final long T = 1_700_000_000_000L;
    static Path root;

    public static void main(String[] args) throws Exception {
        root = Path.of(args[0]);
        for (byte magic = 0; magic <= 2; magic++)
            for (CompressionType codec : CompressionType.values())
                if (magic == 2 || codec != CompressionType.ZSTD)
                    write("magic" + magic + "-" + codec.name, 100, plain(magic, codec));
        write("headers", 0, headers());
        write("utf8", 0, utf8());
        write("compacted", 0, compacted());
        write("transactions", 0, transactions());
        write("numbers", 0, numbers());
    }

    static List<ByteBuffer> plain(byte magic, CompressionType codec) {
        List<ByteBuffer> batches = new ArrayList<>();
        long offset = 100;
        for (int i = 0; i < 4; i++) {
            TimestampType type = magic == 0 ? TimestampType.NO_TIMESTAMP_TYPE
                : i == 2 ? TimestampType.LOG_APPEND_TIME : TimestampType.CREATE_TIME;
            MemoryRecordsBuilder batch = builder(magic, codec, type, offset, -1, -1, false, false, -1);
            batch.appendWithOffset(offset++, T + i, bytes("key-" + i), bytes("{\"city\": \"Zürich 東京 🚀\"}"));
            batch.appendWithOffset(offset++, T - 5, null, bytes("no key"));
            offset += i;
            batch.appendWithOffset(offset++, T + 9 * i, bytes("tombstone"), (byte[]) null);
            batch.appendWithOffset(offset++, T, bytes(""), bytes(i == 3 ? "more than one block ".repeat(4000) : ""));
            batch.appendWithOffset(offset++, T, (byte[]) null, (byte[]) null);
            batches.add(batch.build().buffer());
        }
        return batches;
    }

    static List<ByteBuffer> headers() {
        MemoryRecordsBuilder batch = simple(0);
        batch.append(T, bytes("k"), bytes("v"), new Header[] {
            new RecordHeader("", bytes("")), new RecordHeader("a,b]", null), new RecordHeader("größe", hex("ff00")),
            new RecordHeader("twice", bytes("1")), new RecordHeader("twice", bytes("2"))});
        batch.append(T, bytes("\u001b[2J\u009b1m"), bytes("line\nbreak\r\u0000\u007f\t=1+1"), new Header[] {
            new RecordHeader("\u001b]0;title\u0007", bytes("<script>"))});
        return List.of(batch.build().buffer());
    }

    static List<ByteBuffer> utf8() {
        MemoryRecordsBuilder batch = simple(0);
        for (String text : ("80 c0af c2 c241 e0 e080 e0a0 e08080 e0a041 e241 eda080 eda0 eda041 edb080edb080 ed9fbf ed efbfbd efbbbf "
                + "f0 f080 f090 f09080 f0908041 f09041 f0808080 f4908080 f490 f48fbfbf f5808080 f8888080 ff fe41").split(" "))
            batch.append(T, hex(text), hex("41" + text + "42"));
        byte[] edges = hex("417f808f909fa0bfc0c1c2dfe0e1ecedeeeff0f1f3f4f5ff");
        Random random = new Random(1);
        for (int i = 0; i < 3000; i++) {
            byte[] value = new byte[1 + random.nextInt(12)];
            for (int j = 0; j < value.length; j++) value[j] = edges[random.nextInt(edges.length)];
            batch.append(T, null, value);
        }
        return List.of(batch.build().buffer());
    }

    static List<ByteBuffer> compacted() {
        MemoryRecordsBuilder batch = builder((byte) 2, CompressionType.LZ4, TimestampType.CREATE_TIME, 0, 7, 3, false, false, T + 86_400_000);
        batch.appendWithOffset(2, T, bytes("gone"), (byte[]) null);
        batch.appendWithOffset(5, T + 1, bytes("kept"), bytes("v"));
        batch.overrideLastOffset(9);
        return List.of(batch.build().buffer(), empty(10, 14, false), empty(15, 15, true));
    }

    static List<ByteBuffer> transactions() throws Exception {
        MemoryRecordsBuilder data = builder((byte) 2, CompressionType.NONE, TimestampType.CREATE_TIME, 0, 7, Integer.MAX_VALUE - 1, true, false, -1);
        for (int i = 0; i < 4; i++) data.append(T, bytes("k"), bytes("the sequence wraps"));
        MemoryRecordsBuilder unknown = builder((byte) 2, CompressionType.NONE, TimestampType.CREATE_TIME, 6, -1, -1, false, true, -1);
        unknown.appendUncheckedWithOffset(6, new SimpleRecord(T, hex("00010063"), bytes("a control type from the future")));
        return List.of(data.build().buffer(), marker(4, ControlRecordType.ABORT), marker(5, ControlRecordType.COMMIT), unknown.build().buffer());
    }

    static List<ByteBuffer> numbers() {
        MemoryRecordsBuilder batch = simple(0);
        batch.append(0, hex("0000000000000001"), hex("ffffffffffffffff"));
        batch.append(Long.MAX_VALUE, hex("8000000000000000"), hex("7fffffffffffffff00"));
        batch.append(-1, (byte[]) null, hex("0102030405060708"));
        return List.of(batch.build().buffer());
    }

    static ByteBuffer marker(long offset, ControlRecordType type) {
        return MemoryRecords.withEndTransactionMarker(offset, T, 3, 7, (short) 1, new EndTransactionMarker(type, 12)).buffer();
    }

    static ByteBuffer empty(long first, long last, boolean control) {
        ByteBuffer buffer = ByteBuffer.allocate(DefaultRecordBatch.RECORD_BATCH_OVERHEAD);
        DefaultRecordBatch.writeEmptyHeader(buffer, (byte) 2, 7, (short) 1, control ? -1 : 13, first, last, 3, TimestampType.CREATE_TIME, T, true, control);
        return buffer.flip();
    }

    static MemoryRecordsBuilder simple(long offset) {
        return builder((byte) 2, CompressionType.NONE, TimestampType.CREATE_TIME, offset, -1, -1, false, false, -1);
    }

    static MemoryRecordsBuilder builder(byte magic, CompressionType codec, TimestampType type, long offset, long producer,
                                        int sequence, boolean transactional, boolean control, long horizon) {
        return new MemoryRecordsBuilder(new org.apache.kafka.common.utils.internals.ByteBufferOutputStream(1 << 10), magic,
            Compression.of(codec).build(), type, offset, type == TimestampType.LOG_APPEND_TIME ? T + 77 : -1, producer,
            (short) (producer < 0 ? -1 : 1), sequence, transactional, control, magic == 2 ? 3 : -1, 1 << 20, horizon);
    }

    static void write(String name, long base, List<ByteBuffer> batches) throws Exception {
        Path folder = Files.createDirectories(root.resolve(name + "-0"));
        try (var out = Files.newOutputStream(folder.resolve(String.format("%020d.log", base)))) {
            for (ByteBuffer batch : batches) out.write(batch.array(), batch.arrayOffset() + batch.position(), batch.remaining());
        }
    }

    static byte[] bytes(String text) { return text.getBytes(StandardCharsets.UTF_8); }

    static byte[] hex(String text) { return HexFormat.of().parseHex(text); }
}
