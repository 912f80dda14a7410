//! What the table can say of a call. Each number is that of an argument, from 0.

use super::file::{Attribute, Name, Use};

/// The option of `prctl` that [`Effect::Marks`].
pub(super) const MARK: i32 = i32::from_be_bytes(*b"CARF");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// The table lacks the call, so it may do anything.
    Unknown,

    /// A row lists all that the call reads of the caller's memory, apart from its [`Effect::File`] names.
    Reads(Span),
    /// Fills the buffer at this argument. Listed for the calls on a named file, which a supervisor may have to make.
    Stores(usize, Size),

    File(Name, Use),
    /// The permissions of a new file, which the caller's `umask` applies to.
    NewMode(usize),
    /// What it does with the named file, no other process can do in the caller's place.
    NeedsCaller,
    /// Changes the file behind this descriptor, even one that is open only for reading.
    Alters(usize, Attribute),
    /// Takes, drops or tests a lock or a lease on the file behind this descriptor.
    Locks(usize),
    /// An `ioctl` that a file system may know, and carry out even if this descriptor is open only for reading.
    Controls(usize),
    /// Reads the bytes of the file, or the entries of the folder, behind this descriptor.
    ReadsFrom(usize),
    Closes(usize),
    /// These three need a descriptor that is open for writing.
    Writes {
        descriptor: usize,
        offset: Offset,
        /// Those of `pwritev2`.
        flags: Option<usize>,
        /// Its source is a pipe, so it may wait for another process.
        may_block: bool,
    },
    Resizes(usize),
    /// Changes a file's bytes other than by a write.
    Rewrites(usize),
    Syncs(SyncScope),
    /// Has the kernel work on files later, with no further call.
    Submits(Queue),
    /// Reaches files by a way that no path in a call shows.
    Bypasses(Bypass),
    TellsWorkingDirectory,

    /// These three have the arguments of `mmap`.
    MapsCode,
    MapsShared,
    MapsFileShared,
    /// The first two arguments are the address and the length.
    MakesWritable,

    Leaves(State),
    /// The id of a process or a thread, or minus that of a group.
    NamesTask(usize),
    /// Sends the signal in this argument to the receiver in the first.
    Sends(usize, Receiver),
    /// Asks for the signal in this argument at the parent's death.
    SetsDeathSignal(usize),
    /// This argument says whether a tracer may still look into the process.
    SetsDumpable(usize),
    StartsUntracedTask,
    /// Tells or sets the processors that a thread may run on.
    UsesAffinity,
    /// It is meant for carolfi, and the kernel would refuse it.
    Marks,

    /// Sets what `SIGTRAP` does, with the arguments of `rt_sigaction`.
    SetsTrapAction,
    SetsSignalMask,
    /// May wait under a signal mask of its own.
    SwapsSignalMask,

    /// Fails with `EINTR` after any stop, where other calls go on waiting. On a socket, only if that has a timeout.
    FailsAfterStop,
    /// Gives up with this `errno`, or with 0 for a count of none, at a limit that starts anew if the call is restarted.
    TimesOut(Timeout, i32),
    /// Comes before any wait that [`Effect::TimesOut`], or is one.
    AllowsTimeouts,
    /// Would move all its bytes, but gives a short count after a stop.
    Transfers(Transfer),
    /// Only another thread, a child or a signal ends the wait, unless this argument points to a time limit.
    Blocks(Option<usize>),
    /// The argument points to the time at which a wait ends, after this many other words.
    WaitsUntil {
        argument: usize,
        words_before: usize,
    },
    /// The first word at `answer` is a time in that unit. With `in_result`, so is the call's result.
    ReadsClock {
        answer: usize,
        unit: Unit,
        in_result: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Span {
    Buffer(usize, Size),
    /// A C string.
    Text(usize),
    /// The buffers in an array of `iovec`s, whose length is the next argument, and that array.
    Vectors(usize),
    /// More than its arguments show: it follows pointers, reads later, or lets others or the processor read.
    Anything,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Bytes(usize),
    /// By this argument. Where the call stores, its result says how much.
    Given(usize),
    /// As many as the first says, of this many bytes each.
    Items(usize, usize),
    /// By this argument, and on to the end of a page.
    Pages(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Offset {
    /// The descriptor's own.
    Position,
    /// -1 stands for the position.
    Argument(usize),
    /// A null pointer stands for the position.
    Pointer(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SyncScope {
    File(usize),
    Data(usize),
    FileSystem(usize),
    Everything,
    /// The first two arguments are the address and the length.
    Mapped,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    IoUring,
    Aio,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bypass {
    IoUring,
    Handle,
    /// Changes where paths lead.
    Mounts,
    /// The kernel itself goes on writing the file.
    KernelWriter,
}

/// What outlasts a call, beside memory and plain files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// A process or a thread.
    Task,
    Socket,
    /// A pipe, a queue, a semaphore or a descriptor for events.
    Channel,
    /// Any other descriptor that is no file's.
    Handle,
    SharedMemory,
    Timer,
    SignalDescriptor,
    FileLock,
    /// A lock that holds its owner's thread id.
    OwnedFutex,
    /// Memory that a fork does not copy as it is.
    UnforkableMemory,
    MemoryLock,
    AsynchronousIo,
    /// Of a process or a thread: its credentials, limits, scheduling, signal handlers and the like.
    Setting,
    /// Of the machine, such as its clock or a System V segment.
    SystemWide,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Receiver {
    Id,
    Descriptor,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Timeout {
    /// A negative number stands for none.
    Milliseconds(usize),
    /// A `timespec`. A null pointer stands for none.
    Time(usize),
    /// `SO_RCVTIMEO` and `SO_SNDTIMEO`, if this descriptor is a socket.
    Receiving(usize),
    Sending(usize),
}

/// Unless it says otherwise, the first argument is the descriptor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transfer {
    Write(Data),
    Send {
        bytes: Data,
        flags: usize,
    },
    /// Only from a stream socket.
    Receive {
        bytes: Data,
        flags: usize,
    },
    /// Only from a device that has no end. Elsewhere a short count is normal.
    FromDevice(Data),
    /// With the arguments of `getrandom`.
    Random,
    /// From one descriptor to another. The kernel moves the offsets on.
    Between {
        to: usize,
        length: usize,
        splice_flags: Option<usize>,
    },
    /// These count messages or events, with the arguments of `sendmmsg`, `recvmmsg` and `io_getevents`.
    SendMessages,
    ReceiveMessages,
    Events,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Data {
    /// The next argument has the length.
    Buffer(usize),
    /// An array of `iovec`s. The next argument has their number.
    Vectors(usize),
    /// A `msghdr`.
    Message(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Ticks,
}
