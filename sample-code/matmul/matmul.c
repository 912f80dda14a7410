/* Multiplies two N x N matrices and writes the product as binary doubles. */
#include <stdio.h>
#include <stdlib.h>

static void fill(double *matrix, int n, int period) {
    for (int row = 0; row < n; row++)
        for (int column = 0; column < n; column++) matrix[row * n + column] = 1.0 / (1 + (7 * row + column) % period);
}

static void multiply(const double *a, const double *b, double *product, int n) {
    for (int row = 0; row < n; row++) {
        for (int column = 0; column < n; column++) {
            double sum = 0;
            for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
            product[row * n + column] = sum;
        }
    }
}

int main(int argc, char **argv) {
    int n = argc == 3 ? atoi(argv[1]) : 0;
    if (n < 1 || n > 10000) {
        fputs("usage: matmul N OUTPUT, with N from 1 to 10000\n", stderr);
        return 2;
    }
    size_t cells = (size_t)n * n;
    double *a = calloc(cells, sizeof *a), *b = calloc(cells, sizeof *b), *product = calloc(cells, sizeof *product);
    if (!a || !b || !product) {
        perror("matmul");
        return 1;
    }
    fill(a, n, 13);
    fill(b, n, 29);
    multiply(a, b, product, n);

    FILE *output = fopen(argv[2], "wb");
    if (!output || fwrite(product, sizeof *product, cells, output) != cells || fclose(output)) {
        perror(argv[2]);
        return 1;
    }
    return 0;
}
