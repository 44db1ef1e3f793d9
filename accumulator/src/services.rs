//! The calls that an accumulator answers.

use std::sync::Arc;

use epzilla_common::rpc::{Answer, Context, Router, Serve};
use epzilla_common::service;
use epzilla_protocol::alerts::{AlertPage, ReadAlerts};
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
    router.add(AlertService::serve(Server(accumulator.clone())), Serve::serve);
    router.add(CopyService::serve(Server(accumulator.clone())), Serve::serve);
}

impl AlertService for Server {
    async fn read_alerts(self, _: Context, request: ReadAlerts) -> Answer<AlertPage> {
        subscribe::read_alerts(self.0, request).await
    }
}

impl CopyService for Server {
    async fn copy_pages(self, _: Context, request: CopyPages) -> Answer<Copied> {
        copy::serve(self.0, request).await
    }
}
