#include "kernel.h"

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1};

PyMODINIT_FUNC PyInit__native(void) {
    PyMethodDef *parts[] = {check_methods,  clean_methods,   crc_methods,     dump_methods,   index_methods,
                            latest_methods, produce_methods, records_methods, search_methods, walk_methods};
    crc_init();
    PyObject *module = PyModule_Create(&definition);
    for (size_t i = 0; module && i < sizeof parts / sizeof *parts; i++)
        if (PyModule_AddFunctions(module, parts[i]) < 0) Py_CLEAR(module);
    return module;
}
