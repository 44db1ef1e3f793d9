//! An operator whose state has had two formats.

use epzilla_sql::plan::{Frontier, Port};

use super::*;

/// It counts each key's rows. Format 1 kept the count as text.
struct Count;

impl Logic for Count {
    type State = u64;

    const FORMAT: u16 = 2;

    fn migrate(&self, _: u16, bytes: &[u8]) -> Result<Saved<u64>, codec::Error> {
        let (waiting, keys): Saved<String> = codec::decode(bytes)?;
        Ok((waiting, keys.into_iter().map(|(key, seen, count)| (key, seen, count.parse().unwrap())).collect()))
    }

    fn start(&self) -> u64 {
        0
    }

    fn rows(&self, count: &mut u64, [rows, _]: &mut [Vec<Row>; 2], _: &mut Turn) {
        *count += rows.drain(..).count() as u64;
    }

    fn timer(&self, _: &mut u64, _: &[Value], _: &mut Turn) {}

    fn due(&self, _: &u64) -> Due {
        Due::Never
    }

    fn footprint(&self, _: usize) -> Footprint {
        Footprint::default()
    }

    fn held(&self, _: &u64) -> usize {
        1
    }
}

fn state<S: Serialize>(count: S) -> Vec<u8> {
    let saved: Saved<S> = (Vec::new(), vec![(vec![Value::BigInt(7)].into(), Time(5), count)]);
    codec::encode(&saved)
}

#[test]
fn an_earlier_format_is_migrated_and_a_later_one_refused() {
    let plan = plan::Operator {
        frontier: Frontier { streams: Vec::new(), lag: 0 },
        ports: vec![Port { order: None, key: vec![0] }],
        logic: plan::Logic::Suppress(1),
        ttl: None,
    };
    let mut operator =
        Setup { plan: &plan, width: 1, stage: epzilla_model::Stage::FIRST, slots: SlotRange::ALL, cap: 100 }
            .with(Count);
    let refusal = operator.load(3, &state(42_u64), Layering::ALONE).unwrap_err();
    assert_eq!(refusal.to_string(), "an operator's state has format version 3, and this release reads version 2");
    assert_eq!(operator.size(), StateSize::default());

    operator.load(1, &state("42"), Layering::ALONE).unwrap();
    let saved: Vec<_> = operator.save().finish().map(|slot| slot.state).collect();
    assert_eq!((operator.format(), saved), (2, vec![state(42_u64)]));
}
