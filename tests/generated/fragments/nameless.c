/* Files that are open but have no name, and so no copy among a run's private files. */

// fragment removed-file plain
uint32_t $word = BETWEEN(0, 999);
TARGETS($word)
FUNCTION void $run(void) {
    struct stat before, after;
    char content[24] = {0};
    int file = create("$data"), reader = open("$data", O_RDONLY), twin = dup(file);
    CHECK(write(file, "removed", BETWEEN(1, 7)) > 0 && !fchmod(file, PICK(0600, 0640, 0755)) && !unlink("$data"));
    CHECK(!fstat(file, &before));
    POINT();
    fstat(reader, &after);
    show(before.st_ino == after.st_ino && before.st_mtim.tv_nsec == after.st_mtim.tv_nsec);
    show(after.st_mode + after.st_nlink + after.st_size);
    show_result(write(twin, &$word, 4));
    REPLACE($word);
    show_result(write(file, "end", 3));
    show_result(read(reader, content, sizeof content));
    show_bytes(content, sizeof content);
    close(file);
    close(reader);
    close(twin);
}

// fragment temporary-file plain
FUNCTION void $run(void) {
    char content[16] = {0};
    int file = open(".", O_TMPFILE | O_RDWR | PICK(0, O_APPEND, O_EXCL), 0600);
    CHECK(write(file, "scratch", BETWEEN(1, 7)) > 0);
    POINT();
    show(fcntl(file, F_GETFL));
    show_result(write(file, "more", 4));
    show_result(pread(file, content, sizeof content, 0));
    show_bytes(content, sizeof content);
    close(file);
}

// fragment temporary-file-that-stays-nameless
/* No look at the descriptor shows O_EXCL. */
FUNCTION void $run(void) {
    char name[32];
    int file = open(".", O_TMPFILE | O_RDWR | O_EXCL, 0600);
    sprintf(name, "/proc/self/fd/%d", file);
    POINT();
    show_result(linkat(AT_FDCWD, name, AT_FDCWD, "$data", AT_SYMLINK_FOLLOW));
    unlink("$data");
    close(file);
}
