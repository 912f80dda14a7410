#include <dirent.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

// fragment write plain
uint64_t $buffer[2] = {RANDOM(), RANDOM()};
TARGETS($buffer[i])
FUNCTION void $run(void) {
    int file = create("$data");
    POINT();
    show_result(write(file, (char *)$buffer + BETWEEN(0, 3), BETWEEN(9, 13)));
    PICK(, REPLACE($buffer);, REPLACE($buffer);)
    POINT();
    close(file);
    show_and_remove("$data");
}

// fragment pwrite plain
uint32_t $buffer[3] = {1, 2, BETWEEN(0, 999)};
TARGETS($buffer[i])
FUNCTION void $run(void) {
    int file = create("$data");
    POINT();
    show_result(pwrite(file, $buffer, BETWEEN(9, 12), BETWEEN(0, 40)));
    REPLACE($buffer);
    close(file);
    show_and_remove("$data");
}

// fragment gathering-write plain
/* Each call has a word of its own, so that one program tests them all. */
uint64_t $words[3] = {RANDOM(), RANDOM(), RANDOM()};
TARGETS($words[i])
FUNCTION void $run(void) {
    int file = create("$data");
    POINT();
    show_result(writev(file, (struct iovec[]){{&$words[0], BETWEEN(4, 8)}, {"-", 1}, {&$words[1], 8}}, 3));
    REPLACE($words[0]);
    REPLACE($words[1]);
    struct iovec parts[] = {{"", 0}, {&$words[2], 8}};
    show_result(PICK(pwritev(file, parts, 2, 20), pwritev(file, parts, 2, 0), pwritev2(file, parts, 2, 20, 0)));
    REPLACE($words[2]);
    close(file);
    show_and_remove("$data");
}

// fragment read plain
/* The kernel replaces a part of the buffer, and no watchpoint sees that. */
uint64_t $buffer[2] = {RANDOM(), RANDOM()};
TARGETS($buffer[i])
FUNCTION void $run(void) {
    int file = open("input.dat", O_RDONLY);
    size_t length = BETWEEN(1, 16);
    POINT();
    show_result(PICK(read(file, $buffer, length), pread(file, $buffer, length, BETWEEN(0, 9)),
                     readv(file, &(struct iovec){$buffer, length}, 1)));
    POINT();
    show_bytes($buffer, sizeof $buffer);
    close(file);
}

// fragment vector-length plain
uint8_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    static char buffer[256];
    static struct iovec part = {buffer, BETWEEN(1, 20)};
    int file = open("input.dat", O_RDONLY);
    __auto_type viewed = $view = (uint8_t *)&part.iov_len;
    POINT();
    show_result(PICK(readv(file, &part, 1), preadv(file, &part, 1, 3)));
    REPLACE(*viewed);
    close(file);
}

// fragment file-offsets plain
FUNCTION void $run(void) {
    char text[4];
    int file = open("input.dat", O_RDONLY);
    int other = PICK(dup(file), open("input.dat", O_RDONLY), fcntl(file, F_DUPFD_CLOEXEC, 20));
    lseek(file, BETWEEN(1, 20), SEEK_SET);
    POINT();
    show_bytes(text, read(other, text, sizeof text));
    POINT();
    show_bytes(text, read(file, text, sizeof text));
    show(fcntl(other, F_GETFD));
    close(file);
    close(other);
}

// fragment growing-file plain
uint32_t $record = BETWEEN(0, 999);
TARGETS($record)
FUNCTION void $run(void) {
    int file = open("$data", O_WRONLY | O_CREAT | PICK(0, O_APPEND), 0644);
    show_result(write(file, &$record, sizeof $record));
    POINT();
    show_result(write(file, "more", 4));
    PICK(, fsync(file);, ftruncate(file, 6);)
    POINT();
    show_result(write(file, &$record, 2));
    REPLACE($record);
    close(file);
    show_and_remove("$data");
}

// fragment buffered-stream plain
uint8_t $line[8] = "a line\n";
TARGETS($line[i])
FUNCTION void $run(void) {
    FILE *stream = fopen("$data", "w");
    setvbuf(stream, NULL, PICK(_IONBF, _IOFBF), 0);
    POINT();
    fwrite($line, 1, sizeof $line, stream);
    REPLACE($line);
    POINT();
    fclose(stream);
    show_and_remove("$data");
}

// fragment flushed-output plain
uint8_t $line[4] = "out\n";
TARGETS($line[i])
FUNCTION void $run(void) {
    fflush(stdout);
    POINT();
    show_result(write(1, $line, sizeof $line));
    REPLACE($line);
    POINT();
}

// fragment path plain
/* Each call has a name of its own, and none changes a file. No fault can make a name absolute. */
uint8_t *$first_view, *$second_view, *$third_view, *$fourth_view;
TARGETS($first_view, *$first_view, $second_view, *$second_view, $third_view, *$third_view, $fourth_view, *$fourth_view)
FUNCTION void $run(void) {
    static char names[4][16] = {"input.dat", "input.dat", "input.dat", "input.dat"};
    struct stat status;
    struct statx extended;
    char target[8];
    $first_view = (uint8_t *)&names[0][BETWEEN(1, 8)];
    $second_view = (uint8_t *)&names[1][BETWEEN(1, 8)];
    $third_view = (uint8_t *)&names[2][BETWEEN(1, 8)];
    $fourth_view = (uint8_t *)&names[3][BETWEEN(1, 8)];
    POINT();
    show_result(PICK(access(names[0], R_OK), faccessat(AT_FDCWD, names[0], R_OK, AT_EACCESS)));
    show_result(PICK(stat(names[1], &status), syscall(SYS_lstat, names[1], &status)));
    show_result(PICK(readlink(names[2], target, 8), statx(AT_FDCWD, names[2], 0, STATX_SIZE, &extended)));
    show(open(names[3], O_RDONLY) > 0);
    REPLACE(names);
}

// fragment link-target plain
uint8_t (*$view)[6];
TARGETS($view, (*$view)[i])
FUNCTION void $run(void) {
    static char target[] = "nowhere";
    char found[16];
    __auto_type viewed = $view = (void *)(target + 1);
    POINT();
    CHECK(!symlink(target, "$link"));
    REPLACE(*viewed);
    show_bytes(found, readlink("$link", found, sizeof found));
    unlink("$link");
}

// fragment renamed-while-open plain
FUNCTION void $run(void) {
    int file = create("$draft");
    POINT();
    CHECK(!rename("$draft", "$data"));
    POINT();
    show_result(write(file, "kept", 4));
    close(file);
    show_result(access("$draft", F_OK));
    show_and_remove("$data");
}

// fragment removed-while-open
FUNCTION void $run(void) {
    int file = create("$data");
    unlink("$data");
    POINT();
    show_result(write(file, "lost", 4));
    show_result(lseek(file, 0, SEEK_END));
    close(file);
}

// fragment hard-links plain
FUNCTION void $run(void) {
    close(create("$first"));
    CHECK(!link("$first", "$second"));
    POINT();
    int file = open("$first", O_WRONLY);
    show_result(write(file, "both", 4));
    close(file);
    show_and_remove("$second");
    show_and_remove("$first");
}

// fragment working-folder
FUNCTION void $run(void) {
    CHECK(!mkdir("$folder", 0755));
    close(create("$folder/entry"));
    POINT();
    DIR *folder = opendir("$folder");
    int entries = readdir(folder) != NULL;
    POINT();
    while (readdir(folder)) entries++;
    show(entries);
    closedir(folder);
    show_and_remove("$folder/entry");
    show_result(rmdir("$folder"));
}

// fragment file-times plain
uint32_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    static struct timespec times[2] = {{1000}, {BETWEEN(1000, 1000000)}};
    struct stat status;
    int file = create("$data");
    __auto_type viewed = $view = (uint32_t *)&times[1].tv_sec;
    POINT();
    show_result(futimens(file, times));
    REPLACE(*viewed);
    fchmod(file, PICK(0600, 0640));
    POINT();
    fstat(file, &status);
    show(status.st_mtime);
    show(status.st_mode);
    close(file);
    show_and_remove("$data");
}

// fragment copy-in-kernel plain
uint8_t *$view;
TARGETS($view, *$view)
FUNCTION void $run(void) {
    static off_t offset = BETWEEN(0, 20);
    int input = open("input.dat", O_RDONLY), file = create("$data");
    __auto_type viewed = $view = (uint8_t *)&offset;
    POINT();
    show_result(sendfile(file, input, &offset, 8));
    REPLACE(*viewed);
    close(input);
    close(file);
    show_and_remove("$data");
}

// fragment input-opened-twice
FUNCTION void $run(void) {
    int reader = open("input.dat", O_RDONLY), writer = open("input.dat", O_WRONLY | O_APPEND);
    off_t length = lseek(writer, 0, SEEK_END);
    POINT();
    show_result(write(writer, "added", 5));
    show_result(lseek(reader, 0, SEEK_END));
    CHECK(!ftruncate(writer, length));
    close(reader);
    close(writer);
}
