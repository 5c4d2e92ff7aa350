mod differential;

use std::path::Path;

use serde_json::{Value, json};

use super::{Attempt, Options, build};
use crate::{
    api::moment::Moment,
    input::{self, Input},
};

const ATTEMPT: Attempt = Attempt { submission_id: "the-submission", time: Moment(0) };

/// The objects in a file or folder of this repository.
fn read(path: &str) -> Vec<Value> {
    let object = |input| match input {
        Input::Object(document) => document.to_json(),
        Input::Conf { file, .. } => panic!("{file} is not a manifest"),
    };
    input::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap().into_iter().map(object).collect()
}
