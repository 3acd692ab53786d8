#include "monitor/store/db/file.h"

#include "core/clock.h"
#include "monitor/store/db/schema.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define BUSY_MS 5000
/* Places in SQLite's header. */
#define HEADER_BYTES 100
#define JOURNAL_VERSIONS_AT 18
#define USER_VERSION_AT 60
#define APPLICATION_ID_AT 68

uint64_t gw_store_random_id(void)
{
    uint64_t id = 0;
    if (getrandom(&id, sizeof id, 0) != sizeof id)
        id = gw_hash((uint64_t)gw_wall_clock_ns(), (uint64_t)getpid());
    return id >> 1 | 1;
}

/* A whole store with nothing in it, so that one write makes the file. The caller frees it with sqlite3_free. */
static uint8_t *make_image(sqlite3_int64 *len, struct gw_error *err)
{
    struct gw_db db = { 0 };
    sqlite3_open(":memory:", &db.handle);
    gw_schema_create(&db, gw_store_random_id());
    uint8_t *image = gw_db_take_fault(&db, err) == 0 ? sqlite3_serialize(db.handle, "main", len, 0) : NULL;
    gw_db_close(&db);
    if (image)
        image[JOURNAL_VERSIONS_AT] = image[JOURNAL_VERSIONS_AT + 1] = 2; /* WAL */
    return image;
}

static int fill(int fd, const uint8_t *image, size_t len, struct gw_error *err)
{
    size_t done = 0;
    for (ssize_t written; done < len && (written = write(fd, image + done, len - done)) > 0;)
        done += (size_t)written;
    if (done == len && fdatasync(fd) == 0)
        return 0;
    gw_error_add(err, "%s", strerror(errno));
    return ftruncate(fd, 0) < 0 ? GW_FAIL(err, "the file is left unfinished") : -1;
}

static int take(int fd, const uint8_t *image, size_t len, struct gw_error *err)
{
    struct stat status;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return GW_FAIL(err, "%s",
                       errno == EWOULDBLOCK ? "another gapwatch is writing to it, and a store has one writer"
                                            : strerror(errno));
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return GW_FAIL(err, "it is not a regular file");
    /* A reader can ask about this kind of lock without taking it. SQLite's own are far from the first byte. */
    fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK, .l_len = 1 });
    return status.st_size ? 0 : fill(fd, image, len, err);
}

bool gw_store_file_has_writer(int fd)
{
    struct flock lock = { .l_type = F_RDLCK, .l_len = 1 };
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* SQLite would replay the log of a store that has been deleted into the new one. */
static void remove_old_log(const char *path)
{
    for (int is_index = 0; is_index < 2; is_index++) {
        char *name = gw_format("%s-%s", path, is_index ? "shm" : "wal");
        unlink(name);
        free(name);
    }
}

int gw_store_file_claim(const char *path, struct gw_error *err)
{
    sqlite3_int64 len = 0;
    struct stat status;
    uint8_t *image = make_image(&len, err);
    if (!image)
        return GW_FAIL(err, "%s", err->text[0] ? "SQLite cannot make a store" : "out of memory");
    if (stat(path, &status) < 0 ? errno == ENOENT : S_ISREG(status.st_mode) && !status.st_size)
        remove_old_log(path);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0644);
    if (fd < 0) {
        gw_error_add(err, "%s", strerror(errno));
    } else if (take(fd, image, (size_t)len, err) < 0) {
        close(fd);
        fd = -1;
    }
    sqlite3_free(image);
    return fd;
}

static uint32_t big_endian(const uint8_t *at)
{
    return (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
}

static int check_format(int64_t format, struct gw_error *err)
{
    if (format <= GW_STORE_FORMAT)
        return 0;
    return GW_FAIL(err, "it has format %" PRId64 ", and this gapwatch knows only up to %d; use a newer one", format,
                   GW_STORE_FORMAT);
}

/* Through SQLite's own descriptor: to close another would drop the locks of every connection in this process. */
static int check_header(struct gw_db *db, struct gw_error *err)
{
    uint8_t header[HEADER_BYTES];
    sqlite3_file *file = NULL;
    sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    if (!file || !file->pMethods || file->pMethods->xRead(file, header, sizeof header, 0) != SQLITE_OK ||
        memcmp(header, "SQLite format 3", sizeof "SQLite format 3") != 0)
        return GW_FAIL(err, "it is not a gapwatch store; \"--store FILE\" makes one");
    if (big_endian(header + APPLICATION_ID_AT) != GW_STORE_APPLICATION_ID)
        return GW_FAIL(err, "it is a SQLite database, but not a gapwatch store");
    db->format = big_endian(header + USER_VERSION_AT);
    return check_format(db->format, err);
}

static char *uri_of(const char *path, const char *parameters)
{
    if (!path[0])
        return gw_strdup("file:/gapwatch?vfs=memdb");
    struct gw_text uri = { 0 };
    gw_text_put(&uri, path[0] == '/' ? "file://" : "file:./");
    for (const char *at = path; *at; at++)
        gw_text_printf(&uri, strchr("%?#", *at) ? "%%%02x" : "%c", *at);
    gw_text_put(&uri, parameters);
    gw_text_string(&uri);
    return uri.at;
}

static int connect_to(struct gw_db *db, const char *path, const char *parameters, int flags, struct gw_error *err)
{
    struct stat status;
    if (path[0] && stat(path, &status) < 0)
        return GW_FAIL(err, "%s", strerror(errno));
    if (path[0] && S_ISDIR(status.st_mode))
        return GW_FAIL(err,
                       "it is a folder, and a store is one file; \"gapwatch analyze TRACE --store FILE\" makes one");
    if (path[0] && !S_ISREG(status.st_mode))
        return GW_FAIL(err, "it is not a regular file");
    char *uri = uri_of(path, parameters);
    const int code = sqlite3_open_v2(uri, &db->handle, flags | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
    free(uri);
    if (code != SQLITE_OK) {
        const int number = sqlite3_system_errno(db->handle);
        return GW_FAIL(err, "%s", number ? strerror(number) : sqlite3_errstr(code));
    }
    sqlite3_busy_timeout(db->handle, BUSY_MS);
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    return path[0] ? check_header(db, err) : 0;
}

int gw_store_file_open_writer(struct gw_db *db, const char *path, struct gw_error *err)
{
    if (connect_to(db, path, "", SQLITE_OPEN_READWRITE | (path[0] ? 0 : SQLITE_OPEN_CREATE), err) < 0)
        return -1;
    if (!path[0])
        gw_schema_create(db, gw_store_random_id());
    return gw_db_take_fault(db, err);
}

bool gw_store_file_has_log(const char *path)
{
    struct stat status;
    char *real = realpath(path, NULL), *name = gw_format("%s-wal", real ? real : path);
    const bool has_log = stat(name, &status) == 0 && status.st_size;
    free(name);
    free(real);
    return has_log;
}

/* Opened for writing if it can be, so that the last to leave removes the log and its index. */
int gw_store_file_open_reader(struct gw_db *db, const char *path, bool *is_frozen, struct gw_error *err)
{
    static const char format_query[] = "PRAGMA user_version";
    if (connect_to(db, path, "", SQLITE_OPEN_READWRITE, err) < 0)
        return -1;
    int64_t format = gw_db_number(db, 0, format_query, GW_NO_ITEMS);
    /* The log's index cannot be made in a folder that is read-only or full, and without a log it is not needed. */
    *is_frozen = db->code && db->code != SQLITE_BUSY && path[0] && !gw_store_file_has_log(path);
    if (*is_frozen) {
        gw_db_close(db);
        if (connect_to(db, path, "?immutable=1", SQLITE_OPEN_READONLY, err) < 0)
            return -1;
        format = gw_db_number(db, 0, format_query, GW_NO_ITEMS);
    }
    if (format > GW_STORE_FORMAT)
        sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    db->format = format;
    if (format == 1)
        gw_schema_view_format_1(db);
    gw_db_script(db, "PRAGMA query_only = ON");
    return gw_db_take_fault(db, err) < 0 ? -1 : check_format(format, err);
}
