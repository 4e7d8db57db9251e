// Preloaded under valgrind's memcheck, which reports a branch or an address that depends on
// undefined memory. This makes secrets undefined, and reports those that are freed unwiped.

#include <malloc.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

// The client draws so many bytes at once only as the seed of masks, which it publishes.
enum { SEED_BYTES = 32 };

ssize_t getrandom(void *buffer, size_t length, unsigned flags) {
    ssize_t drawn = syscall(SYS_getrandom, buffer, length, flags);
    if (drawn > 0 && length != SEED_BYTES)
        VALGRIND_MAKE_MEM_UNDEFINED(buffer, drawn);
    return drawn;
}

void *__libc_calloc(size_t count, size_t size);
void __libc_free(void *block);

// Fresh memory is defined, so what is undefined when it is freed came from a secret.
void *malloc(size_t size) {
    return __libc_calloc(1, size);
}

void free(void *block) {
    if (block)
        VALGRIND_CHECK_MEM_IS_DEFINED(block, malloc_usable_size(block));
    __libc_free(block);
}

// It always moves, as any allocator may.
void *realloc(void *block, size_t size) {
    void *moved = malloc(size);
    if (block && moved) {
        size_t held = malloc_usable_size(block);
        memcpy(moved, block, held < size ? held : size);
        free(block);
    }
    return moved;
}
