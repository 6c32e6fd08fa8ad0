/* Lists any file, folder, pattern or URL, without reading its tensors.
 *
 *     cc list.c $(pkg-config --cflags --libs tnsr) -o list && ./list model.safetensors
 */
#include <inttypes.h>
#include <stdio.h>
#include <tnsr.h>

static void print_attributes(const tnsr_entry *entry)
{
    for (int i = 0; i < entry->attribute_count; i++) {
        const tnsr_attribute *attribute = &entry->attributes[i];
        printf("  %s =", attribute->name);
        for (int64_t k = 0; k < attribute->count; k++)
            if (attribute->texts)
                printf(" \"%s\"", attribute->texts[k]);
            else
                printf(" %g", tnsr_attribute_number(attribute, k));
        putchar('\n');
    }
}

static void print_entry(const tnsr_entry *entry)
{
    printf("%s: %s", entry->name ? entry->name : "-",
           entry->unsupported ? entry->unsupported : tnsr_dtype_name(entry->dtype));
    for (int i = 0; i < entry->rank; i++)
        printf(" %s%s%" PRId64, entry->axes[i] ? entry->axes[i] : "", entry->axes[i] ? "=" : "",
               entry->shape[i]);
    putchar('\n');
    print_attributes(entry);
}

int main(int argc, char **argv)
{
    tnsr_container *container;
    const tnsr_entry *entry;
    tnsr_error error;
    if (argc != 2) {
        fputs("usage: list REF\n", stderr);
        return TNSR_ERROR_USAGE;
    }
    if (tnsr_container_open(&container, argv[1], NULL, &error) != TNSR_OK) {
        fprintf(stderr, "list: %s\n", error.message);
        return (int)error.status;
    }
    for (int i = 0; (entry = tnsr_container_entry(container, i)); i++)
        print_entry(entry);
    for (int i = 0; (entry = tnsr_container_group(container, i)); i++)
        print_entry(entry);
    tnsr_container_free(container);
    return 0;
}
