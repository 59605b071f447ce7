/* Stands in for the device driver's libcdsprpc.so, from which the provider's shared allocator takes its memory. */
#define _GNU_SOURCE
#include <sys/mman.h>
#include <unistd.h>

#define MOST 1024
static void *buffers[MOST]; /* by file descriptor */

void *rpcmem_alloc(int heap, unsigned flags, int size) {
    int fd = memfd_create("rpcmem", 0);
    if (fd < 0 || fd >= MOST || ftruncate(fd, size)) return 0;
    return buffers[fd] = mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

int rpcmem_to_fd(void *buffer) {
    for (int fd = 0; fd < MOST; fd++)
        if (buffers[fd] == buffer) return fd;
    return -1;
}

void rpcmem_free(void *buffer) {}
int remote_register_buf_attr2(void *buffer, size_t size, int fd, int attributes) { return 0; }
