//! Keeps the window of batches full until the input ends, something fails, or a signal comes.
//!
//! Whatever ends the reading, the batches under way are waited for, so that the account is exact. A second signal ends
//! that wait too.

use std::time::Duration;

use epzilla_client::ErrorKind;
use epzilla_client::internal::Window;
use epzilla_pipeline::{InputReport, Monitor};
use epzilla_protocol::ingest::{STALE_PLACE, Submitted};
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, sleep_until};

use super::account::Account;
use super::pack::{Contents, Packed};
use crate::console;
use crate::error::{Error, Result};
use crate::remote::Signals;

/// For what has been read from a pipe, and for the end of one whose writer got the same signal.
const GRACE: Duration = Duration::from_millis(200);

/// How a signal ends the reading.
pub enum Stop {
    /// The feed ends by itself once this is cancelled.
    AtPresentEnd(Monitor),
    Soon,
}

/// It has no reports if the places of followed files have turned out stale, so that following must begin again.
pub type Ending = Result<Option<Vec<InputReport>>>;

pub struct Delivery<'a> {
    window: Window<Contents>,
    account: &'a mut Account,
    signals: Signals,
    /// Whether a signal is the expected end, and an outage is ridden out.
    follows: bool,
    stop: Stop,
    is_stopping: bool,
    is_out: bool,
    is_narrow: bool,
    /// How the reading has ended.
    outcome: Option<Ending>,
}

impl<'a> Delivery<'a> {
    pub fn new(window: Window<Contents>, account: &'a mut Account, follows: bool, stop: Stop) -> Result<Self> {
        let signals = Signals::catch()?;
        Ok(Self {
            window,
            account,
            signals,
            follows,
            stop,
            is_stopping: false,
            is_out: false,
            is_narrow: false,
            outcome: None,
        })
    }

    pub async fn run(mut self, packed: Receiver<Result<Packed>>) -> Ending {
        let outcome = self.deliver(packed).await;
        self.window.in_doubt().for_each(|contents| self.account.doubt(contents));
        outcome
    }

    async fn deliver(&mut self, mut packed: Receiver<Result<Packed>>) -> Ending {
        let mut read_until = None;
        loop {
            if let Some(outcome) = self.outcome.take_if(|_| self.window.is_empty()) {
                return outcome;
            }
            let (is_reading, has_room) = (self.outcome.is_none(), self.window.has_room());
            tokio::select! {
                biased;
                () = self.signals.next() => read_until = self.signalled()?,
                () = sleep_until(read_until.unwrap_or_else(Instant::now)), if is_reading && read_until.is_some() => {
                    self.outcome = Some(if self.follows { Ok(Some(Vec::new())) } else { Err(interrupted()) });
                }
                answer = self.window.next() => match answer {
                    Ok((contents, outcome)) => self.settle(&contents, outcome)?,
                    Err(error) => self.ride_out(error)?,
                },
                next = packed.recv(), if is_reading && has_room => {
                    match next.unwrap_or_else(|| Err(Error::new("the reading of the input broke off"))) {
                        Ok(Packed::Parcel(submit, contents)) => {
                            self.account.progress.above(|| contents.notes.iter().for_each(console::note));
                            self.window.push(submit, contents);
                        }
                        Ok(Packed::End(reports)) => self.outcome = Some(Ok(Some(reports))),
                        Err(error) => self.outcome = Some(Err(error)),
                    }
                }
            }
        }
    }

    /// Gives the time at which the reading is broken off.
    fn signalled(&mut self) -> Result<Option<Instant>> {
        if std::mem::replace(&mut self.is_stopping, true) {
            return Err(interrupted());
        }
        Ok(match &self.stop {
            Stop::AtPresentEnd(monitor) => {
                monitor.cancel();
                None
            }
            Stop::Soon => Some(Instant::now() + GRACE),
        })
    }

    fn settle(
        &mut self,
        contents: &Contents,
        outcome: std::result::Result<Submitted, epzilla_client::Error>,
    ) -> Result<()> {
        self.is_out = false;
        let error = match outcome {
            Ok(Submitted::Taken { late, rejects, is_narrow, warnings, .. }) => {
                self.account.warn(warnings);
                if is_narrow && !std::mem::replace(&mut self.is_narrow, true) {
                    let warning = "the stream has gained columns, which stay NULL until this `send` is started again";
                    self.account.progress.above(|| console::warn(warning));
                }
                return self.account.add(contents, late, &rejects);
            }
            Ok(Submitted::Refused(why)) if why == STALE_PLACE && !self.is_stopping => {
                self.outcome.get_or_insert(Ok(None));
                return Ok(());
            }
            Ok(Submitted::Refused(why)) => Error::new(why),
            Err(error) => {
                self.account.doubt(contents);
                error.into()
            }
        };
        self.account.mark_gap();
        if !matches!(self.outcome, Some(Err(_))) {
            self.outcome = Some(Err(error));
        }
        Ok(())
    }

    fn ride_out(&mut self, error: epzilla_client::Error) -> Result<()> {
        if !self.follows || self.is_stopping || error.kind() != ErrorKind::Unavailable {
            return Err(error.into());
        }
        if !std::mem::replace(&mut self.is_out, true) {
            self.account.progress.above(|| console::warn(format_args!("{error}; still trying")));
        }
        Ok(())
    }
}

fn interrupted() -> Error {
    Error::new("a signal came before the end of the input")
}
