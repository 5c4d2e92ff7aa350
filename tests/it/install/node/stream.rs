//! A steady stream of Spark pods, which counts those that the webhook missed.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use crate::support::{
    FINALIZER, ago,
    lab::Lab,
    objects::{executor, plain_pod},
    run_of,
};

const PACE: Duration = Duration::from_millis(50);
const LONGEST: Duration = Duration::from_secs(300);

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub fn assert_none_missed(lab: &Lab, during: &str, disturb: impl FnOnce()) {
    let (stop, start) = (AtomicBool::new(false), Instant::now());
    let sender = lab.inside(&lab.create(plain_pod(during)));
    let stream = || {
        let (mut created, mut missed) = (0, Vec::new());
        while !stop.load(Ordering::Relaxed) && start.elapsed() < LONGEST {
            let pod = lab.create_as(&sender, executor(&format!("{during}-{created}"), during));
            if run_of(&pod).is_empty() || pod["metadata"]["finalizers"][0] != FINALIZER {
                missed.push(ago(0));
            }
            sender.delete(&pod);
            created += 1;
            std::thread::sleep(PACE);
        }
        (created, missed)
    };
    let (created, missed) = std::thread::scope(|scope| {
        let (stream, stopper) = (scope.spawn(stream), StopOnDrop(&stop));
        disturb();
        drop(stopper);
        stream.join().unwrap()
    });
    eprintln!("{during}: {} of {created} pods missed in {:.0?}", missed.len(), start.elapsed());
    assert!(created >= 50 && missed.is_empty(), "of {created} pods during {during}, missed those at {missed:?}");
}
