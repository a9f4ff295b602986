/* DumpLogSegments' loops: follow the lengths, and print the ordinary batches. See twin/dump.py. */
#include "text.h"

#include <assert.h>

enum { RECORDS = 1, METADATA = 2, CONTENTS = 4 };
enum { MIN_LENGTH = 14, LINE_ROOM = 512 };

/* The writers below do not check their room. print_batch leaves LINE_ROOM for each line, and three bytes for each byte
 * of a record, since an invalid byte becomes U+FFFD. These are the longest lines without that text: their fixed words,
 * and their numbers at full width. A field that is added to a line must be added here. */
enum { INT16_CHARS = 6, INT32_CHARS = 11, INT64_CHARS = 20 };
enum {
    MAX_BATCH_LINE = sizeof "baseOffset:  lastOffset:  count:  baseSequence:  lastSequence:  producerId: "
                            " producerEpoch:  partitionLeaderEpoch:  isTransactional: false isControl: false"
                            " deleteHorizonMs: OptionalLong[] position:  NoTimestampType:  size:  magic: 2"
                            " compresscodec: snappy crc:  isvalid: false\n" +
                     6 * INT64_CHARS + 6 * INT32_CHARS + INT16_CHARS,
    MAX_RECORD_LINE = sizeof "| offset:  NoTimestampType:  keySize:  valueSize:  isValid: false crc:  sequence: "
                             " headerKeys: [] endTxnMarker: COMMIT coordinatorEpoch:  key:  payload: \n" +
                      2 * INT64_CHARS + 5 * INT32_CHARS,
};
_Static_assert((int)MAX_BATCH_LINE <= LINE_ROOM && (int)MAX_RECORD_LINE <= LINE_ROOM, "a line can outgrow LINE_ROOM");

typedef enum { PRINTED, NO_ROOM, NOT_ORDINARY } Outcome;

PyObject *py_follow_lengths(PyObject *self, PyObject *args) {
    Py_buffer data;
    long long at, stop, room, previous, highest, regressions = 0, before = 0, after = 0;
    if (!PyArg_ParseTuple(args, "y*LLLLL", &data, &at, &stop, &room, &previous, &highest)) return NULL;
    const uint8_t *start = data.buf, *end = start + data.len;
    Py_BEGIN_ALLOW_THREADS
    while (at >= 0 && at < stop && at <= data.len - LOG_OVERHEAD && at + MAGIC_AT + 1 < room) {
        int64_t length = (int32_t)be32(start + at + 8);
        if (length < MIN_LENGTH || length > room - at - LOG_OVERHEAD) break;
        Batch b;
        if (read_header(start + at, end, &b)) {
            if (b.last_offset > highest) break;
            if (b.base_offset <= previous && regressions++ == 0) before = previous, after = b.base_offset;
            previous = b.last_offset;
        }
        at += LOG_OVERHEAD + length;
    }
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&data);
    return Py_BuildValue("LLLLL", at, previous, regressions, before, after);
}

/* One character of UTF-8, or U+FFFD for as many bytes as Java's decoder rejects at once. */
static inline char *character(char *o, const uint8_t **at, const uint8_t *end) {
    const uint8_t *p = *at;
    uint8_t lead = *p, low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80, high = lead == 0xF4 ? 0x8F : 0xBF;
    int wanted = lead < 0xC2 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF5 ? 4 : 0, got = 1;
    for (; got < wanted && got < end - p && p[got] >= low && p[got] <= high; got++) low = 0x80, high = 0xBF;
    *at += got;
    if (got != wanted || (lead == 0xED && p[1] >= 0xA0)) return TEXT(o, "\xEF\xBF\xBD");
    while (got--) *o++ = (char)*p++;
    return o;
}

char *java_text(char *o, Slice s) {
    const uint8_t *p = s.data, *end = p + s.size;
    while (p < end) {
        for (uint64_t w[4]; end - p >= 32; p += 32, o += 32) {
            memcpy(w, p, 32);
            if ((w[0] | w[1] | w[2] | w[3]) & 0x8080808080808080) break;
            memcpy(o, p, 32);
        }
        for (uint64_t w; end - p >= 8 && (memcpy(&w, p, 8), !(w & 0x8080808080808080)); p += 8, o += 8) memcpy(o, p, 8);
        while (p < end && *p < 0x80) *o++ = (char)*p++;
        while (p < end && *p >= 0x80) o = character(o, &p, end);
    }
    return o;
}

static inline int32_t sequence_after(int32_t sequence, int32_t steps) {
    uint32_t wrapped = sequence > (int32_t)((uint32_t)INT32_MAX - (uint32_t)steps);
    return (int32_t)((uint32_t)sequence + (uint32_t)steps + (wrapped << 31));
}

static inline char *timestamp(char *o, const Batch *b, int64_t time) {
    if (b->magic == 0) return FIELD(o, " NoTimestampType: ", time);
    return b->attributes & LOG_APPEND_TIME ? FIELD(o, " LogAppendTime: ", time) : FIELD(o, " CreateTime: ", time);
}

static inline char *batch_line(char *o, const Batch *b, int64_t position, bool valid) {
    static const char codecs[][8] = {"none", "gzip", "snappy", "lz4", "zstd"};
    static const int lengths[] = {4, 4, 6, 3, 4};
    if (b->magic < 2) {
        o = FIELD(o, "offset: ", b->last_offset);
    } else {
        int32_t steps = (int32_t)((uint64_t)b->last_offset - (uint64_t)b->base_offset);
        o = FIELD(o, "baseOffset: ", b->base_offset);
        o = FIELD(o, " lastOffset: ", b->last_offset);
        o = FIELD(o, " count: ", b->record_count);
        o = FIELD(o, " baseSequence: ", b->base_sequence);
        o = FIELD(o, " lastSequence: ", b->base_sequence == -1 ? -1 : sequence_after(b->base_sequence, steps));
        o = FIELD(o, " producerId: ", b->producer_id);
        o = FIELD(o, " producerEpoch: ", b->producer_epoch);
        o = FIELD(o, " partitionLeaderEpoch: ", b->leader_epoch);
        o = FLAG(o, " isTransactional: ", b->attributes & TRANSACTIONAL);
        o = FLAG(o, " isControl: ", b->attributes & CONTROL);
        if (b->attributes & DELETE_HORIZON) o = FIELD(o, " deleteHorizonMs: OptionalLong[", b->base_timestamp), *o++ = ']';
        else o = TEXT(o, " deleteHorizonMs: OptionalLong.empty");
    }
    o = timestamp(FIELD(o, " position: ", position), b, b->max_timestamp);
    o = FIELD(o, " size: ", b->size);
    o = FIELD(o, " magic: ", b->magic);
    o = TEXT(o, " compresscodec: ");
    o = (char *)memcpy(o, codecs[b->attributes & CODEC_MASK], 8) + lengths[b->attributes & CODEC_MASK];
    o = FIELD(o, " crc: ", b->crc);
    o = FLAG(o, " isvalid: ", valid);
    return TEXT(o, "\n");
}

static inline bool is_marker(const Record *r) {
    return r->key.size == 4 && be32(r->key.data) <= 1 && r->value.size == 6 && be16(r->value.data) == 0;
}

static inline char *record_line(char *o, const Batch *b, const Record *r, int mode, bool valid) {
    if (mode & METADATA) {
        bool has_sizes = b->magic < 2;
        o = FIELD(o, "| offset: ", wrap_add(b->base_offset, r->offset_delta));
        o = timestamp(o, b, record_timestamp(b, r));
        o = FIELD(o, " keySize: ", r->key.size >= 0 || has_sizes ? r->key.size : -1);
        o = FIELD(o, " valueSize: ", r->value.size >= 0 || has_sizes ? r->value.size : -1);
        if (b->magic < 2) {
            o = FLAG(o, " isValid: ", valid);
            o = FIELD(o, " crc: ", b->crc);
        } else {
            o = FIELD(o, " sequence: ", b->base_sequence < 0 ? -1 : sequence_after(b->base_sequence, r->offset_delta));
            o = TEXT(o, " headerKeys: [");
            const uint8_t *p = r->headers;
            for (Slice key, value; read_slice(&p, r->end, &key) && read_slice(&p, r->end, &value);) {
                o = java_text(o, key);
                if (p < r->end) *o++ = ',';
            }
            *o++ = ']';
        }
        if (b->attributes & CONTROL) {
            o = be32(r->key.data) ? TEXT(o, " endTxnMarker: COMMIT") : TEXT(o, " endTxnMarker: ABORT");
            o = FIELD(o, " coordinatorEpoch: ", (int32_t)be32(r->value.data + 2));
        }
    }
    if (mode & CONTENTS && !(b->attributes & CONTROL)) {
        if (!(mode & METADATA) && (r->key.size >= 0 || r->value.size >= 0)) *o++ = '|';
        if (r->key.size >= 0) o = java_text(TEXT(o, " key: "), r->key);
        if (r->value.size >= 0) o = java_text(TEXT(o, " payload: "), r->value);
    }
    return TEXT(o, "\n");
}

static inline bool read_legacy_slice(const uint8_t **p, const uint8_t *end, Slice *out) {
    if (end - *p < 4 || (out->size = (int32_t)be32(*p)) > end - *p - 4) return false;
    out->data = *p + 4;
    *p = out->data + (out->size > 0 ? out->size : 0);
    return true;
}

/* Moves *out only if the whole batch was printed. */
static inline Outcome print_batch(const uint8_t *p, const Batch *b, int64_t position, int mode, const Py_buffer *body,
                                  char **out, const char *limit) {
    int codec = b->attributes & CODEC_MASK;
    if (b->magic > 2 || codec > 4 || (mode & RECORDS && codec && (b->magic < 2 || !body))) return NOT_ORDINARY;
    if (limit - *out < LINE_ROOM) return NO_ROOM;
    bool valid = crc_matches(p, b);
    char *o = batch_line(*out, b, position, valid);
    assert(o - *out <= MAX_BATCH_LINE);
    const uint8_t *end = p + b->size;
    Record r = {0};
    if (mode & RECORDS && b->magic < 2) {
        p += header_size(b->magic) - 8;
        if (!read_legacy_slice(&p, end, &r.key) || !read_legacy_slice(&p, end, &r.value)) return NOT_ORDINARY;
        if (limit - o < LINE_ROOM + 3 * b->size) return NO_ROOM;
        o = record_line(o, b, &r, mode, valid);
    } else if (mode & RECORDS) {
        if (codec) p = body->buf, end = p + body->len;
        else p += HEADER_SIZE;
        for (int32_t i = 0; i < b->record_count; i++, p = r.end) {
            if (!read_record(p, end, &r) || (b->attributes & CONTROL && !is_marker(&r))) return NOT_ORDINARY;
            if (limit - o < LINE_ROOM + 3 * (int64_t)(r.end - p)) return NO_ROOM;
            char *line_end = record_line(o, b, &r, mode, valid);
            assert(line_end - o <= MAX_RECORD_LINE + 3 * (r.end - p));
            o = line_end;
        }
        if (b->record_count < 0 || p != end) return NOT_ORDINARY;
    }
    *out = o;
    return PRINTED;
}

PyObject *py_dump_lines(PyObject *self, PyObject *args) {
    Py_buffer data, body, out;
    long long position;
    int mode;
    Py_ssize_t used;
    if (!PyArg_ParseTuple(args, "y*Liz*w*n", &data, &position, &mode, &body, &out, &used)) return NULL;
    const uint8_t *start = data.buf, *end = start + data.len, *p = start;
    Outcome outcome = NO_ROOM;
    if (used >= 0 && used <= out.len) {
        char *o = (char *)out.buf + used, *limit = (char *)out.buf + out.len;
        outcome = PRINTED;
        Py_BEGIN_ALLOW_THREADS
        for (Batch b; read_batch(p, end, &b); p += b.size) {
            const Py_buffer *given = p == start && body.obj ? &body : NULL;
            outcome = print_batch(p, &b, wrap_add(position, p - start), mode, given, &o, limit);
            if (outcome != PRINTED) break;
        }
        Py_END_ALLOW_THREADS
        used = o - (char *)out.buf;
    }
    PyBuffer_Release(&data), PyBuffer_Release(&body), PyBuffer_Release(&out);
    return Py_BuildValue("nnO", (Py_ssize_t)(p - start), used, outcome == NO_ROOM ? Py_True : Py_False);
}
