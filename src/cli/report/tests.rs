//! From lines to the report, in each of its forms.

use proptest::{collection::vec, prelude::*};
use serde_json::{Value, json};

use super::{
    html,
    line::{self, Verdict},
    summary::{Coverage, Summary},
    tally::{MOST_GROUPS, Question, Tally},
    text,
};
use crate::{api::time::UnixSeconds, fixtures::seeded};

const HOUR: i64 = 3600;

/// From 2026-01-01.
fn hour(hours: i64) -> UnixSeconds {
    UnixSeconds(1_767_225_600 + hours * HOUR)
}

/// The lines of a run that held one core and 2 GiB between those hours.
fn run(uid: &str, [start, end]: [i64; 2], phase: &str) -> Vec<Value> {
    let starts = std::iter::successors(Some(hour(start)), |it| Some(it.next_midnight()).filter(|it| *it <= hour(end)));
    let line = |from: UnixSeconds| {
        let (is_last, to) = (from.next_midnight() > hour(end), from.next_midnight().min(hour(end)));
        let used = json!([{"millicoreSeconds": 1000 * (to.0 - from.0), "mebibyteSeconds": 2048 * (to.0 - from.0)}]);
        json!({
            "event": if is_last { "finished" } else { "usage" }, "namespace": "ads", "submitter": "admin", "uid": uid,
            "phase": is_last.then_some(phase), "creationTime": hour(start), "labels": {"sparkwarden.io/job": "etl"},
            "period": {"from": from, "to": to, "used": used},
        })
    };
    starts.map(line).collect()
}

fn report(lines: &[Value], period: [Option<i64>; 2], by: &str, prices: Option<Value>) -> Summary {
    let [since, until] = period.map(|it| it.map(hour));
    let prices = prices.map(|prices| serde_json::from_value(prices).unwrap());
    let mut tally = Tally::new(Question { since, until, by: by.parse().unwrap(), namespace: None, prices });
    for text in lines {
        assert_eq!(line::read(&text.to_string(), &mut tally), Verdict::Counted);
    }
    tally.summarise(Coverage { source: "a test".into(), has_live_runs: false, gaps: Vec::new() }, hour(9999))
}

/// Runs, failed runs, core-hours, and core-hours of failed runs.
fn totals(summary: &Summary) -> [f64; 4] {
    let runs = summary.total.runs.unwrap();
    [runs.runs as f64, runs.failed_runs as f64, summary.total.spent(), summary.total.failed()]
}

fn says(summary: &Summary, words: &str) -> bool {
    summary.gaps.iter().any(|gap| gap.contains(words))
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn in_any_order_and_with_any_repeats_each_run_counts_once_and_adjoining_periods_add_up(
        runs in vec((0..100_i64, 0..80_i64, any::<bool>()), 1..8),
        cut in 1..150_i64,
        seed: u64,
    ) {
        let phase = |has_failed| if has_failed { "Failed" } else { "Succeeded" };
        let of_run = |(uid, (start, length, has_failed)): (usize, &(i64, i64, bool))| run(&uid.to_string(), [*start, start + length], phase(*has_failed));
        let mut lines = Vec::from_iter(runs.iter().enumerate().flat_map(of_run));
        let mut random = fastrand::Rng::with_seed(seed);
        lines.extend(lines.clone().into_iter().filter(|_| random.bool()));
        random.shuffle(&mut lines);
        let failed = || runs.iter().filter(|run| run.2);
        let expected = [runs.len() as i64, failed().count() as i64, runs.iter().map(|it| it.1).sum(), failed().map(|it| it.1).sum()];
        let whole = report(&lines, [None, None], "job", None);
        prop_assert_eq!(totals(&whole), expected.map(|it| it as f64));
        prop_assert!(!says(&whole, "not exact"), "{:?}", whole.gaps);
        prop_assert_eq!(whole.days.iter().map(|day| day.spent()).sum::<f64>(), whole.total.spent());
        let [before, after] = [[None, Some(cut)], [Some(cut), None]].map(|it| totals(&report(&lines, it, "job", None)));
        prop_assert_eq!(before[2], runs.iter().map(|(start, length, _)| (cut - start).clamp(0, *length)).sum::<i64>() as f64);
        prop_assert_eq!([before[1] + after[1], before[2] + after[2]], [expected[1] as f64, expected[2] as f64]);
    }
}

#[test]
fn a_label_is_found_however_a_log_store_has_escaped_it() {
    let line = run("a", [1, 2], "Succeeded")[0].to_string().replace(r#".io/job":"etl""#, r#".io\/job":"\u0065tl""#);
    assert!(line.contains(r"\u0065"));
    let question = Question { since: None, until: None, by: "job".parse().unwrap(), namespace: None, prices: None };
    let mut tally = Tally::new(question);
    assert_eq!(line::read(&line, &mut tally), Verdict::Counted);
    assert_eq!(Vec::from_iter(tally.groups.iter().map(|(name, _)| name)), ["ads/etl"]);
}

#[test]
fn missing_days_and_estimates_are_named() {
    let lines = run("a", [12, 84], "Succeeded");
    let without = |day| Vec::from_iter(lines.iter().enumerate().filter(|it| it.0 != day).map(|it| it.1.clone()));
    assert!(says(&report(&without(1), [None, None], "job", None), "some of its days are missing"));
    assert!(says(&report(&without(3), [None, None], "job", None), "stop before its end"));
    assert!(!says(&report(&without(3), [Some(24), Some(72)], "job", None), "not exact"));
    assert!(says(&report(&lines, [Some(30), None], "job", None), "in proportion to time"));
    assert!(says(&report(&lines, [None, None], "team", None), "1 of 1 runs lack the label team"));
}

#[test]
fn an_earlier_releases_line_is_split_by_time_and_includes_the_days_that_were_billed() {
    let old = json!({
        "event": "finished", "namespace": "ads", "submitter": "admin", "uid": "a", "phase": "Failed", "creationTime": hour(12),
        "startTime": hour(12), "finishTime": hour(36), "usage": {"cpuSeconds": 24 * HOUR, "memoryGiBSeconds": 1},
    });
    assert_eq!(totals(&report(&[old.clone(), old.clone()], [Some(30), None], "job", None)), [1.0, 1.0, 6.0, 6.0]);
    let first_day = run("a", [12, 36], "Failed").remove(0);
    assert_eq!(totals(&report(&[first_day, old], [None, None], "job", None)), [1.0, 1.0, 24.0, 24.0]);
}

#[test]
fn each_class_has_its_prices_and_waste_is_a_share_of_the_cost() {
    let mut lines = run("a", [0, 1], "Succeeded");
    let charge = |class| json!({"nodeClass": class, "millicoreSeconds": 1000 * HOUR, "mebibyteSeconds": 1024 * HOUR, "gpuSeconds": HOUR});
    lines[0]["period"]["used"] = json!([charge("reserved"), charge("spot")]);
    lines[0]["efficiency"] = json!({"idlePercent": 75, "wastePercent": 50});
    lines[0]["advice"] = json!([{"setting": "spark.executor.instances", "value": "1", "evidence": ""}]);
    let prices = json!({"cpuHour": 100, "memoryGiBHour": 10, "nodeClasses": {"spot": {"cpuHour": 30, "gpuHour": 2}}});
    let summary = report(&lines, [None, None], "namespace", Some(prices));
    assert_eq!((summary.total.cost, summary.total.wasted_cost), (Some(152.0), Some(76.0)));
    assert!(says(&summary, "no gpuHour") && says(&summary, "no prices of their own: reserved."));
    let waste = &summary.waste[0];
    assert_eq!(
        (&*waste.job.name, waste.idle_percent, &*waste.advice[0]),
        ("ads/etl", 75.0, "spark.executor.instances=1")
    );
}

#[test]
fn groups_past_the_limit_are_one_and_lose_nothing() {
    let of_user = |number: usize| {
        let mut line = run(&number.to_string(), [0, 1], "Succeeded").remove(0);
        line["submitter"] = json!(number.to_string());
        line
    };
    let summary = report(&Vec::from_iter((0..MOST_GROUPS + 5).map(of_user)), [None, None], "user", None);
    assert_eq!((summary.groups.len(), summary.groups[0].spent()), (MOST_GROUPS + 1, 5.0));
    assert!(says(&summary, "(others)"));
}

#[test]
fn other_lines_are_told_from_damaged_ones() {
    let ours = run("a", [0, 1], "Succeeded")[0].to_string();
    let namespace = Some("ads".to_owned());
    let mut tally =
        Tally::new(Question { since: None, until: None, by: "job".parse().unwrap(), namespace, prices: None });
    for (text, expected) in [
        (format!("[pod/sparkwarden-1/sparkwarden] 2026-01-01T01:00:00Z {ours}\r\n"), Verdict::Counted),
        (format!(r#"{{app="x"}} {ours}"#), Verdict::Counted),
        (ours.replace("finished", "released"), Verdict::OtherEvent),
        (ours.replace("finished", "released").replace("ads", "other"), Verdict::OtherEvent),
        (ours[..ours.len() - 9].to_owned(), Verdict::Damaged),
        (ours.replace("2026-01-01T01", "2999-01-01T01"), Verdict::Damaged),
        (json!({"log": ours}).to_string(), Verdict::Damaged),
        (r#"{"event":"finished","task":7}"#.to_owned(), Verdict::Foreign),
        ("2026-01-01T00:00:00Z INFO ready {".to_owned(), Verdict::Foreign),
    ] {
        assert_eq!(line::read(&text, &mut tally), expected, "{text}");
    }
    assert_eq!(tally.unrecorded, 1);
}

#[test]
fn a_tenants_text_stays_text_in_every_form() {
    let names =
        ["=cmd|'/c calc'!A1", "+1", " @x", "0012", "a;=1", "<img src=x onerror=\"y\">\x1b[2J", "plain, \"quoted\""];
    let of_user = |(number, name): (usize, &&str)| {
        let mut line = run(&number.to_string(), [0, 9 - number as i64], "Succeeded").remove(0);
        (line["launcher"], line["unverifiedUser"]) = (json!("kyuubi"), json!(name));
        line
    };
    let prices = json!({"currency": "<b>", "cpuHour": 1000, "memoryGiBHour": 0});
    let summary = report(&Vec::from_iter(names.iter().enumerate().map(of_user)), [None, None], "user", Some(prices));
    let csv = text::csv_of(&summary).unwrap();
    let cells = Vec::from_iter(csv::Reader::from_reader(&*csv).records().map(|row| row.unwrap()[0].to_owned()));
    assert_eq!(cells[..5], ["'=cmd|'/c calc'!A1", "'+1", "'@x", "'0012", "a;'=1"]);
    assert_eq!(cells[6], names[6]);
    let (page, table) = (html::page(&summary), text::table_of(&summary));
    assert!(
        page.contains("&lt;img src=x onerror=&quot;y&quot;&gt;") && !page.contains("<img") && !page.contains(" <b>")
    );
    assert!(table.contains("42,000.00") && !(page + &table).contains('\x1b'), "{table}");
}
