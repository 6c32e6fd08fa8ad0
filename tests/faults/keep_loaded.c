/* Linked into sanitized programs. LeakSanitizer cannot see the pointers that a Vulkan driver keeps
 * in its own variables once the loader has unloaded it. */
__attribute__((visibility("default"))) int dlclose(void *library)
{
    (void)library;
    return 0;
}
