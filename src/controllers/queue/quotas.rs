//! Follows ResourceQuotas and LimitRanges on every replica, for as long as a queue needs them and no longer.

use std::{
    cell::Cell,
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join;
use kube::api::ListParams;
use tokio::time::sleep;

use super::Lines;
use crate::{
    api::meta::{Kind, Meta},
    index::{Index, QuotaAccess},
    k8s::{
        client::{ApiError, Query},
        rights::{self, Right, RightsError, right},
        watch::{Event, ListWatch, WatchStatus, Watched},
    },
    runtime::Cluster,
    spark::limits::{LimitRange, NamespaceLimits, ResourceQuota},
};

const RIGHTS: &[Right] = &[
    right("", "resourcequotas", &["list", "watch"]),
    right("", "limitranges", &["list", "watch"]),
    right("", "pods/resize", &["patch"]),
];
const LOOK: Duration = Duration::from_secs(1);
/// In looks. An upgrade of Kubernetes or of the chart can bring what was missing.
const ASK_AGAIN: u32 = 15;
const STILL_WORKS: &str = "maxRunning, maxStarting and budget work, but the queue does not follow ResourceQuotas, and waiting drivers can fill one";

/// A kind that `NamespaceLimits` holds.
trait Limiting: Watched + 'static {
    const KIND: Kind;

    fn meta(&self) -> &Meta;
    fn all_in(limits: &mut NamespaceLimits) -> &mut Vec<Self>;
}

macro_rules! limiting {
    ($kind:ident, $field:ident) => {
        impl Watched for $kind {
            fn uid(&self) -> &str {
                self.metadata.uid.as_str()
            }

            fn version(&self) -> u64 {
                self.metadata.version
            }
        }

        impl Limiting for $kind {
            const KIND: Kind = Kind::$kind;

            fn meta(&self) -> &Meta {
                &self.metadata
            }

            fn all_in(limits: &mut NamespaceLimits) -> &mut Vec<Self> {
                &mut limits.$field
            }
        }
    };
}

limiting!(ResourceQuota, quotas);
limiting!(LimitRange, ranges);

/// Runs for ever.
pub async fn follow_quotas(lines: Arc<Lines>) {
    let cluster = &*lines.cluster;
    let is_wanted = || {
        let mut has_parked_pods = false;
        lines.for_each(|_, line| has_parked_pods |= line.with_parked_pods().next().is_some());
        has_parked_pods || cluster.read(|index| index.policies().has_queue_that_fits_quotas())
    };
    let set = |access| cluster.update(|index| index.set_quota_access(access));
    loop {
        lines.quotas_may_be_wanted().await;
        while is_wanted() {
            let why = match obstacle(cluster).await {
                Ok(Some(why)) => why,
                Ok(None) if !watch(cluster, is_wanted).await => break,
                Ok(None) => "the API server refuses to let Sparkwarden watch them".to_owned(),
                Err(error) => {
                    tracing::warn!(%error, "cannot find out whether the queue can follow ResourceQuotas");
                    sleep(LOOK).await;
                    continue;
                }
            };
            set(QuotaAccess::Unavailable(format!("{STILL_WORKS}: {why}").into()));
            for _ in (0..ASK_AGAIN).take_while(|_| is_wanted()) {
                sleep(LOOK).await;
            }
        }
        set(QuotaAccess::Unknown);
    }
}

async fn obstacle(cluster: &Cluster) -> Result<Option<String>, ApiError> {
    match cluster.api.can_resize().await {
        Ok(true) => {}
        Ok(false) => return Ok(Some("this cluster cannot resize pods, which takes Kubernetes 1.33".to_owned())),
        Err(error) if error.is_refusal() => {
            return Ok(Some(format!("cannot ask whether pods can be resized: {error}")));
        }
        Err(error) => return Err(error),
    }
    match rights::require(&cluster.api, RIGHTS).await {
        Ok(()) => Ok(None),
        Err(RightsError::Unchecked(error)) => Err(error),
        Err(RightsError::Missing(missing)) => Ok(Some(format!(
            "Sparkwarden lacks rights on {missing}; set the chart's value queue.resourceQuotas to true"
        ))),
    }
}

/// Returns true if a watch is refused, and false once neither is wanted.
async fn watch(cluster: &Cluster, is_wanted: impl Fn() -> bool) -> bool {
    let statuses = [Kind::ResourceQuota, Kind::LimitRange].map(|kind| cluster.watches.add(kind.plural()));
    let [quotas_listed, ranges_listed] = &[false, false].map(Cell::new);
    let listed = |kind: &Cell<bool>| {
        kind.set(true);
        if quotas_listed.get() && ranges_listed.get() {
            cluster.update(|index| index.set_quota_access(QuotaAccess::Loaded));
        }
    };
    let watches = join(
        fill::<ResourceQuota>(cluster, &statuses[0], || listed(quotas_listed)),
        fill::<LimitRange>(cluster, &statuses[1], || listed(ranges_listed)),
    );
    let end = async {
        while is_wanted() {
            if statuses.iter().any(|status| status.is_nearly_refused(Instant::now())) {
                return true;
            }
            sleep(LOOK).await;
        }
        false
    };
    tokio::select! {
        _ = watches => false,
        is_refused = end => is_refused,
    }
}

async fn fill<T: Limiting>(cluster: &Cluster, status: &Arc<WatchStatus>, on_listed: impl Fn()) {
    let mut listed: Option<HashSet<Box<str>>> = None;
    let remove =
        |meta: &Meta| cluster.update(|index| retain(index, &meta.namespace, |it: &T| it.meta().name != meta.name));
    let on_event = async |event: Event<T>| match event {
        Event::Listing => listed = Some(HashSet::new()),
        Event::Listed => {
            let listed = listed.take().unwrap_or_default();
            cluster.update(|index| {
                for namespace in index.namespaces_with_limits() {
                    retain(index, &namespace, |it: &T| listed.contains(it.uid()));
                }
            });
            on_listed();
        }
        Event::Put(Ok(object)) => {
            listed.iter_mut().for_each(|listed| _ = listed.insert(object.uid().into()));
            cluster.update(|index| put(index, object));
        }
        Event::Removed(Ok(object)) => remove(object.meta()),
        Event::Put(Err(unreadable)) | Event::Removed(Err(unreadable)) => remove(&unreadable.meta),
    };
    ListWatch::new(cluster.api.clone(), Query::labelled(T::KIND, "", ""), Arc::clone(status)).run(on_event).await;
}

fn retain<T: Limiting>(index: &mut Index, namespace: &str, keep: impl Fn(&T) -> bool) {
    index.edit_limits(namespace, |limits| T::all_in(limits).retain(keep));
}

/// They are kept in order of name, so that a namespace's limits keep their numbers.
fn put<T: Limiting>(index: &mut Index, object: T) {
    index.edit_limits(&object.meta().namespace.clone(), |limits| {
        let all = T::all_in(limits);
        match all.binary_search_by(|it| it.meta().name.cmp(&object.meta().name)) {
            Ok(place) if all[place].version() < object.version() => all[place] = object,
            Ok(_) => {}
            Err(place) => all.insert(place, object),
        }
    });
}

/// A quota charges a pod before the pod is stored, so what it shows now covers all pods that the index had before this call.
///
/// If the list fails, the watch's figures stand. The API server enforces the quota whatever we believe.
pub(super) async fn catch_up(cluster: &Cluster, namespace: &str) {
    match cluster.api.list::<ResourceQuota>(Kind::ResourceQuota, namespace, ListParams::default()).await {
        Ok(quotas) => cluster.update(|index| {
            let known = index.limits(namespace);
            let is_newer = |new: &ResourceQuota| {
                known.quotas.iter().any(|old| old.uid() == new.uid() && old.version() < new.version())
            };
            quotas.into_iter().filter(is_newer).for_each(|quota| put(index, quota));
        }),
        Err(error) => tracing::warn!(namespace, %error, "cannot list ResourceQuotas"),
    }
}
