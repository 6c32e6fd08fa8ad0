/* The steps round a complex transform. typed_fourier.c includes this twice: for cells that hold
 * many rows side by side, and for the plain numbers of one long row. It defines CELL, its PART, the
 * TRANSFORM of such cells, and NAMED. */

static inline CELL NAMED(times)(CELL x, number w)
{
    return (CELL){x.re * w.re - x.im * w.im, x.re * w.im + x.im * w.re};
}

/* The inverse transform is the conjugate of the conjugate's transform. */
static void NAMED(scale)(CELL *x, int64_t count, element factor, bool conjugates)
{
    const element imaginary = conjugates ? -factor : factor;
    for (int64_t i = 0; (factor != 1 || conjugates) && i < count; i++)
        x[i] = (CELL){x[i].re * factor, x[i].im * imaginary};
}

/* Bluestein's method: any transform is a convolution with a chirp, at a length that suits. */
static void NAMED(by_chirp)(const struct transform *t, CELL *out, const CELL *in)
{
    const int64_t padded = t->parts[0]->length;
    CELL *a = t->buffers[0], *b = t->buffers[1];
    for (int64_t i = 0; i < t->length; i++)
        a[i] = NAMED(times)(in[i], t->roots[i]);
    zero_bytes(a + t->length, (padded - t->length) * (int64_t)sizeof *a);
    TRANSFORM(t->parts[0], b, a);
    for (int64_t i = 0; i < padded; i++) {
        const CELL product = NAMED(times)(b[i], t->spectrum[i]);
        b[i] = (CELL){product.re, -product.im};
    }
    TRANSFORM(t->parts[0], a, b);
    for (int64_t i = 0; i < t->length; i++)
        out[i] = NAMED(times)((CELL){a[i].re, -a[i].im}, t->roots[i]);
}

static void NAMED(find_spectrum)(const struct transform *t)
{
    const int64_t padded = t->parts[0]->length;
    const PART zero = {0};
    CELL *a = t->buffers[0], *b = t->buffers[1];
    zero_bytes(a, padded * (int64_t)sizeof *a);
    for (int64_t i = 0; i < t->length; i++)
        a[i] = a[(padded - i) % padded] = (CELL){zero + t->roots[i].re, zero - t->roots[i].im};
    TRANSFORM(t->parts[0], b, a);
    for (int64_t i = 0; i < padded; i++)
        t->spectrum[i] = (number){*(const element *)&b[i].re / (element)padded,
                                  *(const element *)&b[i].im / (element)padded};
}

/* 2h real numbers are transformed as h complex ones, which mixes the spectra of the even and the
 * odd elements. This parts them and joins them rightly, from both ends at once; or does the
 * reverse, and leaves the conjugate. */
static void NAMED(untangle)(const struct job *job, CELL *x, element factor, bool reverses)
{
    const int64_t half = job->transform->length;
    for (int64_t k = 1; 2 * k <= half; k++) {
        const CELL low = x[k], high = x[half - k];
        const element sign = reverses ? -factor : factor;
        const CELL even = {(low.re + high.re) * factor, (low.im - high.im) * sign};
        const CELL odd = NAMED(times)(
            (CELL){(low.im + high.im) * sign, (high.re - low.re) * factor}, job->real_roots[k]);
        x[k] = (CELL){even.re + odd.re, even.im + odd.im};
        x[half - k] = (CELL){even.re - odd.re, odd.im - even.im};
    }
}

static void NAMED(from_real)(const struct job *job, CELL *out, CELL *in)
{
    const int64_t n = job->transform->length;
    const PART zero = {0};
    if (!job->real_roots) {
        for (int64_t i = n - 1; i >= 0; i--)
            in[i] = (CELL){((const PART *)in)[i], zero};
        TRANSFORM(job->transform, out, in);
        NAMED(scale)(out, n / 2 + 1, job->scale, false);
        out[0].im = zero;
        return;
    }
    TRANSFORM(job->transform, out, in);
    out[n] = (CELL){(out[0].re - out[0].im) * job->scale, zero};
    out[0] = (CELL){(out[0].re + out[0].im) * job->scale, zero};
    NAMED(untangle)(job, out, job->scale / 2, false);
}

static void NAMED(to_real)(const struct job *job, CELL *out, CELL *in)
{
    const int64_t n = job->transform->length;
    const PART zero = {0};
    if (!job->real_roots) {
        in[0].im = zero;
        for (int64_t k = 1; 2 * k < n; k++) {
            in[n - k] = in[k];
            in[k].im = -in[k].im;
        }
        TRANSFORM(job->transform, out, in);
        for (int64_t i = 0; i < n; i++)
            ((PART *)out)[i] = out[i].re * job->scale;
        return;
    }
    in[0] = (CELL){in[0].re + in[n].re, in[n].re - in[0].re};
    NAMED(untangle)(job, in, 1, true);
    TRANSFORM(job->transform, out, in);
    NAMED(scale)(out, n, job->scale, true);
}

/* From the job's first buffer to its second. */
static void NAMED(compute)(const struct job *job, const struct gufunc *gufunc)
{
    CELL *in = job->buffers[0], *out = job->buffers[1];
    if (gufunc->op == GUFUNC_RFFT) {
        NAMED(from_real)(job, out, in);
    } else if (gufunc->op == GUFUNC_IRFFT) {
        NAMED(to_real)(job, out, in);
    } else {
        NAMED(scale)(in, gufunc->length, 1, gufunc->is_inverse);
        TRANSFORM(job->transform, out, in);
        NAMED(scale)(out, gufunc->length, job->scale, gufunc->is_inverse);
    }
}

#undef CELL
#undef PART
#undef TRANSFORM
#undef NAMED
