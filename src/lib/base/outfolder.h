/* A folder that appears whole or not at all. Its files have no names for as long as they are few,
 * and are then gathered in a hidden folder, which is renamed. */
#ifndef TNSR_BASE_OUTFOLDER_H
#define TNSR_BASE_OUTFOLDER_H

#include "base/outfile.h"

struct outfolder;

/* Fails unless the path is absent, or an empty folder. */
tnsr_status outfolder_open(struct outfolder **out, struct arena *arena, const char *path, bool sync,
                           tnsr_error *error);
/* A new file, which can be used until the next call but one. The name must stay within the folder.
 */
tnsr_status outfolder_add(struct outfolder *folder, const char *name, struct outfile *file,
                          tnsr_error *error);
tnsr_status outfolder_publish(struct outfolder *folder, tnsr_error *error);

/* For a folder whose parts take the place of old ones, which the caller has found fit to delete.
 * The caller holds its lock. What a killed writer left is removed. */
tnsr_status outfolder_stage(struct outfolder **out, struct arena *arena, const char *path,
                            tnsr_error *error);
/* Makes the file if need be. `offset` gets where the bytes went; without it, they replace the
 * content. Once one call has ended, threads may make others side by side. */
tnsr_status outfolder_append(struct outfolder *folder, const char *name, const void *data,
                             int64_t size, int64_t *offset, tnsr_error *error);
/* Gives a finished file a second name here or, where the file system cannot, copies it. */
tnsr_status outfolder_link(struct outfolder *folder, const char *name, const char *from,
                           tnsr_error *error);
/* Where a file of that name is, or will be, until the folder is moved in. */
tnsr_status outfolder_path(struct outfolder *folder, const char *name, const char **path,
                           tnsr_error *error);
/* Takes the old folder's place in one step. With `keeps_rest`, all that it lacks of the old one is
 * linked into it first. */
tnsr_status outfolder_replace(struct outfolder *folder, bool keeps_rest, bool sync,
                              tnsr_error *error);
bool outfolder_has(const struct outfolder *folder, const char *name);
/* Moves a file or a folder in; all of it, where the name is empty. */
tnsr_status outfolder_move(struct outfolder *folder, const char *name, bool sync,
                           tnsr_error *error);

/* Removes what is left here: the old files, once the new ones have been moved in. */
void outfolder_clear(struct outfolder *folder);
/* Removes a folder and all that is in it, as far as it can. It follows no link. */
void folder_remove(const char *path);

/* For a signal handler: removes the hidden folder. */
void outfolder_abandon(void);

#endif
