//! A first pass over the log, which finds the late events. They are needed before the place where they stand.

use std::collections::{BTreeMap, VecDeque};

use epzilla_catalog::{Backfilled, Input};
use epzilla_common::LogIndex;
use epzilla_model::{Batch, Name, Position, Time};
use epzilla_protocol::log::{Action, Events, Step};

use super::misplaced::Kind;
use super::{Need, Retelling, Scene};
use crate::compute::Error;

/// Beyond this, a batch with late events is read once more when their turn comes.
const MOST_HELD_BYTES: usize = 32 << 20;
/// What it takes to queue one.
const EVENT_BYTES: usize = 96;

pub struct Survey {
    pub steps: VecDeque<Step>,
    pub end: Position,
    /// Whether it has been fed all up to there.
    pub is_fed: bool,
    /// As they are where the log starts.
    pub start: (LogIndex, BTreeMap<Name, Input>, VecDeque<Scene>),
    pub held_bytes: usize,
}

impl Retelling {
    pub fn is_surveying(&self) -> bool {
        self.survey.is_some()
    }

    /// Goes on with it, until it needs more or is done. `visit` sees the late events that its correction brings.
    pub fn survey(&mut self, mut visit: impl FnMut(&Name, &Batch)) -> Result<Option<Need>, Error> {
        let Some(mut survey) = self.survey.take() else { return Ok(None) };
        while let Some(step) = survey.steps.pop_front() {
            let Step { index, first, .. } = step;
            match (&step.action, self.displaced_from(&step)) {
                (Action::Events(events), Some(from)) if step.backfill.is_none() => {
                    let Some(Input { created, columns, .. }) = self.followed(&events.stream).cloned() else { continue };
                    let Some((picked, column)) = self.pick(events, step.first, &columns, Kind::Late(from))? else {
                        continue;
                    };
                    if self.is_new(&events.stream, step.first) {
                        visit(&events.stream, &picked.batch);
                    }
                    let each = events.batch.len() / (step.end.0 - step.first.0) as usize + EVENT_BYTES;
                    survey.held_bytes += each * picked.batch.len();
                    if survey.held_bytes <= MOST_HELD_BYTES {
                        self.hold(&events.stream, picked, column, Kind::Late(from));
                        continue;
                    }
                    let times =
                        picked.batch.columns[column].times().iter().map(|time| self.floor(&events.stream).max(*time));
                    let (earliest, latest) =
                        times.fold((Time::END, Time::START), |(a, b), time| (a.min(time), b.max(time)));
                    let Events { stream, kind, clock, arrival, terms, .. } = events.clone();
                    let row = Backfilled {
                        index,
                        first,
                        stream,
                        created,
                        kind,
                        columns,
                        clock,
                        arrival,
                        terms,
                        earliest,
                        latest,
                    };
                    self.misplaced.note(row, Kind::Late(from));
                }
                (Action::Change(change), _) => self.declare_all(change),
                _ => {}
            }
            // The late events of a stream's earlier namesakes stay where they are.
            for scene in std::mem::take(&mut self.scenes) {
                if let Scene::Restarted(stream) = scene {
                    self.misplaced.forget(&stream);
                    self.late.entry(stream).and_modify(|positions| positions.start = step.first);
                }
            }
        }
        if !survey.is_fed {
            self.survey = Some(survey);
            return Ok(Some(Need::Page));
        }
        (_, self.logged, self.scenes) = survey.start;
        Ok(None)
    }
}
