/* A stand-in for a V4L2 camera, for LD_PRELOAD. The device is the plain file named by FAKE_V4L2: FFmpeg maps it
 * as it would the driver's buffers. The first letter of the file FAKE_V4L2_CTL says what the camera does:
 * work, stall, busy or gone. It gives YUYV at 25 fps in any size, all of one colour: Y 100, U 90, V 200. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { BUFFERS = 16, SLOT_BYTES = 1 << 22, INTERVAL_US = 40000 };
static unsigned width = 320, height = 240, queued;
static long long last_us;

static int fail(int code) { errno = code; return -1; }

static char behaviour(void) {
    char letter = 'w';
    int control = open(getenv("FAKE_V4L2_CTL"), O_RDONLY);
    if (read(control, &letter, 1) != 1) letter = 'w';
    close(control);
    return letter;
}

static long long now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static int dequeue(int fd, struct v4l2_buffer *buffer) {
    while (behaviour() != 'w' || !queued || now_us() - last_us < INTERVAL_US) {
        if (behaviour() == 'g') return fail(ENODEV);
        if (fcntl(fd, F_GETFL) & O_NONBLOCK) return fail(EAGAIN);
        usleep(1000);
    }
    last_us = now_us();
    buffer->index = __builtin_ctz(queued);
    queued &= ~(1u << buffer->index);
    buffer->bytesused = width * height * 2;
    buffer->timestamp = (struct timeval){last_us / 1000000, last_us % 1000000};
    unsigned char *pixels = malloc(buffer->bytesused);
    for (unsigned at = 0; at < buffer->bytesused; at += 4) memcpy(pixels + at, "\x64\x5a\x64\xc8", 4);
    ssize_t written = pwrite(fd, pixels, buffer->bytesused, (off_t)buffer->index * SLOT_BYTES);
    free(pixels);
    return written < 0 ? -1 : 0;
}

static int camera(int fd, unsigned request, void *argument) {
    struct v4l2_pix_format *format = &((struct v4l2_format *)argument)->fmt.pix;
    struct v4l2_buffer *buffer = argument;
    switch (request) {
    case VIDIOC_QUERYCAP:
        ((struct v4l2_capability *)argument)->capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
        return 0;
    case VIDIOC_G_INPUT: *(int *)argument = 0; return 0;
    case VIDIOC_S_FMT:
        if (behaviour() == 'b') return fail(EBUSY);
        width = format->width, height = format->height;
        /* fall through */
    case VIDIOC_G_FMT:
        *format = (struct v4l2_pix_format){width, height, V4L2_PIX_FMT_YUYV, V4L2_FIELD_NONE, width * 2};
        return 0;
    case VIDIOC_G_PARM:
        ((struct v4l2_streamparm *)argument)->parm.capture.timeperframe = (struct v4l2_fract){1, 25};
        return 0;
    case VIDIOC_REQBUFS:
        ((struct v4l2_requestbuffers *)argument)->count = BUFFERS;
        queued = 0;
        return ftruncate(fd, BUFFERS * SLOT_BYTES);
    case VIDIOC_QUERYBUF: buffer->length = SLOT_BYTES, buffer->m.offset = buffer->index * SLOT_BYTES; return 0;
    case VIDIOC_QBUF: queued |= 1u << buffer->index; return 0;
    case VIDIOC_DQBUF: return dequeue(fd, buffer);
    case VIDIOC_S_INPUT: case VIDIOC_ENUMINPUT: case VIDIOC_STREAMON: case VIDIOC_STREAMOFF: return 0;
    case VIDIOC_G_STD: return fail(ENODATA);
    default: return fail(ENOTTY);
    }
}

int ioctl(int fd, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    struct stat opened, device;
    if (!fstat(fd, &opened) && !stat(getenv("FAKE_V4L2"), &device) && opened.st_ino == device.st_ino &&
        opened.st_dev == device.st_dev)
        return camera(fd, request, argument);
    return ((int (*)(int, unsigned long, void *))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
}
