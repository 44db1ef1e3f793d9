//! Records in the catalog what clients have done. An act is part of its entry, so it has a record exactly if it took
//! effect.

use epzilla_catalog::{Act, Audited, Key, Row, Table, Write};
use epzilla_common::LogIndex;

use super::StateMachine;

/// For each token, so that a busy one cannot push out the traces of another.
const KEPT_ACTS: u64 = 10_000;

impl StateMachine {
    pub fn record(&mut self, index: LogIndex, act: &Act) {
        let count = self.acts.entry(act.token.clone()).or_default();
        let row = Audited { nth: *count, index, time: self.arrival, act: act.clone() };
        let expired = count.checked_sub(KEPT_ACTS).map(|nth| Key::Token(act.token.clone(), nth));
        *count += 1;
        let mut writes = vec![Write::Put(row.into_record())];
        writes.extend(expired.map(|key| Write::Delete(Table::Audited, key)));
        self.catalog.write(&writes);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use epzilla_model::Time;

    use super::*;
    use crate::state_machine::{Command, Entry};

    #[test]
    fn only_what_takes_effect_is_recorded_and_each_token_keeps_its_latest() {
        let (mut state_machine, mut index) = (StateMachine::default(), 0);
        let mut run = |token: &str, command| {
            let act = Act { token: token.into(), action: "revoke".into(), detail: String::new() };
            index += 1;
            state_machine.apply(LogIndex(index), &Entry::new(Time(7), command).on_record(Some(act)));
        };
        run("idle", Command::Advance { stream: None, watermark: Time(1) });
        run("rare", Command::Transact(Arc::default()));
        (0..KEPT_ACTS + 2).for_each(|_| run("busy", Command::Transact(Arc::default())));

        let of =
            |token: &str| Vec::from_iter(state_machine.catalog.all::<Audited>().filter(|it| it.act.token == token));
        assert_eq!(["idle", "rare", "busy"].map(|token| of(token).len()), [0, 1, KEPT_ACTS as usize]);
        assert_eq!((of("rare")[0].index, of("rare")[0].time, of("busy")[0].nth), (LogIndex(2), Time(7), 2));
    }
}
