//! Calls on sockets, message queues and semaphores.

use libc::{MSG_PEEK, MSG_WAITALL};

use super::notation::*;
use crate::syscalls::{
    effect::Transfer::Buffer,
    file::{
        Access::{Create, Reach},
        Name,
        Use::{Follows, KeepsLink},
    },
};

const OPERATIONS: Effect = reads(1, Items(2, size_of::<libc::sembuf>()));

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    call("socket", &[Leaves(Socket)]),
    call("socketpair", &[Leaves(Socket)]),
    call("bind", &[File(Name::Socket(1), KeepsLink(Create)), NeedsCaller]),
    call("connect", &[File(Name::Socket(1), Follows(Reach)), NeedsCaller]),
    call("listen", &[]),
    call("accept", &[FailsAfterStop, reads(2, INT)]),
    call("accept4", &[FailsAfterStop, reads(2, INT)]),
    call("shutdown", &[]),
    call("getsockname", &[reads(2, INT)]),
    call("getpeername", &[reads(2, INT)]),
    call("getsockopt", &[ANYTHING]),
    call("setsockopt", &[ANYTHING]),
    // With `MSG_ZEROCOPY` it reads later. A file's address has a length from 1 to 127.
    call("sendto", &[Transfers(Buffer(1)), ANYTHING])
        .when(&[(has(5, 0x7f), &[File(Name::Socket(4), Follows(Reach)), NeedsCaller])]),
    call("recvfrom", &[FailsAfterStop, reads(5, INT)])
        .when(&[(masked(3, MSG_WAITALL | MSG_PEEK, MSG_WAITALL), &[Transfers(Buffer(1))])]),
    // The header of a message may name a file, which no argument shows.
    call("sendmsg", &[ANYTHING]),
    call("sendmmsg", &[ANYTHING]),
    call("recvmsg", &[FailsAfterStop, ANYTHING]),
    call("recvmmsg", &[ANYTHING]),

    call("mq_open", &[Leaves(Channel), text(0), reads(3, size::<libc::mq_attr>())]),
    call("mq_unlink", &[text(0), Leaves(SystemWide)]),
    call("mq_timedsend", &[reads(1, Given(2)), reads(4, TIME)]),
    call("mq_timedreceive", &[reads(4, TIME)]),
    call("mq_notify", &[ANYTHING]),
    call("mq_getsetattr", &[reads(1, size::<libc::mq_attr>())]),
    call("msgget", &[Leaves(Channel)]),
    call("msgsnd", &[ANYTHING]),
    call("msgrcv", &[ANYTHING]),
    call("msgctl", &[ANYTHING]),
    call("semget", &[Leaves(Channel)]),
    call("semop", &[FailsAfterStop, OPERATIONS]),
    call("semtimedop", &[FailsAfterStop, OPERATIONS, reads(3, TIME)]),
    call("semctl", &[ANYTHING]),
];
