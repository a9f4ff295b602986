/* What every part of the kernel shares: byte order, checksums, and the layouts of a batch and a record.
 * Every reader takes the end of its buffer and never looks past it. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void crc_init(void);
extern uint32_t (*crc32c)(uint32_t crc, const uint8_t *data, size_t size);
uint32_t crc32_legacy(uint32_t crc, const uint8_t *data, size_t size);

static inline uint16_t be16(const uint8_t *p) { return (uint16_t)(p[0] << 8 | p[1]); }
static inline uint32_t be32(const uint8_t *p) {
    return (uint32_t)p[0] << 24 | (uint32_t)p[1] << 16 | (uint32_t)p[2] << 8 | p[3];
}
static inline uint64_t be64(const uint8_t *p) { return (uint64_t)be32(p) << 32 | be32(p + 4); }
static inline void put32(uint8_t *p, uint32_t v) { p[0] = v >> 24, p[1] = v >> 16, p[2] = v >> 8, p[3] = v; }
static inline void put64(uint8_t *p, uint64_t v) { put32(p, v >> 32), put32(p + 4, (uint32_t)v); }

/* Java's longs wrap, and damaged fields make them do so. */
static inline int64_t wrap_add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }

enum { LOG_OVERHEAD = 12, MAGIC_AT = 16, CRC_FROM = 21, HEADER_SIZE = 61, SMALLEST_BATCH = 26 };
enum { OFFSET_ENTRY = 8, TIME_ENTRY = 12 };
enum { CODEC_MASK = 7, LOG_APPEND_TIME = 8, TRANSACTIONAL = 16, CONTROL = 32, DELETE_HORIZON = 64 };

/* The fields of format/batch.py's Batch, with the same stand-ins for what magic 0 and 1 lack. */
typedef struct {
    int64_t size, base_offset, last_offset, base_timestamp, max_timestamp, producer_id;
    int32_t leader_epoch, base_sequence, record_count;
    uint32_t crc;
    int16_t producer_epoch;
    uint16_t attributes;
    uint8_t magic;
} Batch;

/* Called once a batch. Inlined, it reads only the fields that its caller uses. */
#define HOT static inline __attribute__((always_inline))

static inline int header_size(uint8_t magic) { return magic == 0 ? 26 : magic == 1 ? 34 : HEADER_SIZE; }

/* False if the header itself does not fit. Says nothing of the length field or the CRC. */
HOT bool read_header(const uint8_t *p, const uint8_t *end, Batch *b) {
    if (end - p <= MAGIC_AT || end - p < header_size(p[MAGIC_AT])) return false;
    b->magic = p[MAGIC_AT];
    b->base_offset = (int64_t)be64(p);
    b->size = (int64_t)(int32_t)be32(p + 8) + LOG_OVERHEAD;
    if (b->magic >= 2) {
        b->leader_epoch = (int32_t)be32(p + 12);
        b->crc = be32(p + 17);
        b->attributes = be16(p + 21);
        b->last_offset = wrap_add(b->base_offset, (int32_t)be32(p + 23));
        b->base_timestamp = (int64_t)be64(p + 27);
        b->max_timestamp = (int64_t)be64(p + 35);
        b->producer_id = (int64_t)be64(p + 43);
        b->producer_epoch = (int16_t)be16(p + 51);
        b->base_sequence = (int32_t)be32(p + 53);
        b->record_count = (int32_t)be32(p + 57);
    } else {
        b->crc = be32(p + 12);
        b->attributes = p[17] & (b->magic ? CODEC_MASK | LOG_APPEND_TIME : CODEC_MASK);
        b->last_offset = b->base_offset;
        b->base_timestamp = b->max_timestamp = b->magic ? (int64_t)be64(p + 18) : -1;
        b->producer_id = b->producer_epoch = -1;
        b->leader_epoch = b->base_sequence = -1;
        b->record_count = 1;
    }
    return true;
}

/* False unless a whole batch lies at p. The loop over a run is: for (; read_batch(p, end, &b); p += b.size) */
HOT bool read_batch(const uint8_t *p, const uint8_t *end, Batch *b) {
    return read_header(p, end, b) && b->size >= header_size(b->magic) && b->size <= end - p;
}

static inline bool crc_matches(const uint8_t *p, const Batch *b) {
    return b->crc == (b->magic >= 2 ? crc32c(0, p + CRC_FROM, b->size - CRC_FROM)
                                    : crc32_legacy(0, p + MAGIC_AT, b->size - MAGIC_AT));
}

/* The positions as a list. `positions` is freed; NULL stands for an allocation that failed. */
PyObject *position_list(long long *positions, size_t count);

/* Given a whole batch at p: the end of the one or few from there on whose CRCs match, or p if its own does not. */
extern const uint8_t *(*verify_some)(const uint8_t *p, const uint8_t *end);

/* A key, value or header field. A size below zero means null. */
typedef struct {
    const uint8_t *data;
    int32_t size;
} Slice;

/* Writes `s` as Java decodes it, in up to three times its size, and returns the place after. */
char *java_text(char *o, Slice s);

typedef struct {
    int64_t timestamp_delta;
    int32_t offset_delta, header_count;
    Slice key, value;
    const uint8_t *headers, *end; /* header_count pairs of read_slice() lie between the two */
} Record;

/* Appends the fields of format/records.py's Record to a list. False if that raised. */
bool append_record(PyObject *list, const Record *r, int64_t offset, int64_t time, Py_ssize_t position, Py_ssize_t size);

static inline int64_t record_timestamp(const Batch *b, const Record *r) {
    return b->attributes & LOG_APPEND_TIME ? b->max_timestamp : wrap_add(b->base_timestamp, r->timestamp_delta);
}

HOT bool read_unsigned(const uint8_t **p, const uint8_t *end, int bits, uint64_t *out) {
    if (__builtin_expect(end - *p >= 2, 1)) { /* nearly every number in a record has one byte or two */
        const uint8_t *at = *p;
        if (at[0] < 0x80) return *p += 1, *out = at[0], true;
        if (at[1] < 0x80) return *p += 2, *out = (at[0] & 0x7f) | (uint64_t)at[1] << 7, true;
    }
    uint64_t raw = 0;
    for (int shift = 0; shift < bits && *p < end; shift += 7) {
        uint8_t byte = *(*p)++;
        raw |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return *out = raw, true;
    }
    return false;
}

HOT bool read_varlong(const uint8_t **p, const uint8_t *end, int64_t *out) {
    uint64_t raw;
    return read_unsigned(p, end, 64, &raw) && (*out = (int64_t)(raw >> 1 ^ -(raw & 1)), true);
}

HOT bool read_varint(const uint8_t **p, const uint8_t *end, int32_t *out) {
    uint64_t raw;
    return read_unsigned(p, end, 32, &raw) && (*out = (int32_t)((uint32_t)raw >> 1 ^ -(uint32_t)(raw & 1)), true);
}

HOT bool read_slice(const uint8_t **p, const uint8_t *end, Slice *out) {
    if (!read_varint(p, end, &out->size) || out->size > end - *p) return false;
    out->data = *p;
    if (out->size > 0) *p += out->size;
    return true;
}

/* False unless a well-formed magic 2 record lies at p. The next one starts at r->end. */
HOT bool read_record(const uint8_t *p, const uint8_t *end, Record *r) {
    int32_t length;
    if (!read_varint(&p, end, &length) || length < 1 || length > end - p) return false;
    r->end = end = p + length;
    p++; /* attributes: unused */
    if (!read_varlong(&p, end, &r->timestamp_delta) || !read_varint(&p, end, &r->offset_delta) ||
        !read_slice(&p, end, &r->key) || !read_slice(&p, end, &r->value) ||
        !read_varint(&p, end, &r->header_count) || r->header_count < 0)
        return false;
    r->headers = p;
    for (int32_t i = 0; i < r->header_count; i++) {
        Slice key, value;
        if (!read_slice(&p, end, &key) || key.size < 0 || !read_slice(&p, end, &value)) return false;
    }
    return p == end;
}

/* Where the records that start at `at` end. NULL unless they are those that the magic 2 `header` tells of. */
static inline const uint8_t *end_of_records(const uint8_t *header, const uint8_t *at, const uint8_t *end) {
    int64_t count = 0, last_delta = -1;
    for (Record r; read_record(at, end, &r); at = r.end, count++) {
        /* Each record's place depends on the one before, so the processor cannot fetch ahead by itself. */
        __builtin_prefetch((const void *)((uintptr_t)at + 1024));
        __builtin_prefetch((const void *)((uintptr_t)at + 1088));
        if (r.offset_delta <= last_delta) return NULL;
        last_delta = r.offset_delta;
    }
    return count == (int32_t)be32(header + 57) && last_delta <= (int32_t)be32(header + 23) ? at : NULL;
}
