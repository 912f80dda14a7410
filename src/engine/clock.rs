//! How far a run is, in the seconds that it would have taken on an idle machine.
//!
//! Wall time depends on the machine's load, and CPU time leaves out sleep and counts threads twice. So the clock adds
//! up CPU time, divided by the number of threads that could run at once, and the time in which all were asleep.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Read,
    num::NonZero,
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use nix::{
    sched::{CpuSet, sched_getaffinity},
    time::ClockId,
    unistd::Pid,
};

/// A sample that comes so much later than it should was held up, as by a stalled disk.
const HELD_UP: Duration = Duration::from_secs(1);

/// In seconds. CPU time is too coarse to tell over less whether threads ran side by side.
const CONTENTION_WINDOW: f64 = 0.04;

/// Where a thread sleeps until a file system in user space answers.
const FUSE_WAIT: &str = "request_wait_answer";

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

pub fn cores() -> usize {
    *CORES
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// This many threads run or wait for a core, as far as there are cores that they may use.
    Running(usize),
    /// None runs, and one waits for a disk, which takes longer on a busy machine. That time is counted apart.
    OnDisk,
    Asleep,
    /// It waits for its tracer.
    Held,
}

impl Activity {
    pub fn with_running(threads: usize) -> Self {
        if threads == 0 { Self::Asleep } else { Self::Running(threads.min(cores())) }
    }

    pub fn of(threads: impl IntoIterator<Item = Pid>) -> Self {
        let mut running = vec![];
        let mut rest = Self::Asleep;
        for thread in threads {
            match state(thread).map(|(state, _)| state) {
                Some(b'R') => running.push(thread),
                Some(b'D') => rest = Self::OnDisk,
                // A thread that is gone was running just now.
                Some(b't' | b'Z' | b'X') | None if rest == Self::Asleep => rest = Self::Held,
                _ => {}
            }
            if running.len() >= cores() && usable_cores(&running) == cores() {
                break;
            }
        }
        if running.is_empty() { rest } else { Self::Running(usable_cores(&running)) }
    }
}

/// How many of these threads can run at once. A launcher may have bound all those of a rank to one core.
fn usable_cores(threads: &[Pid]) -> usize {
    let most = threads.len().min(cores());
    if most == 1 {
        return 1;
    }
    let mut sets = vec![];
    for &thread in threads {
        let Ok(set) = sched_getaffinity(thread) else { return most };
        sets.extend((!sets.contains(&set)).then_some(set));
    }
    (0..CpuSet::count()).filter(|&core| sets.iter().any(|set| set.is_set(core) == Ok(true))).take(most).count().max(1)
}

/// A thread's state letter, and the core that it last ran on.
pub fn state(thread: Pid) -> Option<(u8, usize)> {
    let mut line = [0; 1024];
    let length = File::open(format!("/proc/{thread}/task/{thread}/stat")).ok()?.read(&mut line).ok()?;
    let after_name = &line[memchr::memrchr(b')', &line[..length])? + 1..length];
    let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
    Some((fields.next()?.bytes().next()?, fields.nth(35)?.parse().ok()?))
}

/// The CPU time of a process. Read from another core it can be a scheduler tick old; it is exact at a stop.
pub fn cpu_seconds(process: Pid) -> Option<f64> {
    ClockId::pid_cpu_clock_id(process).and_then(ClockId::now).ok().map(|time| Duration::from(time).as_secs_f64())
}

#[derive(Debug, Clone)]
pub struct Clock {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    pub asleep_seconds: f64,
    pub disk_seconds: f64,
    /// The part of `seconds` in which, at most, one thread ran while another waited for a core.
    pub contended_seconds: f64,
    /// Since that was last added to: the seconds on this clock, and those in which all threads are known to have run.
    window: (f64, f64),
    /// CPU time, each second times the threads that could run in it.
    thread_seconds: f64,
    readings: BTreeMap<Pid, f64>,
    discount: f64,
    last: (Instant, Activity),
}

impl Default for Clock {
    fn default() -> Self {
        let last = (Instant::now(), Activity::Running(1));
        Self {
            seconds: 0.0,
            cpu_seconds: 0.0,
            wall_seconds: 0.0,
            asleep_seconds: 0.0,
            disk_seconds: 0.0,
            contended_seconds: 0.0,
            window: (0.0, 0.0),
            thread_seconds: 0.0,
            readings: BTreeMap::new(),
            discount: 0.0,
            last,
        }
    }
}

impl Clock {
    /// Goes on from now, leaving out the time since the last sample.
    pub fn skip(&mut self, processes: impl IntoIterator<Item = Pid>) {
        self.readings = processes.into_iter().filter_map(|process| Some((process, cpu_seconds(process)?))).collect();
        self.last.0 = Instant::now();
        self.discount = 0.0;
    }

    /// Whether any thread now waits for a disk, even if others run. It takes longer than a sample.
    pub fn has_thread_on_disk(&self) -> bool {
        let threads = self.readings.keys().filter_map(|process| fs::read_dir(format!("/proc/{process}/task")).ok());
        threads.flatten().flatten().any(|thread| {
            let read = |name| fs::read_to_string(thread.path().join(name)).unwrap_or_default();
            let id = thread.file_name().to_str().and_then(|name| name.parse().ok());
            match id.and_then(|id| state(Pid::from_raw(id))) {
                // A parent waits for its child of `vfork` in the same state.
                Some((b'D', _)) => read("children").is_empty(),
                Some((b'S', _)) => read("wchan") == FUSE_WAIT,
                _ => false,
            }
        })
    }

    /// The CPU time of the process as of the last sample.
    pub fn reading(&self, process: Pid) -> f64 {
        self.readings.get(&process).copied().unwrap_or(0.0)
    }

    /// This much of the CPU time since the last sample was the tracer's doing.
    pub fn discount(&mut self, seconds: f64) {
        self.discount += seconds;
    }

    /// Counts the time since the last sample. `None` means that the activity is as it was. Samples should be about
    /// `tick` apart while the program has threads or sleeps.
    pub fn sample(&mut self, processes: impl IntoIterator<Item = Pid>, activity: Option<Activity>, tick: Duration) {
        let earlier = std::mem::take(&mut self.readings);
        let discount = self.discount;
        let (then, before) = self.last;
        self.skip(processes);
        let cpu: f64 = self.readings.iter().map(|(pid, now)| (now - earlier.get(pid).unwrap_or(&0.0)).max(0.0)).sum();
        let now = activity.unwrap_or(before);
        self.last.1 = now;

        let off_cpu = ((self.last.0 - then).as_secs_f64() - cpu).max(0.0);
        // Around a change, a late sample may hide a long wait for a core.
        let time_spent = |wanted: Activity| match (before == wanted, now == wanted) {
            // Meanwhile the program may have been waiting for us.
            (true, true) if wanted == Activity::Asleep && off_cpu > (tick + HELD_UP).as_secs_f64() => {
                tick.as_secs_f64()
            }
            (true, true) => off_cpu,
            (false, false) => 0.0,
            _ => off_cpu.min(tick.as_secs_f64() / 2.0),
        };
        let width = |activity| if let Activity::Running(threads) = activity { threads as f64 } else { 1.0 };
        self.cpu_seconds += cpu;
        self.wall_seconds += (self.last.0 - then).as_secs_f64();
        self.asleep_seconds += time_spent(Activity::Asleep);
        self.disk_seconds += time_spent(Activity::OnDisk);
        self.seconds += (cpu - discount).max(0.0) / width(before).midpoint(width(now)) + time_spent(Activity::Asleep);
        self.thread_seconds += cpu * width(before).midpoint(width(now));
        self.note_contention(cpu, (self.last.0 - then).as_secs_f64(), width(before).min(width(now)));
    }

    /// How many threads run at once while the program works.
    pub fn busy_threads(&self) -> f64 {
        self.thread_seconds / self.cpu_seconds.max(f64::MIN_POSITIVE)
    }

    fn note_contention(&mut self, cpu: f64, wall: f64, threads: f64) {
        if threads > 1.0 {
            let (seconds, together) = (self.window.0 + cpu / threads, self.window.1 + cpu - (threads - 1.0) * wall);
            self.window = (seconds, together);
            if seconds >= CONTENTION_WINDOW {
                self.contended_seconds += (seconds - together).clamp(0.0, seconds);
                self.window = (0.0, 0.0);
            }
        }
    }
}
