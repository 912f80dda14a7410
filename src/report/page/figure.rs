//! A chart on the page.

use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::report::chart::Chart;

/// With a link that saves it as `FILE.svg`, which needs no script.
pub fn figure(chart: &Chart, caption: &str, file: &str) -> Markup {
    html! {
        figure {
            h3 { (chart.title()) }
            (chart.inline())
            figcaption { (caption) " " a.save download={ (file) ".svg" } href=(data_url(&chart.svg())) { "Save as SVG" } }
        }
    }
}

fn data_url(svg: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'=')
        .remove(b'/')
        .remove(b'.')
        .remove(b'-')
        .remove(b',')
        .remove(b':')
        .remove(b'(')
        .remove(b')');
    format!("data:image/svg+xml;charset=utf-8,{}", utf8_percent_encode(svg, ESCAPED))
}
