//! Charts as SVG, sized for a paper. Lengths are in points, and a page scales the same drawing.

mod axis;
mod bar;
mod canvas;
mod columns;
mod grouped;
mod heatmap;
mod legend;
mod palette;
mod ratios;
mod rows;
mod text;

pub use bar::Bar;
pub use canvas::{Chart, ONE_COLUMN, TWO_COLUMNS};
use canvas::{GRID, INK, MARGIN, line};
pub use columns::columns;
pub use grouped::{Group, Panel, grouped};
pub use heatmap::{Grid, Row, heatmap};
pub use palette::{STACK, colour, label};
pub use ratios::ratios;
pub use rows::rows;
pub use text::clipped;
use text::pt;
