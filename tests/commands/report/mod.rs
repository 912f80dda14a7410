//! `carolfi report`.

mod browser;
mod page;
mod privacy;
