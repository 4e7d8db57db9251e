//! The tables of the pages. The first contender is the one that the others are held against.

use super::replay::{Fate, Visit};
use crate::contender::Contender;
use crate::report::Table;
use crate::statistics::{median, quantile};

/// What one resolver's users met.
pub(super) struct Row {
    pub(super) label: String,
    pub(super) visits: Vec<Visit>,
    /// Queries to the resolver, for all pages together.
    pub(super) queries: f64,
}

pub(super) fn replay(rows: &[Row]) -> Table {
    let waits = |row: &Row| {
        let millis = Vec::from_iter(row.visits.iter().map(|visit| visit.wait_millis));
        [0.5, 0.9].map(|share| quantile(&millis, share))
    };
    let mut table = Table::new(
        "for a page | median wait, ms | over DoH's | 90th percentile, ms | over DoH's | queries | kB | names seen by nobody: hot | by PIR | relayed | with your address | in clear text | pages seen by nobody",
    );
    for row in rows {
        let ([median, high], base) = (waits(row), waits(&rows[0]));
        let sum = |of: fn(&Visit) -> usize| row.visits.iter().map(of).sum::<usize>() as f64;
        let pages = row.visits.len() as f64;
        let fates = || row.visits.iter().flat_map(|visit| &visit.fates);
        let share = |fate| {
            100.0 * fates().filter(|&&it| it == fate).count() as f64 / fates().count() as f64
        };
        let shares = [
            Fate::Hot,
            Fate::Pir,
            Fate::Relayed,
            Fate::WithAddress,
            Fate::Clear,
        ]
        .map(|it| format!("{:.1}%", share(it)));
        table.row(format!(
            "{} | {median:.0} | {:.2}× | {high:.0} | {:.2}× | {:.1} | {:.0} | {} | {:.0}%",
            row.label,
            median / base[0],
            high / base[1],
            row.queries / pages,
            sum(|visit| visit.bytes) / pages / 1e3,
            shares.join(" | "),
            100.0
                * sum(|visit| visit
                    .fates
                    .iter()
                    .all(|it| matches!(it, Fate::Hot | Fate::Pir))
                    .into())
                / pages,
        ));
    }
    table
}

/// `millis` has each contender's time for each page.
pub(super) fn browser(contenders: &[Contender], millis: &[Vec<f64>]) -> Table {
    let mut table = Table::new(
        "in Chromium | median load, ms | over DoH's | each page over itself through DoH: median | lowest | highest",
    );
    for (contender, times) in contenders.iter().zip(millis) {
        let ratios = Vec::from_iter(times.iter().zip(&millis[0]).map(|(time, base)| time / base));
        table.row(format!(
            "{} | {:.0} | {:.2}× | {:.2}× | {:.2}× | {:.2}×",
            contender.label,
            median(times),
            median(times) / median(&millis[0]),
            median(&ratios),
            quantile(&ratios, 0.0),
            quantile(&ratios, 1.0),
        ));
    }
    table
}
