//! Which features a file system has. Runs in a child, and writes each check as a line of JSON as soon as it is made.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File, FileTimes, Permissions, TryLockError},
    io::{ErrorKind, Read, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, FileTypeExt, MetadataExt, PermissionsExt, chown, symlink},
        net::UnixListener,
    },
    path::Path,
    thread,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    errno::Errno,
    fcntl::{AT_FDCWD, FallocateFlags, FcntlArg, RenameFlags, fallocate, fcntl, renameat2},
    sys::stat::{Mode, SFlag, makedev, mknod},
    unistd::{Uid, geteuid, mkfifo, seteuid},
};

use super::check::{Check, Status};

const NOBODY: u32 = 65534;
const MIB: u64 = 1 << 20;

/// Works in an empty current directory, and may return what it measured.
type Probe = fn() -> Result<String>;

const FOR_ANYONE: &[(&str, Probe)] = &[
    ("hard-links", hard_links),
    ("symbolic-links", symbolic_links),
    ("fifos", fifos),
    ("sockets", sockets),
    ("xattrs", xattrs),
    ("chmod", chmod),
    ("permissions", permissions),
    ("flock", flock),
    ("range-locks", range_locks),
    ("exclusive-create", exclusive_create),
    ("rename-over-file", rename_over_file),
    ("rename-over-folder", rename_over_folder),
    ("rename-noreplace", rename_noreplace),
    ("rename-exchange", rename_exchange),
    ("unlink-while-open", unlink_while_open),
    ("sparse-files", sparse_files),
    ("fallocate", preallocation),
    ("punch-hole", punch_hole),
    ("timestamp-granularity", timestamp_granularity),
    ("set-mtime-alone", set_mtime_alone),
    ("change-times", change_times),
    ("fresh-attributes", fresh_attributes),
    ("letter-case", letter_case),
    ("name-length", name_length),
    ("name-characters", name_characters),
    ("fsync-file", || done(file("a")?.sync_all().context("fsync"))),
    ("fsync-directory", || done(file("a").and_then(|_| File::open(".")?.sync_all().context("fsync")))),
];
const FOR_ROOT: &[(&str, Probe)] =
    &[("chown", ownership), ("device-nodes", device_nodes), ("other-users", other_users)];

pub const COUNT: usize = FOR_ANYONE.len() + FOR_ROOT.len();

pub fn run(scratch: &Path, out: &mut dyn Write) -> Result<()> {
    env::set_current_dir(scratch)?;
    let top = File::open(".")?;
    let probes = FOR_ANYONE.iter().map(|probe| (probe, true));
    for (&(name, probe), possible) in probes.chain(FOR_ROOT.iter().map(|probe| (probe, geteuid().is_root()))) {
        let check = if possible {
            let entered = fs::create_dir(name).and_then(|()| env::set_current_dir(name)).context("mkdir");
            match entered.and_then(|()| probe()) {
                Ok(measured) => Check::new(name, Status::Passed, measured),
                Err(error) if error.is::<Untestable>() => Check::skipped(name, error.to_string()),
                Err(error) => Check::failed(name, format!("{error:#}")),
            }
        } else {
            Check::skipped(name, "requires root privileges")
        };
        writeln!(out, "{}", serde_json::to_string(&check)?)?;
        out.flush()?;
        nix::unistd::fchdir(&top)?;
    }
    Ok(())
}

/// Marks an error that says nothing about the feature in question.
#[derive(Debug)]
struct Untestable(&'static str);

impl std::fmt::Display for Untestable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

fn done(result: Result<()>) -> Result<String> {
    result.map(|()| String::new())
}

fn expect(holds: bool, otherwise: &str) -> Result<String> {
    ensure!(holds, "{otherwise}");
    Ok(String::new())
}

/// Creates a file that holds its own name.
fn file(name: &str) -> Result<File> {
    let mut file = File::options().read(true).write(true).create_new(true).open(name).context("create")?;
    file.write_all(name.as_bytes()).context("write")?;
    Ok(file)
}

fn holds(name: &str, content: &str) -> Result<bool> {
    Ok(fs::read(name).context("read")? == content.as_bytes())
}

fn set_mode(name: &str, mode: u32) -> Result<()> {
    fs::set_permissions(name, Permissions::from_mode(mode)).context("chmod")
}

fn set_times(name: &str, time: SystemTime) -> Result<()> {
    File::open(name)?.set_times(FileTimes::new().set_accessed(time).set_modified(time)).context("futimens")
}

/// An even second that every file system can store.
fn long_ago() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_600_000_000)
}

/// Root passes every permission check, so it takes another identity for a moment.
fn unprivileged<T>(action: impl FnOnce() -> T) -> Result<T> {
    let own = geteuid();
    if own.is_root() {
        seteuid(Uid::from_raw(NOBODY)).context(Untestable("cannot act as another user"))?;
    }
    let result = action();
    seteuid(own)?;
    Ok(result)
}

fn hard_links() -> Result<String> {
    file("a")?;
    fs::hard_link("a", "b").context("link")?;
    expect(holds("b", "a")?, "the link has other content")
}

fn symbolic_links() -> Result<String> {
    file("a")?;
    symlink("a", "b").context("symlink")?;
    expect(fs::read_link("b").context("readlink")? == Path::new("a") && holds("b", "a")?, "the link leads elsewhere")
}

fn fifos() -> Result<String> {
    mkfifo("a", Mode::S_IRWXU).context("mkfifo")?;
    expect(fs::metadata("a")?.file_type().is_fifo(), "mkfifo made another kind of file")
}

fn sockets() -> Result<String> {
    UnixListener::bind("a").context("bind")?;
    expect(fs::metadata("a")?.file_type().is_socket(), "bind made another kind of file")
}

fn device_nodes() -> Result<String> {
    mknod("a", SFlag::S_IFCHR, Mode::empty(), makedev(1, 3)).context("mknod")?;
    expect(fs::metadata("a")?.rdev() == makedev(1, 3), "the device number was not kept")
}

fn xattrs() -> Result<String> {
    file("a")?;
    xattr::set("a", "user.carolfi", b"\0value").context("setxattr")?;
    let value = xattr::get("a", "user.carolfi").context("getxattr")?;
    ensure!(value.as_deref() == Some(b"\0value"), "the value was not kept");
    ensure!(xattr::list("a").context("listxattr")?.any(|name| name == "user.carolfi"), "the name is not listed");
    done(xattr::remove("a", "user.carolfi").context("removexattr"))
}

fn chmod() -> Result<String> {
    file("a")?;
    for mode in [0o600, 0o751] {
        set_mode("a", mode)?;
        let kept = fs::metadata("a")?.mode() & 0o7777;
        ensure!(kept == mode, "after chmod {mode:o} the mode is {kept:o}");
    }
    Ok(String::new())
}

fn permissions() -> Result<String> {
    file("a")?;
    unprivileged(|| File::open("a"))?.context(Untestable("needs access for other users"))?;
    set_mode("a", 0).context(Untestable("needs chmod"))?;
    ensure!(fs::metadata("a")?.mode() & 0o777 == 0, Untestable("needs chmod"));
    expect(unprivileged(|| File::open("a").is_err())?, "a file of mode 000 can be read")
}

fn ownership() -> Result<String> {
    file("a")?;
    chown("a", Some(NOBODY), Some(NOBODY)).context("chown")?;
    let kept = fs::metadata("a")?;
    expect((kept.uid(), kept.gid()) == (NOBODY, NOBODY), "chown succeeds and changes nothing")
}

fn other_users() -> Result<String> {
    file("a")?;
    done(unprivileged(|| fs::read("a"))?.map(drop).context("another user cannot read a file of mode 644"))
}

fn flock() -> Result<String> {
    let first = file("a")?;
    let second = File::options().write(true).open("a")?;
    first.try_lock().context("flock")?;
    ensure!(matches!(second.try_lock(), Err(TryLockError::WouldBlock)), "an exclusive lock excludes nobody");
    first.unlock()?;
    done(second.try_lock().context("flock after the release"))
}

/// Open file description locks take the same path through a file system as POSIX locks, and need no second process.
fn range_locks() -> Result<String> {
    let lock = |file: &File, l_start| {
        let range = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start, l_len: 10, l_pid: 0 };
        fcntl(file, FcntlArg::F_OFD_SETLK(&range))
    };
    let first = file("a")?;
    let second = File::options().write(true).open("a")?;
    lock(&first, 0).context("fcntl")?;
    lock(&second, 10).context("locking a free range")?;
    expect(matches!(lock(&second, 5), Err(Errno::EAGAIN | Errno::EACCES)), "a locked range can be locked again")
}

fn exclusive_create() -> Result<String> {
    file("a")?;
    expect(File::create_new("a").is_err_and(|e| e.kind() == ErrorKind::AlreadyExists), "O_EXCL does not give EEXIST")
}

fn rename_over_file() -> Result<String> {
    drop((file("a")?, file("b")?));
    let mut reader = File::open("b")?;
    fs::rename("a", "b").context("rename")?;
    ensure!(holds("b", "a")? && !fs::exists("a")?, "the file was not replaced");
    let mut old = String::new();
    reader.read_to_string(&mut old).context("reading the replaced file")?;
    expect(old == "b", "a reader of the replaced file sees other content")
}

fn rename_over_folder() -> Result<String> {
    ["a", "empty", "full"].into_iter().try_for_each(fs::create_dir)?;
    drop((file("a/x")?, file("full/y")?));
    ensure!(fs::rename("a", "full").is_err(), "rename replaced a folder that was not empty");
    fs::rename("a", "empty").context("rename")?;
    expect(holds("empty/x", "a/x")?, "the folder lost its content")
}

fn rename_noreplace() -> Result<String> {
    drop((file("a")?, file("b")?));
    let rename = |to| renameat2(AT_FDCWD, "a", AT_FDCWD, to, RenameFlags::RENAME_NOREPLACE);
    ensure!(rename("b").is_err(), "RENAME_NOREPLACE replaced a file");
    done(rename("c").context("renameat2"))
}

fn rename_exchange() -> Result<String> {
    drop((file("a")?, file("b")?));
    renameat2(AT_FDCWD, "a", AT_FDCWD, "b", RenameFlags::RENAME_EXCHANGE).context("renameat2")?;
    expect(holds("a", "b")? && holds("b", "a")?, "the files were not exchanged")
}

fn unlink_while_open() -> Result<String> {
    let open = file("a")?;
    let mut content = [0; 2];
    fs::remove_file("a").context("unlink")?;
    open.write_all_at(b"b", 1).and_then(|()| open.read_exact_at(&mut content, 0)).context("using the open file")?;
    ensure!(&content == b"ab", "the open file lost its content");
    expect(fs::read_dir(".")?.next().is_none(), "the file stays in its folder under another name")
}

fn sparse_files() -> Result<String> {
    let sparse = file("a")?;
    let mut hole = [1; 4096];
    sparse.write_all_at(b"end", 4 * MIB).and_then(|()| sparse.sync_all()).context("write")?;
    sparse.read_exact_at(&mut hole, MIB).context("read")?;
    ensure!(hole == [0; 4096], "a hole does not read as zeros");
    // Huge pages and large blocks make each end cost megabytes, so only a larger hole can tell.
    if sparse.metadata()?.blocks() * 512 >= 4 * MIB {
        sparse.set_len(16 * MIB).context("truncate")?;
    }
    let taken = sparse.metadata()?;
    expect(taken.blocks() * 512 < taken.len(), "a hole takes up space")
}

fn preallocation() -> Result<String> {
    let file = file("a")?;
    fallocate(&file, FallocateFlags::empty(), 0, 1 << 16).context("fallocate")?;
    expect(file.metadata()?.len() == 1 << 16, "the file did not grow")
}

fn punch_hole() -> Result<String> {
    fs::write("a", [1; 8192])?;
    let flags = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
    fallocate(File::options().write(true).open("a")?, flags, 0, 4096).context("fallocate")?;
    expect(fs::read("a")? == [[0; 4096], [1; 4096]].concat(), "the hole is not where it was punched")
}

fn timestamp_granularity() -> Result<String> {
    // Just short of an even second, so that truncation loses one unit less a nanosecond.
    let set = long_ago() + Duration::new(1, 999_999_999);
    file("a")?;
    set_times("a", set)?;
    let unit = set.duration_since(fs::metadata("a")?.modified()?).ok().context("the time that was set is not kept")?;
    let unit = unit + Duration::from_nanos(1);
    ensure!(unit <= Duration::from_millis(1), "times are kept in steps of {unit:?}");
    Ok(format!("{unit:?}"))
}

fn set_mtime_alone() -> Result<String> {
    file("a")?;
    File::open("a")?.set_modified(long_ago()).context("futimens")?;
    expect(fs::metadata("a")?.modified()? == long_ago(), "setting mtime without atime has no effect")
}

fn change_times() -> Result<String> {
    file("a")?;
    let ctime = || fs::metadata("a").map(|about| (about.ctime(), about.ctime_nsec()));
    let before = ctime()?;
    // Long enough for a clock of two-second steps.
    for _ in 0..45 {
        set_times("a", long_ago())?;
        if ctime()? > before {
            return Ok(String::new());
        }
        thread::sleep(Duration::from_millis(50));
    }
    bail!("a change of attributes does not advance ctime")
}

fn fresh_attributes() -> Result<String> {
    file("a")?;
    fs::hard_link("a", "b").context(Untestable("needs hard links"))?;
    ensure!(fs::metadata("a")?.nlink() == 2, "stat shows the link count from before link");
    fs::remove_file("b")?;
    expect(fs::metadata("a")?.nlink() == 1, "stat shows the link count from before unlink")
}

fn letter_case() -> Result<String> {
    file("name")?;
    expect(!fs::exists("NAME")?, "name and NAME are the same file")
}

fn name_length() -> Result<String> {
    let lengths: Vec<usize> = (1..=255).collect();
    let longest = lengths.partition_point(|&length| File::create("n".repeat(length)).is_ok());
    ensure!(longest == 255, "names end at {longest} bytes, not 255");
    expect(fs::read_dir(".")?.flatten().any(|entry| entry.file_name().len() == 255), "long names are cut short")?;
    Ok("255 bytes".to_owned())
}

fn name_characters() -> Result<String> {
    let names: [&[u8]; 6] = [b"a:b", b"*?\"<>|\\", b"end. ", b"line\nbreak", "e\u{301}".as_bytes(), b"\xff"];
    for name in names.map(OsStr::from_bytes) {
        File::create_new(name).with_context(|| format!("creating {name:?}"))?;
        ensure!(fs::read_dir(".")?.flatten().any(|entry| entry.file_name() == name), "{name:?} is listed otherwise");
    }
    Ok(String::new())
}
