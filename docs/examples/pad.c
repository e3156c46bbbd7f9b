// Pads the last two axes of a contiguous float32 tensor, by copying its edge or with a fill.
#include <stdint.h>

static int64_t clamp(int64_t at, int64_t size) { return at < 0 ? 0 : at >= size ? size - 1 : at; }

// `pads` holds top, bottom, left and right.
void pad(const float *x, float *y, int64_t planes, int64_t height, int64_t width,
         const int64_t *pads, int edge, float fill) {
    int64_t rows = height + pads[0] + pads[1], columns = width + pads[2] + pads[3];
#pragma omp parallel for
    for (int64_t row = 0; row < planes * rows; row++) {
        int64_t i = row % rows - pads[0];
        const float *from = x + (row / rows * height + clamp(i, height)) * width;
        for (int64_t column = 0; column < columns; column++) {
            int64_t j = column - pads[2];
            int inside = i >= 0 && i < height && j >= 0 && j < width;
            y[row * columns + column] = inside || edge ? from[clamp(j, width)] : fill;
        }
    }
}
