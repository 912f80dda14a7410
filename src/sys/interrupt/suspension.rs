//! Counts the times that this process was held: stopped by a signal, frozen with its control group, or paused with its
//! machine.
//!
//! A stop or a freeze makes `epoll_wait` fail with `EINTR`, even in a thread that takes no signal. A paused machine
//! shows only as a gap in the clock.

use std::{
    fs, io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
    sync::{Mutex, MutexGuard, OnceLock, PoisonError, mpsc},
    thread,
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::signal::SigSet,
    time::ClockId,
    unistd::{Pid, gettid},
};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// A shorter gap may be a busy hypervisor's.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

struct Seen {
    suspensions: u64,
    /// When the clock was last looked at for a gap, once they are watched for.
    last_look: Option<Duration>,
}

static SEEN: Mutex<Seen> = Mutex::new(Seen { suspensions: 0, last_look: None });
/// The thread in `epoll_wait`.
static WAITER: OnceLock<Pid> = OnceLock::new();

fn seen() -> MutexGuard<'static, Seen> {
    SEEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Until this is called, none is counted.
pub fn watch() -> io::Result<()> {
    if WAITER.get().is_some() {
        return Ok(());
    }
    // SAFETY: the call takes no pointer, and nothing else owns the new descriptor.
    let nothing = unsafe { OwnedFd::from_raw_fd(Errno::result(libc::epoll_create1(libc::EPOLL_CLOEXEC))?) };
    let (sender, ready) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let _ = sender.send(SigSet::all().thread_block().map(|()| gettid()));
        let mut event = libc::epoll_event { events: 0, u64: 0 };
        // SAFETY: there is room for the one event that is asked for.
        while Errno::result(unsafe { libc::epoll_wait(nothing.as_raw_fd(), &mut event, 1, -1) }) == Err(Errno::EINTR) {
            seen().suspensions += 1;
        }
    })?;
    let waiter = ready.recv().map_err(io::Error::other)??;
    WAITER.get_or_init(|| waiter);
    let start = now()?;
    thread::Builder::new().spawn(move || watch_the_clock(start))?;
    seen().last_look.get_or_insert(start);
    Ok(())
}

/// Waiting for a core is no pause.
fn watch_the_clock(start: Duration) {
    let mut last = start.saturating_sub(waited_for_a_core());
    loop {
        thread::sleep(LOOK_EVERY);
        let waited = waited_for_a_core();
        let time = now().unwrap_or(start);
        // Had it lost its core between the two readings, this gap would seem too long, or the next.
        if waited_for_a_core() != waited {
            continue;
        }
        let unhindered = time.saturating_sub(waited);
        let gap = unhindered.saturating_sub(std::mem::replace(&mut last, unhindered));
        let mut seen = seen();
        seen.suspensions += u64::from(gap > LOOK_EVERY + SHORTEST_PAUSE);
        seen.last_look = Some(time);
    }
}

/// Of this thread so far. Zero if the kernel does not tell.
fn waited_for_a_core() -> Duration {
    let line = fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    Duration::from_nanos(line.split(' ').nth(1).and_then(|nanoseconds| nanoseconds.parse().ok()).unwrap_or(0))
}

/// This clock goes on while the machine sleeps.
fn now() -> nix::Result<Duration> {
    ClockId::CLOCK_BOOTTIME.now().map(Duration::from)
}

/// It grows with each suspension, by one or more.
pub fn count() -> u64 {
    let is_overdue = |look: Duration| now().is_ok_and(|now| now.saturating_sub(look) > LOOK_EVERY + SHORTEST_PAUSE);
    // After a suspension, this thread may be the first to get a core.
    while WAITER.get().is_some_and(is_awake) || seen().last_look.is_some_and(is_overdue) {
        thread::sleep(Duration::from_micros(100));
    }
    count_so_far()
}

/// Cheaper than [`count`], but it may lack a suspension that has only just ended.
pub fn count_so_far() -> u64 {
    seen().suspensions
}

fn is_awake(thread: &Pid) -> bool {
    let line = fs::read(format!("/proc/self/task/{thread}/stat")).unwrap_or_default();
    memchr::memrchr(b')', &line).and_then(|end| line.get(end + 2)).is_some_and(|state| b"RT".contains(state))
}
