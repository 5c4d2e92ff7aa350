//! Runs the target of `src/fuzz` that `FUZZ_TARGET` names. `hack/fuzz` is the way in.

#![no_main]

use std::sync::LazyLock;

use sparkwarden::fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.into_iter().find(|(name, _)| *name == wanted).expect("FUZZ_TARGET names a folder of fuzz/seeds").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
