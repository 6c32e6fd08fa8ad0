/* Linked into sanitized programs. LeakSanitizer cannot see the pointers that a Vulkan driver keeps
 * in its own variables once the loader has unloaded it. */
__attribute__((visibility("default"))) int dlclose(void *library)
{
    (void)library;
    return 0;
}

/* Nor can it follow fontconfig's, which are offsets. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void)
{
    return "leak:libfontconfig.so";
}

__attribute__((visibility("default"))) const char *__lsan_default_options(void)
{
    return "print_suppressions=0";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
