//! Calls on sockets, message queues and semaphores.

use libc::{EINPROGRESS, MSG_PEEK, MSG_WAITALL, MSG_WAITFORONE, SO_RCVTIMEO, SO_SNDTIMEO};

use super::notation::*;
use crate::syscalls::{
    effect::{
        Data::{Buffer, Message},
        Transfer::{Receive, ReceiveMessages, Send, SendMessages},
    },
    file::{
        Access::{Create, Reach},
        Name,
        Use::{Follows, KeepsLink},
    },
};

const OPERATIONS: Effect = reads(1, Items(2, size_of::<libc::sembuf>()));
/// `SO_RCVTIMEO_NEW` and `SO_SNDTIMEO_NEW` differ in the last bit.
const NEW_TIMEOUTS: i32 = 66;

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    call("socket", &[Leaves(Socket)]),
    call("socketpair", &[Leaves(Socket)]),
    call("bind", &[File(Name::Socket(1), KeepsLink(Create)), NeedsCaller]),
    call("connect", &[
        File(Name::Socket(1), Follows(Reach)), NeedsCaller, FailsAfterStop, TimesOut(Sending(0), EINPROGRESS),
    ]),
    call("listen", &[]),
    call("accept", &[RECEIVES, FailsAfterStop, reads(2, INT)]),
    call("accept4", &[RECEIVES, FailsAfterStop, reads(2, INT)]),
    call("shutdown", &[]),
    call("getsockname", &[reads(2, INT)]),
    call("getpeername", &[reads(2, INT)]),
    call("getsockopt", &[ANYTHING]),
    call("setsockopt", &[ANYTHING]).when(&[
        (is(2, SO_RCVTIMEO), &[AllowsTimeouts]),
        (is(2, SO_SNDTIMEO), &[AllowsTimeouts]),
        (masked(2, !1, NEW_TIMEOUTS), &[AllowsTimeouts]),
    ]),
    // With `MSG_ZEROCOPY` it reads later. A file's address has a length from 1 to 127.
    call("sendto", &[FailsAfterStop, SENDS, Transfers(Send { bytes: Buffer(1), flags: 3 }), ANYTHING])
        .when(&[(has(5, 0x7f), &[File(Name::Socket(4), Follows(Reach)), NeedsCaller])]),
    call("recvfrom", &[RECEIVES, FailsAfterStop, reads(5, INT)])
        .when(&[(masked(3, MSG_WAITALL | MSG_PEEK, MSG_WAITALL), &[Transfers(Receive { bytes: Buffer(1), flags: 3 })])]),
    // The header of a message may name a file, which no argument shows.
    call("sendmsg", &[FailsAfterStop, SENDS, Transfers(Send { bytes: Message(1), flags: 2 }), ANYTHING]),
    call("sendmmsg", &[FailsAfterStop, SENDS, Transfers(SendMessages), ANYTHING]),
    call("recvmsg", &[FailsAfterStop, RECEIVES, ANYTHING]).when(&[
        (masked(2, MSG_WAITALL | MSG_PEEK, MSG_WAITALL), &[Transfers(Receive { bytes: Message(1), flags: 2 })]),
    ]),
    call("recvmmsg", &[FailsAfterStop, RECEIVES, ANYTHING])
        .when(&[(masked(3, MSG_WAITFORONE, 0), &[Transfers(ReceiveMessages)])]),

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
    call("semget", &[AllowsTimeouts, Leaves(Channel)]),
    call("semop", &[FailsAfterStop, OPERATIONS]),
    call("semtimedop", &[gives_up(Time(3)), FailsAfterStop, OPERATIONS, reads(3, TIME)]),
    call("semctl", &[ANYTHING]),
];
