//! A row for each call of Linux 6.18, by the kernel's name for it. A machine uses the rows of the calls that it has.

mod descriptors;
mod memory;
mod notation;
mod paths;
mod processes;
mod signals;
mod sockets;
mod system;
mod time;

use super::row::Row;

pub fn all() -> impl Iterator<Item = &'static Row> {
    let parts = [
        descriptors::ROWS,
        memory::ROWS,
        paths::ROWS,
        processes::ROWS,
        signals::ROWS,
        sockets::ROWS,
        system::ROWS,
        time::ROWS,
    ];
    parts.into_iter().flatten()
}
