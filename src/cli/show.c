/* tnsr show */
#include "cli.h"

static tnsr_status run(struct invocation *invocation, tnsr_error *error)
{
    if (invocation->hist + invocation->heatmap + invocation->tool.all > 1)
        return tool_fail(error, TNSR_ERROR_USAGE,
                         "show: give just one of --all, --hist and --heatmap");
    if (invocation->hist || invocation->heatmap)
        return print_picture(invocation, error);
    invocation->tool.print_values = print_values;
    return tool_show(&invocation->tool, invocation->arguments, error);
}

static const struct option options[] = {
    FLAG("--all", tool.all, "print every value"),
    FLAG("--hist", hist, "draw a histogram"),
    FLAG("--heatmap", heatmap, "draw a matrix as a picture"),
    {0},
};

const struct command command_show = {"show",
                                     "print a tensor's values, or draw them",
                                     "show REF [--all | --hist | --heatmap]",
                                     "tnsr show 'x.npy[:4,:4]'\ntnsr show model.h5:/w --hist",
                                     1,
                                     1,
                                     {options, reading_options},
                                     run};
