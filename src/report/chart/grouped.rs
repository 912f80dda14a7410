//! Stacked columns in groups and panels: the outcomes of a whole suite.

use maud::{Markup, html};

use super::{
    Bar, Chart, INK, MARGIN,
    axis::Axis,
    legend::{DAGGER, legend},
    line, text,
};

const PLOT: f64 = 84.0;
/// A column needs the room of an upright label.
const NARROWEST_PITCH: f64 = 8.6;
const WIDEST_PITCH: f64 = 34.0;
const GROUP_GAP: f64 = 5.0;
const PLOT_GAP: f64 = 8.0;
/// A group is made up to this wide for the sake of its label.
const GROUP_LABEL: f64 = 42.0;
const UPRIGHT_LABEL: f64 = 84.0;

pub struct Panel {
    /// Empty if it is the only one.
    pub title: String,
    pub groups: Vec<Group>,
}

pub struct Group {
    /// If it is empty, the bars' labels must do.
    pub label: String,
    pub bars: Vec<Bar>,
}

/// A group, or as much of it as fits a plot.
#[derive(Clone, Copy)]
struct Span<'p> {
    label: &'p str,
    /// Whether its label is.
    is_upright: bool,
    bars: &'p [Bar],
}

/// The part of a panel that shares one axis.
struct Plot<'p> {
    title: String,
    spans: Vec<Span<'p>>,
}

/// What all plots share.
struct Style<'s> {
    axis: Axis,
    up: &'s str,
    /// From one column to the next.
    pitch: f64,
    /// Whether the columns' labels are.
    is_upright: bool,
    headroom: f64,
}

fn has_footnote(bar: &Bar) -> bool {
    !bar.parts.is_empty() && !bar.note.is_empty()
}

/// Panels lie side by side where all fit whole, and one that is too wide goes on below.
pub fn grouped(title: &str, panels: &[Panel], up: &str, whisker: &str, width: f64) -> Chart {
    let bars = panels.iter().flat_map(|panel| &panel.groups).flat_map(|group| &group.bars);
    let footnote = bars.clone().find(|bar| has_footnote(bar)).map(|bar| &*bar.note);
    let (legend, mut y) = legend(bars.clone(), whisker, footnote, width);
    let axis = Axis::over(bars.clone());
    let room = |abreast: usize| (width - 2.0 * MARGIN + PLOT_GAP) / abreast as f64 - PLOT_GAP - Axis::WIDTH;
    let fits =
        |&abreast: &usize| room(abreast) > 70.0 && panels.iter().all(|one| plots(one, room(abreast), false).len() == 1);
    let most = (2..=panels.len().min(4)).rev().find(fits).unwrap_or(1);
    let abreast = panels.len().div_ceil(panels.len().div_ceil(most).max(1)).max(1);
    let room = room(abreast);
    // The groups' labels are set upright only where that saves a plot.
    let plots =
        [false, true].map(|is_upright| Vec::from_iter(panels.iter().flat_map(|it| plots(it, room, is_upright))));
    let plots = plots.into_iter().min_by_key(Vec::len).unwrap_or_default();
    let pitch = plots.iter().map(|plot| plot.pitch(room)).fold(WIDEST_PITCH, f64::min);
    let is_upright = text::widest(bars.map(|bar| &*bar.label)) > pitch - 2.0;
    let style = Style { axis, up, pitch, is_upright, headroom: if footnote.is_some() { 9.0 } else { 4.0 } };
    let mut drawn = Vec::new();
    for row in plots.chunks(abreast) {
        let top = y;
        for (index, plot) in row.iter().enumerate() {
            let left = MARGIN + Axis::WIDTH + (room + Axis::WIDTH + PLOT_GAP) * index as f64;
            let (markup, bottom) = plot.draw(&style, (left, left + room), top);
            drawn.push(markup);
            y = y.max(bottom + 4.0);
        }
    }
    Chart { title: title.into(), width, height: y, body: html! { (legend) @for plot in &drawn { (plot) } } }
}

fn plots(panel: &Panel, room: f64, is_upright: bool) -> Vec<Plot<'_>> {
    let most = ((room - GROUP_GAP) / NARROWEST_PITCH) as usize;
    let spans = panel.groups.iter().flat_map(|Group { label, bars }| {
        let even = bars.len().div_ceil(bars.len().div_ceil(most).max(1)).max(1);
        bars.chunks(even).map(move |bars| Span { label, is_upright, bars })
    });
    let spans: Vec<Span> = spans.collect();
    let filled = |limit: f64| {
        let mut rows: Vec<Vec<Span>> = Vec::new();
        for &span in &spans {
            match rows.last_mut() {
                Some(row) if length(row, NARROWEST_PITCH) + span.width(NARROWEST_PITCH) <= limit => row.push(span),
                _ => rows.push(vec![span]),
            }
        }
        rows
    };
    // The shortest rows that are no more in number, so that the last is not nearly empty.
    let fewest = filled(room).len();
    let rows = (10..=20).map(|share| filled(room * f64::from(share) / 20.0)).find(|rows| rows.len() == fewest);
    let plot = |(index, spans)| {
        let is_continued = index > 0 && !panel.title.is_empty();
        Plot { title: if is_continued { format!("{}, continued", panel.title) } else { panel.title.clone() }, spans }
    };
    rows.unwrap_or_else(|| filled(room)).into_iter().enumerate().map(plot).collect()
}

fn length(spans: &[Span], pitch: f64) -> f64 {
    spans.iter().map(|span| span.width(pitch)).sum()
}

impl Span<'_> {
    /// With its height.
    fn label(&self, middle: f64, top: f64, width: f64) -> (Markup, f64) {
        if self.is_upright {
            let label = text::fitted(self.label, UPRIGHT_LABEL);
            return (text::upright(middle, top + 3.0, "end", &label), text::width(&label));
        }
        let lines = if self.label.is_empty() { vec![] } else { text::wrapped(self.label, width - 2.0, 3) };
        let markup = html! {
            @for (index, line) in lines.iter().enumerate() {
                (text::at(middle, top + 6.5 + text::LINE * index as f64, "middle", line))
            }
        };
        (markup, text::LINE * lines.len() as f64)
    }

    fn width(&self, pitch: f64) -> f64 {
        let label = if self.is_upright { 0.0 } else { text::width(self.label).min(GROUP_LABEL) };
        (self.bars.len() as f64 * pitch).max(label) + GROUP_GAP
    }
}

impl Plot<'_> {
    /// The widest that fits.
    fn pitch(&self, room: f64) -> f64 {
        let pitches = (0..).map(|step| WIDEST_PITCH - 0.1 * f64::from(step));
        let mut pitches = pitches.take_while(|&pitch| pitch > NARROWEST_PITCH);
        pitches.find(|&pitch| length(&self.spans, pitch) <= room).unwrap_or(NARROWEST_PITCH)
    }

    /// With where it ends.
    fn draw(&self, style: &Style, (left, right): (f64, f64), y: f64) -> (Markup, f64) {
        let Style { ref axis, up, pitch, is_upright, headroom } = *style;
        let top = y + headroom + if self.title.is_empty() { 0.0 } else { 10.0 };
        let bottom = top + PLOT;
        let labels = text::widest(self.spans.iter().flat_map(|span| span.bars).map(|bar| &*bar.label));
        let below_labels = match labels {
            0.0 => bottom,
            _ if is_upright => bottom + 4.0 + labels.min(UPRIGHT_LABEL),
            _ => bottom + 4.0 + text::LINE,
        };
        let spare = (right - left - length(&self.spans, pitch)) / self.spans.len() as f64;
        let (mut start, mut end) = (left, below_labels);
        let mut drawn = Vec::new();
        for span in &self.spans {
            let width = span.width(pitch) + spare;
            let middle = start + width / 2.0;
            let half = pitch * span.bars.len() as f64 / 2.0;
            let (label, depth) = span.label(middle, below_labels, width);
            drawn.push(html! {
                @for (index, bar) in span.bars.iter().enumerate() {
                    @let x = middle - half + pitch * (index as f64 + 0.5);
                    (bar.draw(pitch * 0.82, |rate, aside| (x + aside, bottom - PLOT * rate / axis.top)))
                    @if has_footnote(bar) { (text::at(x, top - 4.5, "middle", DAGGER)) }
                    @if bar.parts.is_empty() {
                        (text::upright(x, bottom - 3.0, "start", &text::fitted(&bar.note, PLOT)))
                    }
                    @if is_upright {
                        (text::upright(x, bottom + 3.0, "end", &text::fitted(&bar.label, UPRIGHT_LABEL)))
                    } @else if !bar.label.is_empty() {
                        (text::at(x, bottom + 7.0, "middle", &text::fitted(&bar.label, pitch)))
                    }
                }
                @if labels > 0.0 && depth > 0.0 {
                    (line((middle - half + 1.0, below_labels), (middle + half - 1.0, below_labels), INK))
                }
                (label)
            });
            start += width;
            end = end.max(below_labels + 2.5 + depth);
        }
        let markup = html! {
            @if !self.title.is_empty() {
                @let title = text::fitted(&self.title, (right - left) / text::BOLD);
                g font-weight="bold" { (text::at((left + right) / 2.0, y + 6.0, "middle", &title)) }
            }
            (axis.upright(up, (left, right), (top, bottom)))
            @for span in &drawn { (span) }
        };
        (markup, end)
    }
}
