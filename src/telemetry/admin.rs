//! The plain HTTP server for probes and metrics.

use std::{
    io,
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use actix_web::{App, HttpResponse, HttpServer, dev::Server, web};

use super::Telemetry;
use crate::tracker::shell::Tracker;

pub struct Admin {
    pub ready: AtomicBool,
    pub telemetry: Arc<Telemetry>,
    pub tracker: Arc<Tracker>,
}

pub fn serve(admin: Arc<Admin>, listener: TcpListener) -> io::Result<Server> {
    let admin = web::Data::from(admin);
    let app = move || {
        App::new()
            .app_data(admin.clone())
            .route("/healthz", web::get().to(healthz))
            .route("/readyz", web::get().to(readyz))
            .route("/metrics", web::get().to(metrics))
    };
    Ok(HttpServer::new(app).workers(1).disable_signals().listen(listener)?.run())
}

/// The process exits when a core task dies, so what is left to find is a lock that is never released.
async fn healthz(admin: web::Data<Admin>) -> HttpResponse {
    admin.tracker.touch();
    HttpResponse::Ok().body("ok\n")
}

async fn readyz(admin: web::Data<Admin>) -> HttpResponse {
    match admin.ready.load(Ordering::Relaxed) {
        true => HttpResponse::Ok().body("ready\n"),
        false => HttpResponse::ServiceUnavailable().body("not ready\n"),
    }
}

async fn metrics(admin: web::Data<Admin>) -> HttpResponse {
    let text = admin.telemetry.metrics.render(&admin.tracker.census());
    HttpResponse::Ok().content_type("application/openmetrics-text; version=1.0.0; charset=utf-8").body(text)
}
