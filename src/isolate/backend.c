#include "isolate/backend.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/error.h"

int backend_find(const char *name, const struct backend **ret_backend, struct error *err)
{
    static const struct backend *const backends[] = { &native_backend };
    for (size_t i = 0; i < ARRAY_LEN(backends); i++) {
        if (!name || strcmp(name, backends[i]->name) == 0) {
            *ret_backend = backends[i];
            return 0;
        }
    }
    int r = error_set(err, ENOTSUP, "the back end '%s' is not supported by this version of redil",
                      name);
    error_hint(err, "leave --backend out to use 'native'");
    return r;
}
