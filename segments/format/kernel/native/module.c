/* The functions that Python can call. Each is explained by its namesake in twin/. */
#include "kernel.h"

typedef PyObject *Function(PyObject *self, PyObject *args);
Function py_audit, py_rising_entries, py_doubtful_batches, py_new_key_map, py_map_keys, py_filter_batches, py_crc32c,
    py_describe, py_follow_lengths, py_dump_lines, py_index_batches, py_producer_state_changes, py_keep_latest,
    py_fill_batches, py_parse_records, py_count_records, py_next_candidate, py_scan, py_find_batch, py_bodies_match,
    py_sum_buckets, py_plain_records, py_framed_places, py_json_lines;
Function py_read_struct, py_read_framed, py_sift_framed, py_without_defaults;

static PyMethodDef methods[] = {
    {"audit", py_audit, METH_VARARGS, NULL},
    {"rising_entries", py_rising_entries, METH_VARARGS, NULL},
    {"bodies_match", py_bodies_match, METH_VARARGS, NULL},
    {"doubtful_batches", py_doubtful_batches, METH_VARARGS, NULL},
    {"new_key_map", py_new_key_map, METH_NOARGS, NULL},
    {"map_keys", py_map_keys, METH_VARARGS, NULL},
    {"filter_batches", py_filter_batches, METH_VARARGS, NULL},
    {"crc32c", py_crc32c, METH_VARARGS, NULL},
    {"describe", py_describe, METH_NOARGS, NULL},
    {"follow_lengths", py_follow_lengths, METH_VARARGS, NULL},
    {"dump_lines", py_dump_lines, METH_VARARGS, NULL},
    {"index_batches", py_index_batches, METH_VARARGS, NULL},
    {"producer_state_changes", py_producer_state_changes, METH_VARARGS, NULL},
    {"keep_latest", py_keep_latest, METH_VARARGS, NULL},
    {"fill_batches", py_fill_batches, METH_VARARGS, NULL},
    {"parse_records", py_parse_records, METH_VARARGS, NULL},
    {"count_records", py_count_records, METH_VARARGS, NULL},
    {"next_candidate", py_next_candidate, METH_VARARGS, NULL},
    {"scan", py_scan, METH_VARARGS, NULL},
    {"find_batch", py_find_batch, METH_VARARGS, NULL},
    {"sum_buckets", py_sum_buckets, METH_VARARGS, NULL},
    {"plain_records", py_plain_records, METH_VARARGS, NULL},
    {"framed_places", py_framed_places, METH_VARARGS, NULL},
    {"json_lines", py_json_lines, METH_VARARGS, NULL},
    {"read_struct", py_read_struct, METH_VARARGS, NULL},
    {"read_framed", py_read_framed, METH_VARARGS, NULL},
    {"sift_framed", py_sift_framed, METH_VARARGS, NULL},
    {"without_defaults", py_without_defaults, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
    crc_init();
    return PyModule_Create(&definition);
}
