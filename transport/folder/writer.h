/* Whether anything still writes a trace. Its files do not say, but LTTng keeps its metadata open until it ends. */
#pragma once

enum gw_file_writer { GW_FILE_WRITER_NONE, GW_FILE_WRITER_UNKNOWN, GW_FILE_WRITER_OPEN };

/* It can be known only on a local file system, and only by the file's owner or root. */
enum gw_file_writer gw_file_writer_of(const char *path);
