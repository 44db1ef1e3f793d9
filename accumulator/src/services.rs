//! The calls that an accumulator answers.

use std::sync::Arc;

use epzilla_catalog::Revoked;
use epzilla_common::rpc::{Answer, Cause, Context, Router, Serve, grant};
use epzilla_common::service;
use epzilla_protocol::alerts::{AlertPage, CountAlerts, Counted, FindAlerts, FoundAlerts, ReadAlerts};
use epzilla_protocol::services::AlertService;

use crate::copy::{self, Copied, CopyPages};
use crate::role::Accumulator;
use crate::subscribe;

/// Between accumulators.
#[tarpc::service]
pub trait CopyService {
    async fn copy_pages(request: CopyPages) -> Answer<Copied>;
}

service!("alert-log" needs Member: CopyServiceRequest => CopyServiceResponse { CopyPages => Copied });

#[derive(Clone)]
struct Server(Arc<Accumulator>);

pub fn add(accumulator: &Arc<Accumulator>, router: &mut Router) {
    let (topology, id) = (accumulator.dispatchers.topology(), accumulator.member.id().clone());
    router.guard(move |grant| match &*topology.borrow() {
        Some(topology) => Revoked::check(topology, grant).map_err(|why| Cause::Denied.because(why)),
        None => {
            Err(Cause::Unavailable.because(format!("{id} has not heard from a dispatcher which tokens are revoked")))
        }
    });
    router.add(AlertService::serve(Server(accumulator.clone())), Serve::serve);
    router.add(CopyService::serve(Server(accumulator.clone())), Serve::serve);
}

/// Narrows it to what the caller's token may see.
fn confined(request: ReadAlerts) -> Answer<ReadAlerts> {
    let owner = grant().readable_owner(request.owner.as_ref()).map_err(|why| Cause::Denied.because(why))?;
    Ok(ReadAlerts { owner, ..request })
}

impl AlertService for Server {
    async fn read_alerts(self, _: Context, request: ReadAlerts) -> Answer<AlertPage> {
        subscribe::read_alerts(self.0, confined(request)?).await
    }

    async fn find_alerts(self, _: Context, request: FindAlerts) -> Answer<FoundAlerts> {
        subscribe::find_alerts(self.0, FindAlerts { filter: confined(request.filter)?, ..request }).await
    }

    async fn count_alerts(self, _: Context, request: CountAlerts) -> Answer<Counted> {
        subscribe::count_alerts(self.0, CountAlerts { filter: confined(request.filter)?, ..request }).await
    }
}

impl CopyService for Server {
    async fn copy_pages(self, _: Context, request: CopyPages) -> Answer<Copied> {
        copy::serve(self.0, request).await
    }
}
