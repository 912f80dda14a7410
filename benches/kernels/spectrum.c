/* Averages the power spectrum of a noisy signal over many frames, with a radix-2 FFT. Prints the power by band. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 4096, BANDS = 32 };

struct complex {
    double re, im;
};

static struct complex twiddles[POINTS / 2];

static void reverse_bits(struct complex *frame) {
    for (int i = 1, j = 0; i < POINTS; i++) {
        int bit = POINTS / 2;
        for (; j & bit; bit /= 2) j ^= bit;
        j |= bit;
        if (i < j) {
            struct complex held = frame[i];
            frame[i] = frame[j];
            frame[j] = held;
        }
    }
}

static void transform(struct complex *frame) {
    reverse_bits(frame);
    for (int half = 1; half < POINTS; half *= 2) {
        int stride = POINTS / (2 * half);
        for (int start = 0; start < POINTS; start += 2 * half) {
            for (int k = 0; k < half; k++) {
                struct complex w = twiddles[k * stride], even = frame[start + k], odd = frame[start + k + half];
                struct complex turned = {odd.re * w.re - odd.im * w.im, odd.re * w.im + odd.im * w.re};
                frame[start + k] = (struct complex){even.re + turned.re, even.im + turned.im};
                frame[start + k + half] = (struct complex){even.re - turned.re, even.im - turned.im};
            }
        }
    }
}

int main(int argc, char **argv) {
    int frames = argc > 1 ? atoi(argv[1]) : 1;
    struct complex *frame = malloc(POINTS * sizeof *frame);
    double power[BANDS] = {0};
    unsigned noise = 1;
    if (!frame) return 1;
    for (int k = 0; k < POINTS / 2; k++)
        twiddles[k] = (struct complex){cos(2 * M_PI * k / POINTS), -sin(2 * M_PI * k / POINTS)};
    for (int count = 0; count < frames; count++) {
        for (int i = 0; i < POINTS; i++) {
            noise = noise * 1664525 + 1013904223;
            frame[i] = (struct complex){(i % 50) / 50.0 + noise / 4294967296.0 - 1, 0};
        }
        transform(frame);
        for (int k = 0; k < POINTS / 2; k++)
            power[k * 2 * BANDS / POINTS] += frame[k].re * frame[k].re + frame[k].im * frame[k].im;
    }
    for (int band = 0; band < BANDS; band++) printf("%d %.10g\n", band, power[band] / frames);
    return 0;
}
