/* LU and Cholesky factorisations of small real matrices, in Fortran's order. OpenBLAS takes a lock
 * for each of its own, which for such a matrix costs ten times the arithmetic. */
#include <math.h>

#include "cpu/worker.h"

/* Whether a nearly singular matrix gets a pivot of exactly 0 depends on the rounding. LAPACK is
 * left to judge those, so that they are refused where NumPy refuses them. */
static double least_pivot(int64_t n, const double *a)
{
    double largest = 0;
    for (int64_t i = 0; i < n * n; i++)
        largest = fabs(a[i]) > largest ? fabs(a[i]) : largest;
    return 1e-12 * largest;
}

/* Swaps a column's rows `k` and `pivot_row`, and clears what is below by the multipliers. */
static void eliminate(int64_t n, double *column, int64_t k, int64_t pivot_row,
                      const double *multipliers)
{
    const double factor = column[pivot_row];
    column[pivot_row] = column[k];
    column[k] = factor;
    for (int64_t i = k + 1; i < n; i++)
        column[i] -= factor * multipliers[i];
}

static void substitute_back(int64_t n, const double *upper, double *x)
{
    for (int64_t k = n - 1; k >= 0; k--) {
        const double value = x[k] / upper[k * n + k];
        x[k] = value;
        for (int64_t i = 0; i < k; i++)
            x[i] -= value * upper[k * n + i];
    }
}

bool small_solve(int64_t n, double *a, int *pivots, double *b, int64_t columns)
{
    const double least = least_pivot(n, a);
    for (int64_t k = 0; k < n; k++) {
        double *column = a + k * n;
        int64_t best = k;
        for (int64_t i = k + 1; i < n; i++)
            best = fabs(column[i]) > fabs(column[best]) ? i : best;
        const double pivot = column[best];
        if (!(fabs(pivot) > least))
            return false;
        pivots[k] = (int)best + 1;
        column[best] = column[k];
        column[k] = pivot;
        for (int64_t i = k + 1; i < n; i++)
            column[i] /= pivot;
        for (int64_t j = k + 1; j < n; j++)
            eliminate(n, a + j * n, k, best, column);
        for (int64_t j = 0; j < columns; j++)
            eliminate(n, b + j * n, k, best, column);
    }
    for (int64_t j = 0; j < columns; j++)
        substitute_back(n, a, b + j * n);
    return true;
}

bool small_cholesky(int64_t n, double *a)
{
    const double least = least_pivot(n, a);
    for (int64_t k = 0; k < n; k++) {
        double *column = a + k * n;
        if (!(column[k] > least))
            return false;
        const double root = sqrt(column[k]);
        column[k] = root;
        for (int64_t i = k + 1; i < n; i++)
            column[i] /= root;
        for (int64_t j = k + 1; j < n; j++)
            for (int64_t i = j; i < n; i++)
                a[j * n + i] -= column[i] * column[j];
    }
    return true;
}
