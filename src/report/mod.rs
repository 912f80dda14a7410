//! Turns runs into answers: tables, exports, comparisons and the HTML page.

pub mod chart;
pub mod columns;
pub mod comparison;
pub mod export;
pub mod groups;
pub mod guard;
pub mod kind;
pub mod overview;
pub mod page;
pub mod source;
pub mod successes;
pub mod table;
pub mod tally;
pub mod tolerance;
pub mod value_type;

pub use table::closing_table;
