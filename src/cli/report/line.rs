//! Reads one line of a saved audit stream or of the archive. Pure.

use std::cell::LazyCell;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    piece::{Extent, Piece},
    tally::Tally,
};
use crate::api::{
    efficiency::Advice,
    keys,
    meta::{Pairs, Text},
    run::{Phase, Usage},
    time::{DAY, UnixSeconds},
    usage::{Charges, Period},
};

/// A period is walked day by day.
const LONGEST_PERIOD_SECONDS: u64 = 3700 * DAY.unsigned_abs();

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Counted,
    /// One of ours that is about something else than usage.
    OtherEvent,
    Foreign,
    /// It looks like a line about usage, and cannot be read.
    Damaged,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Line<'a> {
    time: Option<Text<'a>>,
    event: Text<'a>,
    namespace: Text<'a>,
    submitter: Option<Text<'a>>,
    uid: Option<Text<'a>>,
    app_name: Option<Text<'a>>,
    launcher: Option<Text<'a>>,
    unverified_user: Option<Text<'a>>,
    phase: Option<Phase>,
    labels: Option<&'a RawValue>,
    creation_time: Option<UnixSeconds>,
    start_time: Option<UnixSeconds>,
    finish_time: Option<UnixSeconds>,
    usage: Option<Usage>,
    period: Option<Period>,
    prorated: Option<bool>,
    efficiency: Option<Waste>,
    advice: Option<Vec<Advice>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Waste {
    idle_percent: Option<u32>,
    waste_percent: Option<u32>,
}

/// Whatever `kubectl logs` or a container runtime has put before the JSON is skipped.
pub fn read(text: &str, tally: &mut Tally) -> Verdict {
    let mut openings = text.match_indices('{').map(|(start, _)| &text[start..]);
    let Some(json) = openings.find(|rest| rest[1..].trim_start().starts_with('"')) else { return Verdict::Foreign };
    let Some(line) = serde_json::from_str::<Line>(json).ok().filter(|line| line.submitter.is_some()) else {
        // A log store may have wrapped it in JSON of its own.
        let squeezed = json.replace([' ', '\\'], "");
        let is_of_usage = [r#""event":"finished""#, r#""event":"usage""#].iter().any(|mark| squeezed.contains(mark));
        return if is_of_usage && squeezed.contains(r#""namespace":"#) { Verdict::Damaged } else { Verdict::Foreign };
    };
    match &*line.event {
        "finished" | "usage" => count(line, tally).map_or(Verdict::Damaged, |()| Verdict::Counted),
        "released" => {
            tally.add_unrecorded(&line.namespace, line.time.as_deref().and_then(|time| time.parse().ok()));
            Verdict::OtherEvent
        }
        _ => Verdict::OtherEvent,
    }
}

fn count(mut line: Line, tally: &mut Tally) -> Option<()> {
    let (created, is_last) = (line.creation_time?, *line.event == *"finished");
    let (period, extent) = match line.period.take() {
        Some(period) if is_last && period.from <= created && line.prorated.is_none() => (period, Extent::Only),
        Some(period) => (period, Extent::OneOfSeveral),
        None => {
            let (usage, to, mut used) = (line.usage.filter(|_| is_last)?, line.finish_time?, Charges::default());
            let amounts = [(usage.cpu_seconds, 1000), (usage.memory_gib_seconds, 1024), (usage.gpu_seconds, 1)];
            used.add("", amounts.map(|(amount, unit)| i128::from(amount) * unit));
            (Period { from: line.start_time.unwrap_or(created).min(to), to, used }, Extent::Total)
        }
    };
    if period.to < period.from || period.to.seconds_since(period.from) > LONGEST_PERIOD_SECONDS {
        return None;
    }
    // Most reports need no label of most lines.
    let labels = LazyCell::new(|| serde_json::from_str::<Pairs>(line.labels?.get()).ok());
    tally.add(Piece {
        uid: line.uid.as_deref()?,
        namespace: &line.namespace,
        app_name: line.app_name.as_deref(),
        submitter: line.submitter.as_deref().unwrap_or(keys::UNKNOWN_SUBMITTER),
        launcher: line.launcher.as_deref().unwrap_or_default(),
        unverified_user: line.unverified_user.as_deref(),
        label: &|key| labels.as_ref()?.get(key),
        created,
        period,
        extent,
        outcome: line.phase.filter(|_| is_last),
        is_prorated: line.prorated.unwrap_or(false),
        idle_percent: line.efficiency.and_then(|it| it.idle_percent),
        waste_percent: line.efficiency.and_then(|it| it.waste_percent),
        advice: line.advice.as_deref().unwrap_or_default(),
    });
    Some(())
}
