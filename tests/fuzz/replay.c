/* Stands in for libFuzzer where there is none: runs the target once on each file. */
#include "core/file.h"
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        struct gw_error err = { 0 };
        size_t size = 0;
        char *data = gw_file_load(argv[i], 1 << 20, &size, &err);
        fprintf(stderr, "%s %s\n", argv[i], err.text);
        if (!data)
            return 2;
        data = gw_resize(data, size, 1); /* So that a read past its end is seen. */
        LLVMFuzzerTestOneInput((const uint8_t *)data, size);
        free(data);
    }
    return 0;
}
