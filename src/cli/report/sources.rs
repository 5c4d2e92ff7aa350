//! Feeds a tally from the cluster, from an archive, or from saved audit streams.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    line::{self, Verdict},
    piece,
    summary::Coverage,
    tally::Tally,
};
use crate::{
    api::{
        meta::Kind,
        stored_run::StoredRun,
        time::{DAY, UnixSeconds},
    },
    archive::{Archive, layout},
    cli::{
        find::listed,
        heartbeat::{Heartbeat, OwnNamespace},
    },
    k8s::client::{self, Api, Query},
    text::{clip, count, printable},
};

/// Ours are under 32 KiB.
const LONGEST_LINE: u64 = 1 << 20;

/// Counts what is read. Its progress is on standard error, where indicatif draws it only on a terminal.
struct Reader {
    progress: ProgressBar,
    read: u64,
    ours: u64,
    damaged: usize,
    first_damaged: String,
}

impl Reader {
    fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {human_pos} read in {elapsed}; now at {wide_msg}");
        let progress = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
        Self { progress, read: 0, ours: 0, damaged: 0, first_damaged: String::new() }
    }

    fn advance(&mut self) {
        self.read += 1;
        if self.read.is_multiple_of(64) {
            self.progress.set_position(self.read);
        }
    }

    fn note(&mut self, verdict: Verdict, place: impl FnOnce() -> String) {
        self.advance();
        self.ours += u64::from(verdict != Verdict::Foreign);
        self.damaged += usize::from(verdict == Verdict::Damaged);
        if verdict == Verdict::Damaged && self.damaged == 1 {
            self.first_damaged = printable(&place(), 500);
        }
    }

    fn gaps(&self, noun: &str) -> Vec<String> {
        let damaged = format!("{} could not be read; the first is {}.", count(self.damaged, noun), self.first_damaged);
        Vec::from_iter((self.damaged > 0).then_some(damaged))
    }
}

pub fn files(paths: &[PathBuf], tally: &mut Tally) -> anyhow::Result<Coverage> {
    let (mut reader, mut gaps) = (Reader::new(), Vec::new());
    for path in paths {
        let (name, before) = (printable(&path.to_string_lossy(), 500), (reader.ours, reader.damaged));
        reader.progress.set_message(name.clone());
        read_file(path, &name, &mut reader, tally).with_context(|| format!("cannot read {name}"))?;
        if reader.ours - before.0 == (reader.damaged - before.1) as u64 {
            gaps.push(format!("{name} has no line of Sparkwarden's audit stream that can be read."));
        }
    }
    ensure!(
        gaps.len() < paths.len(),
        "{} Each must be one JSON object on one line, as `kubectl logs` prints it; unpack a compressed or wrapped log first.",
        gaps[0]
    );
    gaps.extend(reader.gaps("line"));
    gaps.extend(empty_days(tally, "The files have"));
    Ok(Coverage { source: count(paths.len(), "audit file"), has_live_runs: false, gaps })
}

fn read_file(path: &Path, name: &str, reader: &mut Reader, tally: &mut Tally) -> io::Result<()> {
    let file: Box<dyn Read> = if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut text = BufReader::with_capacity(64 << 10, DecodeReaderBytesBuilder::new().utf8_passthru(true).build(file));
    let mut bytes = Vec::new();
    for number in 1_u64.. {
        bytes.clear();
        match (&mut text).take(LONGEST_LINE).read_until(b'\n', &mut bytes)? {
            0 => break,
            _ if bytes.ends_with(b"\n") => {}
            _ => _ = text.skip_until(b'\n')?,
        }
        let verdict = line::read(&UTF_8.decode_without_bom_handling(&bytes).0, tally);
        reader.note(verdict, || format!("{name}:{number}"));
    }
    Ok(())
}

/// The days of the period for which nothing was found.
fn empty_days(tally: &Tally, subject: &str) -> Vec<String> {
    let Some((first, last)) = tally.span else { return vec![format!("{subject} no usage in the period.")] };
    let early = tally.question.since.filter(|since| since.next_midnight() <= first);
    let late = tally.question.until.filter(|until| last.next_midnight() < UnixSeconds::now().min(*until));
    let days = || tally.days.keys();
    let holes = Vec::from_iter(
        days().zip(days().skip(1)).map(|(day, next)| (day.next_midnight(), *next)).filter(|it| it.0 < it.1),
    );
    let inside = holes.first().map(|(first, _)| {
        let days = holes.iter().map(|(from, to)| to.seconds_since(*from) / DAY.unsigned_abs()).sum::<u64>();
        let days = count(usize::try_from(days).unwrap_or(usize::MAX), "day");
        format!("{subject} nothing for {days} inside the period, of which {} is the first.", first.date())
    });
    let early = early.map(|_| format!("{subject} nothing in the period before {first}."));
    [early, inside, late.map(|_| format!("{subject} nothing in the period after {last}."))]
        .into_iter()
        .flatten()
        .collect()
}

pub async fn archive(archive: &Archive, tally: &mut Tally) -> anyhow::Result<Coverage> {
    let (mut reader, (since, until)) = (Reader::new(), tally.bounds());
    let is_version = |name: &String| name.strip_prefix('v').is_some_and(|number| number.parse::<u32>().is_ok());
    let (folders, versions) = (archive.folders(layout::LINES).await?, archive.folders("").await.unwrap_or_default());
    let mut gaps =
        Vec::from_iter(versions.iter().filter(|it| is_version(it) && *it != layout::VERSION).map(|version| {
            format!("The archive's folder {version} is in a format that only a later version can read.")
        }));
    if folders.is_empty() {
        bail!(
            "{} has no folder {}; give the URL that `serve --archive` has. {}",
            archive.location,
            layout::LINES,
            gaps.join(" ")
        );
    }
    let is_wanted =
        |folder: &&String| layout::day_of(folder).is_some_and(|it| it < until && it.next_midnight() > since);
    let namespace = tally.question.namespace.as_ref().map(|namespace| format!("/{namespace}.")).unwrap_or_default();
    for folder in folders.iter().filter(is_wanted) {
        reader.progress.set_message(folder.clone());
        let visit = |key: &str, bytes: &[u8]| {
            let (text, _) = UTF_8.decode_without_bom_handling(bytes);
            for line in text.trim().split('\n') {
                let is_counted = line::read(line, tally) == Verdict::Counted;
                reader.note(if is_counted { Verdict::Counted } else { Verdict::Damaged }, || format!("in {key}"));
            }
        };
        let is_line = |key: &str| layout::is_line(key) && key.contains(&namespace);
        archive.read_all(&format!("{}/{folder}", layout::LINES), is_line, visit).await?;
        // A line is always in the folder of its day.
        tally.forget_pieces();
    }
    gaps.extend(reader.gaps("line"));
    gaps.extend(empty_days(tally, "The archive has"));
    Ok(Coverage { source: format!("the archive {}", archive.location), has_live_runs: false, gaps })
}

pub async fn cluster(api: &Api, own_namespace: &OwnNamespace, tally: &mut Tally) -> anyhow::Result<Coverage> {
    let (mut reader, now) = (Reader::new(), UnixSeconds::now());
    let (namespace, mut oldest_end) = (tally.question.namespace.clone().unwrap_or_default(), None);
    reader.progress.set_message("the cluster's runs");
    let visit = |run: client::Read<StoredRun>| match run {
        Ok(StoredRun(run)) => {
            let end = run.status.as_ref().and_then(|status| status.finish_time);
            oldest_end = oldest_end.into_iter().chain(end).min();
            piece::of_record(&run, now, |piece| tally.add(piece));
            tally.forget_pieces();
            reader.advance();
        }
        Err(it) => reader.note(Verdict::Damaged, || format!("{}/{}", it.meta.namespace, it.meta.name)),
    };
    listed(api.for_each(&Query::labelled(Kind::SparkRun, &namespace, ""), visit).await, &namespace)?;
    let mut gaps = reader.gaps("record");
    let oldest = oldest_end.map_or("it has no finished run".to_owned(), |end| format!("its oldest ended at {end}"));
    if oldest_end.is_none_or(|end| tally.bounds().0 < end) {
        gaps.push(format!(
            "The cluster keeps finished runs only for a time, and {oldest}. For earlier ones, use --archive."
        ));
    }
    if let stopped @ Heartbeat::Stopped { .. } = own_namespace.resolve(api).await.heartbeat(api).await {
        let doubt = clip(&stopped.doubt(now).unwrap_or_default(), 500);
        gaps.push(format!("Runs that were last seen live are charged until now, though {doubt}."));
    }
    Ok(Coverage { source: "the cluster's records".to_owned(), has_live_runs: true, gaps })
}
