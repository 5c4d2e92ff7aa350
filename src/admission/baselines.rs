//! Webhooks that do nothing, which `hack/bench` compares the real ones with. Normal builds lack them.

use actix_web::{HttpResponse, web};
use parking_lot::RwLock;

use super::{
    review::{Answer, find_uid},
    server::{read, respond},
};

/// The fields that make an answer a patch.
static PATCH: RwLock<String> = RwLock::new(String::new());

pub fn routes(config: &mut web::ServiceConfig) {
    config.service(web::resource("/baseline/allow").post(|payload| answer(payload, false)));
    config.service(web::resource("/baseline/patch").post(|payload| answer(payload, true)).put(set_patch));
}

async fn set_patch(base64: String) -> HttpResponse {
    *PATCH.write() = format!(r#","patchType":"JSONPatch","patch":"{base64}""#);
    HttpResponse::Ok().finish()
}

/// Reads the body, and parses it only as far as the uid, which an answer must echo.
async fn answer(payload: web::Payload, patched: bool) -> HttpResponse {
    let mut body = Vec::new();
    let uid = read(payload, &mut body).await.ok().and_then(|()| find_uid(&body)).unwrap_or_default();
    let (head, patch) =
        (r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":""#, PATCH.read());
    let body = [head, &uid, r#"","allowed":true"#, if patched { &patch } else { "" }, "}}"].concat();
    respond(Answer { code: 200, body })
}
